"""What the specification allows and onnxruntime refuses, one module for each operator family.

Each function runs after its operator's shape function. It states what every provider needs with `op.require` or
`op.fail`, and what a kernel lacks with `unsupported`.
"""
