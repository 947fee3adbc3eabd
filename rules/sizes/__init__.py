"""Input sizes that the signature admits and the model does not."""
