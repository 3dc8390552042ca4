"""Planning an array before it is set up: a first array file, and the accuracy that it will achieve."""
