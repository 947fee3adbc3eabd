"""What a model is compared with: another model, a PyTorch module, or any callable."""
