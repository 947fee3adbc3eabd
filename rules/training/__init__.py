"""Gradients, optimizers and the bindings of `training_info`."""
