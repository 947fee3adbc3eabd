"""Whether onnxruntime has a kernel for each node, and what its CUDA provider does with it."""
