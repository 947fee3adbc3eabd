"""Sizes that do not fit, at every input size that was asked about."""
