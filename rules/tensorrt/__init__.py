"""What TensorRT will not build. These rules speak only under `--target tensorrt`."""
