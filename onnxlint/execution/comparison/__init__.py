"""Judges two sources of tensors, and finds where they part."""
