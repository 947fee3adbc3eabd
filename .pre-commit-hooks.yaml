- id: onnxlint
  name: onnxlint
  description: Check ONNX models for faults and for input sizes that fail
  entry: onnxlint check --changed
  language: python
  # Models, the usual names of external data, the configuration and its lookalikes, the files of bundles, and baselines.
  files: |
    (?ix)
      \.onnx(txt|text|json)?$
    | [._](data(_\d+)?|dat|weights?|bias|bin|pb|raw|safetensors)$
    | (^|/)onnx(__|::)[^/]*$ | _attr_+value$
    | (^|/)(pyproject\.toml|\.?onnx?[-_]?lint[^/]*)$
    | (^|/)(config\.pbtxt|configs/[^/]+\.pbtxt|(\w+_)?config\.json|(tokenizer|vocab|added_tokens)\.json|vocab\.txt)$
    | baseline[^/]*\.json$
  require_serial: true
