"""A Triton repository against the models in it."""
