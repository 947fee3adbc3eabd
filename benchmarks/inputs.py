"""Fetches or builds what is measured: `python -m benchmarks.inputs KIND PATH [SIZE]`."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx

from benchmarks import growing
from onnxlint.testing import build_model

PUBLISHED = {
    "all-MiniLM-L6-v2": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "Piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "Kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}

_BLOCK = """
    norm@ = LayerNormalization(x@, gain)
    shape@ = Shape<end = 2>(norm@)
    split@ = Concat<axis = 0>(shape@, heads)
    q@ = MatMul(norm@, wq)  qh@ = Reshape(q@, split@)  qt@ = Transpose<perm = [0, 2, 1, 3]>(qh@)
    k@ = MatMul(norm@, wk)  kh@ = Reshape(k@, split@)  kt@ = Transpose<perm = [0, 2, 3, 1]>(kh@)
    v@ = MatMul(norm@, wv)  vh@ = Reshape(v@, split@)  vt@ = Transpose<perm = [0, 2, 1, 3]>(vh@)
    scores@ = MatMul(qt@, kt@)  scaled@ = Mul(scores@, scale)  masked@ = Add(scaled@, mask)
    weights@ = Softmax(masked@)  mixed@ = MatMul(weights@, vt@)
    back@ = Transpose<perm = [0, 2, 1, 3]>(mixed@)  joined@ = Reshape(back@, merge)
    attended@ = Add(x@, joined@)
    norm2@ = LayerNormalization(attended@, gain)
    up@ = MatMul(norm2@, wup)  active@ = Relu(up@)  down@ = MatMul(active@, wdown)
    x# = Add(attended@, down@)
"""
_BLOCK_NODES = 25


def published(path: Path, _: int) -> None:
    from huggingface_hub import hf_hub_download

    path.symlink_to(hf_hub_download(*PUBLISHED[path.stem]))


def chain(path: Path, nodes: int) -> None:
    body = " ".join(f"x{n + 1} = {('Relu', 'Tanh')[n % 2]}(x{n})" for n in range(nodes))
    onnx.save(build_model(f"g (float[batch, 16] x0) => (float[batch, 16] x{nodes}) {{ {body} }}"), path)


def transformer(path: Path, nodes: int) -> None:
    count = nodes // _BLOCK_NODES
    body = "".join(_BLOCK.replace("@", f"_{n}").replace("#", f"_{n + 1}") for n in range(count))
    text = f"""
        g (float[batch, seq, 16] x_0, float[batch, 1, 1, seq] mask) => (float[batch, seq, 16] x_{count})
        <int64[2] heads = {{4, 4}}, int64[3] merge = {{0, 0, 16}}, float scale = {{0.5}}> {{ {body} }}
    """
    weights = {"gain": (16,), "wup": (16, 32), "wdown": (32, 16)} | dict.fromkeys(
        ("wq", "wk", "wv"), (16, 16)
    )
    onnx.save(build_model(text, weights=weights), path)


def external(path: Path, gigabytes: int) -> None:
    side = 5000
    count = gigabytes * 10**9 // (4 * side * side)
    body = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(count))
    model = build_model(f"g (float[batch, {side}] x0) => (float[batch, {side}] x{count}) {{ {body} }}")
    generator = np.random.default_rng(0)
    with path.with_suffix(".data").open("wb") as data:
        for index in range(count):
            tensor = model.graph.initializer.add(
                name=f"w{index}", dims=[side, side], data_type=onnx.TensorProto.FLOAT
            )
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=path.with_suffix(".data").name)
            tensor.external_data.add(key="offset", value=str(data.tell()))
            data.write(generator.random((side, side), np.float32).data)
    onnx.save(model, path)


def folder(path: Path, count: int) -> None:
    gallery = sorted((Path(__file__).parent.parent / "models" / "healthy").glob("*.onnx"))
    path.mkdir()
    for index in range(count):
        shutil.copy(gallery[index % len(gallery)], path / f"{index:04}.onnx")


if __name__ == "__main__":
    builders = {build.__name__: build for build in (published, chain, transformer, external, folder)}
    kind, target, size = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    if kind in builders:
        builders[kind](target, size)
    else:
        onnx.save(getattr(growing, kind)(size), target)
