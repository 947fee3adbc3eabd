"""What only running the model shows. These rules need `--run`."""
