"""What float16 does to a model, worked out on a CPU, whose own kernels compute it in float32."""
