- id: onnxlint
  name: onnxlint
  description: Check ONNX models for faults and for input sizes that fail
  entry: onnxlint check
  language: python
  files: (?i)\.onnx$
  require_serial: true
