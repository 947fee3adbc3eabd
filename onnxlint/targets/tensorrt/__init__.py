"""What TensorRT builds, by its open ONNX parser (onnx/onnx-tensorrt) and NVIDIA's public documentation.

The facts are those of release 10.15. What the notes of a later release lift is doubted, and so is a warning.
"""
