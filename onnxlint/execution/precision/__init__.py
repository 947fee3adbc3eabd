"""What float16 does to a model: which tensors overflow or vanish, and which nodes to keep in float32."""
