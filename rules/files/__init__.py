"""Weights that are stored outside the model file."""
