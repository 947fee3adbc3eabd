"""Marks for the tests that need more than the oldest supported onnx or onnxruntime."""

import re
from importlib import metadata

import pytest


def _release(version):
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _installed(*names):
    found = (item.version for name in names for item in metadata.distributions(name=name))
    return _release(next(found, "0.0"))


ONNX = _installed("onnx")
RUNTIME = _installed("onnxruntime", "onnxruntime-gpu")


def needs_onnx(version, why):
    return pytest.mark.skipif(_release(version) > ONNX, reason=f"needs onnx {version}: {why}")


def needs_runtime(version, why):
    return pytest.mark.skipif(_release(version) > RUNTIME, reason=f"needs onnxruntime {version}: {why}")
