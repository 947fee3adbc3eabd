"""Models that run without complaint and compute the wrong thing."""
