"""Converts a scikit-learn model, and checks it in memory before it is saved."""

import numpy as np
import onnx
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

import onnxlint

features = np.random.default_rng(0).normal(size=(100, 4)).astype(np.float32)
classifier = LogisticRegression().fit(features, (features[:, 0] > 0).astype(np.int64))
model = to_onnx(classifier, features[:1], options={"zipmap": False})

report = onnxlint.lint(
    model,
    target="cpu",
    run="cpu",
    feed={"X": features},
    expect={"probabilities": classifier.predict_proba(features)},
)
report.raise_for_errors()
print(report)
onnx.save(model, "classifier.onnx")
