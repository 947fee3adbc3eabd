"""Marks for the tests that need more than the oldest supported packages."""

import re
from importlib import metadata

import pytest


def _release(version):
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def installed(package):
    names = (package, f"{package}-gpu") if package == "onnxruntime" else (package,)
    return _release(
        next((item.version for name in names for item in metadata.distributions(name=name)), "0.0")
    )


def needs(package, version, why):
    return pytest.mark.skipif(
        installed(package) < _release(version), reason=f"needs {package} {version}: {why}"
    )


judged_by_the_target = needs("onnxruntime", "1.32", "it is the judge, and older ones accept other models")
