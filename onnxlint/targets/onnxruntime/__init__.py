"""onnxruntime, with its CPU and CUDA providers."""
