"""Chooses the sizes and values that a model is run on."""
