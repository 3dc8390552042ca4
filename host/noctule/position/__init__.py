"""From the arrivals of one call to its position."""

from noctule.position.solve import covariance_at

__all__ = ["covariance_at"]
