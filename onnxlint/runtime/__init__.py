"""All that knows onnxruntime: the kernel table, and execution in a child process."""
