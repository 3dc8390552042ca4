"""Bayesian grid-free imaging with global optimisation (BGG): several sources at once, coherent ones too."""
