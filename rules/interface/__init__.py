"""What the model declares to its callers."""
