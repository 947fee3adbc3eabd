"""The kinds of bundle that a folder is searched for."""

from onnxlint.bundles.bundle import Bundle

KINDS: tuple[type[Bundle], ...] = ()
