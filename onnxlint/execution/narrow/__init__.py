"""Copies of a model in which float16 and bfloat16 are widened, or rounded as a GPU stores them."""
