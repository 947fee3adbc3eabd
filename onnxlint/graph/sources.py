"""Where in the user's code a node came from, as far as its exporter recorded that."""

import re
from dataclasses import dataclass

from onnxlint.graph.nodes import Node
from onnxlint.graph.strings import decoded

_LONGEST_TRACE = 1 << 16
_PYTHON_FRAME = re.compile(r'^\s*File "([^"\n]+)", line (\d{1,9})(?:, in (\S+))?', re.MULTILINE)
_TRACED_FRAME = re.compile(r"^(\S[^\n]*)\((\d{1,9})\): (\S+)$", re.MULTILINE)
_JAX_CALLSITE = re.compile(r"(.+):(\d{1,9})")
_FRAMEWORK = re.compile(r"(^|[/\\])(torch|jax|flax|equinox|jax2onnx|onnxscript)[/\\]|^<")
_PACKAGE_FOLDER = re.compile(r"(site|dist)-packages[/\\]")


@dataclass(frozen=True)
class Source:
    file: str | None = None
    line: int | None = None
    function: str | None = None
    module: str | None = None
    """The path of the module within the model, such as `encoder.layer.0`."""

    def __str__(self) -> str:
        place = self.function or ""
        if self.file:
            place = f"{_PACKAGE_FOLDER.split(self.file)[-1]}:{self.line}" + (f" in {place}" if place else "")
        elif self.line:
            place += f", line {self.line}"
        if self.module:
            return f"{place} (module {self.module})" if place else f"module {self.module}"
        return place


def source_of(node: Node) -> Source | None:
    """The innermost frame outside the framework, and the module; failing that, of the enclosing node."""
    found = _own_source(node)
    if found is None and node.graph.owner is not None:
        return source_of(node.graph.owner)
    return found


def _own_source(node: Node) -> Source | None:
    metadata = {decoded(entry.key): decoded(entry.value) for entry in node.proto.metadata_props}
    module, class_name = _namespace(metadata.get("namespace", ""))
    module = module or _module_in_name(node.name)
    if callsite := _JAX_CALLSITE.fullmatch(metadata.get("pkg.jax2onnx.callsite", "")[:1000]):
        place, line = callsite[1], int(callsite[2])
        return (
            Source(place, line, None, module) if place.endswith(".py") else Source(None, line, place, module)
        )
    # Python tracebacks list the innermost frame last; TorchScript lists it first.
    trace = metadata.get("pkg.torch.onnx.stack_trace", "")[-_LONGEST_TRACE:]
    doc = decoded(node.proto.doc_string)[:_LONGEST_TRACE]
    frames = _PYTHON_FRAME.findall(trace)[::-1] or _TRACED_FRAME.findall(doc) or _PYTHON_FRAME.findall(doc)
    for file, line, function in frames:
        if not _FRAMEWORK.search(_PACKAGE_FOLDER.split(file)[-1]):
            if class_name and function == "forward":
                function = f"{class_name}.forward"
            return Source(file, int(line), function or None, module)
    return Source(module=module) if module else None


def _namespace(namespace: str) -> tuple[str | None, str | None]:
    """The innermost module's path, and the innermost class that is not one of PyTorch's own."""
    scopes = [scope.partition(": ") for scope in namespace.split("/")[:-1]]
    classes = [kind.rpartition(".")[2] for _, _, kind in scopes if kind and not kind.startswith("torch.")]
    return (scopes[-1][0] or None) if scopes else None, classes[-1] if classes else None


def _module_in_name(name: str) -> str | None:
    parts: list[str] = []
    for part in name.split("/")[:-1]:
        # TorchScript repeats a container's name in its children: /layer/layer.0/
        if parts and part.startswith(parts[-1] + "."):
            parts.pop()
        if part:
            parts.append(part)
    return ".".join(parts) or None
