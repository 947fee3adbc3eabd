"""Writes a draft beside its destination, where it can be checked before it takes its place."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from google.protobuf.message import EncodeError
from onnx.onnx_ml_pb2 import ModelProto, TensorProto

from onnxlint.errors import UnreadableModelError, UsageError
from onnxlint.graph import Model, Tensor, load, text_formats
from onnxlint.graph.protos import is_external, tensors_of
from onnxlint.graph.storage import EXTERNAL_KEYS, PREPACKED, ProblemKind, Span, Storage
from onnxlint.graph.strings import decoded
from onnxlint.surgery.draft import Draft, remove_where
from onnxlint.surgery.files import inherit_access, is_stream
from onnxlint.surgery.stored import BLOCK_BYTES, external_span

# Runtimes map large tensors into memory, which Windows allows only at multiples of this.
_MAPPING_GRANULE = 1 << 16
_SMALLEST_MAPPED = 1 << 20
_ALIGNMENT = 64


class Output:
    """Where a new model goes. Its external data, if it has any, goes to the same name with `.data` added."""

    def __init__(self, path: Path, original: Model) -> None:
        if not path.name or is_stream(path):
            raise UsageError(f"{path} is not a regular file; name the file to write")
        self.path = path
        self.data_path = path.with_name(f"{path.name}.data")
        self._protected = [*filter(None, [original.path]), *_weight_files(original)]
        if path.suffix.lower() in text_formats.SUFFIXES:
            raise UsageError(f"models are written in binary form, so {path} should end in .onnx")
        self._refuse_protected(path)
        self._own_files = self._files_of_earlier_model()

    @contextmanager
    def staged(self, draft: Draft, *, inline: bool = False) -> Iterator[Path]:
        """The draft as a hidden file, which is removed again unless it is handed to `publish`.

        With `inline`, external data moves into the model. What cannot be read stays unreadable in the
        same way: an empty file stands for one that is cut short.
        """
        proto = draft.full_proto()
        external = [tensor for tensor in tensors_of(proto) if is_external(tensor)]
        short = [tensor for tensor in external if inline and _is_cut_short(tensor, draft.storage)]
        if short or (external and not inline):
            self._refuse_foreign_data()
        with self._reporting_errors():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            folder = tempfile.TemporaryDirectory(prefix=".onnxlint-", dir=self.path.parent)
        with folder:
            staged = Path(folder.name, self.path.name)
            with self._reporting_errors():
                if inline:
                    _move_inline(external, draft.storage)
                    _point_to_empty_file(short, staged.with_name(self.data_path.name))
                elif external:
                    _copy_external(external, draft.storage, staged.with_name(self.data_path.name))
                _write(staged, proto)
            del proto, external, short
            yield staged

    def publish(self, staged: Path) -> list[Path]:
        """Move a staged model into place, and return the files that it consists of."""
        data = staged.with_name(self.data_path.name)
        with self._reporting_errors():
            inherit_access(staged, self.path)
            if not data.exists():
                staged.replace(self.path)
                return [self.path]
            inherit_access(data, self.data_path if self.data_path.exists() else self.path)
            # Two files cannot be replaced at once. Better no model for a moment than one with wrong weights.
            self.path.unlink(missing_ok=True)
            data.replace(self.data_path)
            staged.replace(self.path)
        return [self.path, self.data_path]

    def _refuse_protected(self, path: Path) -> None:
        if any(_is_same(path, other) for other in self._protected):
            raise UsageError(f"{path} is the original model or holds its weights; choose another name")

    def _refuse_foreign_data(self) -> None:
        self._refuse_protected(self.data_path)
        if os.path.lexists(self.data_path) and not any(_is_same(self.data_path, f) for f in self._own_files):
            raise UsageError(
                f"{self.data_path} exists and does not belong to {self.path}; remove it or choose another name"
            )

    def _files_of_earlier_model(self) -> list[Path]:
        if not self.path.exists() or not self.path.stat().st_size:
            return []
        try:
            return _weight_files(load(self.path))
        except UnreadableModelError as error:
            raise UsageError(
                f"{self.path} is not a model, so it is not overwritten; choose another name"
            ) from error

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"cannot write {self.path}: {error.strerror or error}") from error


def unreadable_external(draft: Draft) -> list[Tensor]:
    """The external tensors that are missing, cut short or out of bounds."""
    tensors = (Tensor(proto, draft.storage) for proto in tensors_of(draft.proto) if is_external(proto))
    return [tensor for tensor in tensors if tensor.problem]


def _weight_files(model: Model) -> list[Path]:
    """All that the model names, even where it must not be opened: that is no reason to overwrite it."""
    storage = Storage(model.path)
    locations = {
        Tensor(proto, storage).location for proto in tensors_of(model.skeleton) if is_external(proto)
    }
    folder = model.path.parent if model.path else Path()
    return [folder / location for location in locations if location and "\0" not in location]


def _is_same(path: Path, other: Path) -> bool:
    if os.path.realpath(path) == os.path.realpath(other):
        return True
    return os.path.exists(path) and os.path.exists(other) and path.samefile(other)


def _move_inline(tensors: list[TensorProto], storage: Storage) -> None:
    for tensor in tensors:
        if (span := external_span(tensor, storage)) is not None:
            tensor.raw_data = b"".join(span.blocks(BLOCK_BYTES))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")


def _is_cut_short(proto: TensorProto, storage: Storage) -> bool:
    problem = Tensor(proto, storage).problem
    return problem is not None and problem.kind == ProblemKind.SHORT


def _point_to_empty_file(tensors: list[TensorProto], target: Path) -> None:
    for entry in (entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"):
        entry.value = target.name
        target.touch()


def _copy_external(tensors: list[TensorProto], storage: Storage, target: Path) -> None:
    offsets: dict[Span, int] = {}
    with target.open("xb") as stream:
        for tensor in tensors:
            span = external_span(tensor, storage)
            if span is None:
                unreadable = Tensor(tensor, storage)
                reason = unreadable.problem.reason if unreadable.problem else "it has no file"
                raise UsageError(f"the weight `{unreadable.name}` cannot be copied: {reason}")
            if span not in offsets:
                alignment = _MAPPING_GRANULE if span.length >= _SMALLEST_MAPPED else _ALIGNMENT
                stream.write(bytes(-stream.tell() % alignment))
                offsets[span] = stream.tell()
                stream.writelines(span.blocks(BLOCK_BYTES))
            entries = {"location": target.name, "offset": str(offsets[span]), "length": str(span.length)}
            # A checksum and prepacked weights speak of the old file.
            remove_where(tensor.external_data, lambda entry: _describes_file(decoded(entry.key)))
            for key, value in entries.items():
                tensor.external_data.add(key=key, value=value)
        stream.flush()
        os.fsync(stream.fileno())


def _describes_file(key: str) -> bool:
    return key in EXTERNAL_KEYS or key.startswith(PREPACKED)


def _write(path: Path, proto: ModelProto) -> None:
    try:
        data = proto.SerializeToString()
    except (EncodeError, ValueError) as error:
        raise UsageError("the model would be larger than 2 GB, the most that one ONNX file holds") from error
    with path.open("xb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
