"""Hands a model to the TensorRT that the user installed. It is parsed and built, and never executed."""
