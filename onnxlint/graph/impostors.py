"""Recognises the files that people mistake for an ONNX model."""

from onnxlint.errors import UnreadableModelError

_DOWNLOAD_AGAIN = "download or copy the file again, and compare its size with the source"
_EXPORT_FROM_TORCH = "load it into the PyTorch model and export that with `torch.onnx.export`"
_TENSORFLOW_MARKS = (b"Placeholder", b"saved_model", b"StatefulPartitionedCall", b"_output_shapes")


def diagnose(head: bytes, size: int) -> UnreadableModelError:
    """Why a file of `size` bytes that starts with `head` is no model, and what to do about it."""
    return UnreadableModelError(*_known_format(head, size) or _damaged(head, size))


def _known_format(head: bytes, size: int) -> tuple[str, str] | None:
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not size:
        return "the file is empty", _DOWNLOAD_AGAIN
    if text.startswith(b"version https://git-lfs"):
        return "the file is a Git LFS pointer, not the model", "fetch the model with `git lfs pull`"
    if text.startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
        remedy = "download it from the raw-file address (on Hugging Face, `resolve` in place of `blob`)"
        return "the file is an HTML or XML page, not a model", remedy
    if head.startswith(b"PK\x03\x04"):
        if b"data.pkl" in head or b"/data/" in head:
            return "the file is a PyTorch checkpoint", _EXPORT_FROM_TORCH
        return "the file is a zip archive", "unzip it and check the .onnx file inside"
    if head[:1] == b"\x80" and head[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
        return "the file is a Python pickle, such as a PyTorch checkpoint", _EXPORT_FROM_TORCH
    if head.startswith(b"\x1f\x8b"):
        return "the file is a gzip archive", "unpack it with `gunzip` or `tar xf` and check the result"
    if head[8:10] == b'{"' and int.from_bytes(head[:8], "little") < size:
        return "the file holds safetensors weights, without a graph", _EXPORT_FROM_TORCH
    if head[4:8] == b"ORTM":
        return "the file is in onnxruntime's .ort format", "check the .onnx file that it was converted from"
    if head[4:8] == b"TFL3":
        return "the file is a TensorFlow Lite model", "convert it with `python -m tf2onnx.convert --tflite`"
    if head.startswith(b"\x89HDF"):
        return "the file is in HDF5 format, such as a Keras model", "load it in Keras and export it as ONNX"
    if head.startswith(b"GGUF"):
        return "the file is a GGUF model", "export the original model to ONNX"
    # A GraphDef starts with field 1 as a message, a SavedModel with version 1 and then field 2 as one.
    is_graph_def = head[:1] == b"\n" and b"dtype" in head
    if (is_graph_def or head.startswith(b"\x08\x01\x12")) and any(mark in head for mark in _TENSORFLOW_MARKS):
        return "the file is a TensorFlow graph", "convert it with `python -m tf2onnx.convert`"
    return None


def _damaged(head: bytes, size: int) -> tuple[str, str]:
    # Serializers write ir_version first: field 1, holding a small number.
    if head[:1] == b"\x08" and head[1:2] < b"\x40":
        return (
            f"the file starts like an ONNX model but is truncated or corrupt ({size:,} bytes)",
            _DOWNLOAD_AGAIN,
        )
    return "the file is not an ONNX model", "pass the .onnx file that the exporter wrote"
