"""Graphs, nodes and tensors that are not put together as ONNX demands."""
