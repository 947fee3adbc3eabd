"""Build libraries that pass for CUDA, so that onnxruntime-gpu's CUDA provider starts with no GPU.

    python scripts/cuda_stand_in.py FOLDER
    LD_LIBRARY_PATH=FOLDER onnxlint check model.onnx --run cuda

Device memory is host memory, and every launch succeeds without doing anything. The kernel registry, the
placement of nodes and the shapes are real; computed values are not.

Environment variables inject faults:

    STAND_IN_ERROR, STAND_IN_CUBLAS, STAND_IN_CUDNN   the status of each launch, product or pooling
    STAND_IN_TEXT                                     the name of that status
    STAND_IN_ABORT                                    pooling prints this and aborts
    STAND_IN_ILLEGAL_ACCESS                           pooling makes one, which shows a node later unless launches block
    STAND_IN_TOTAL_BYTES, STAND_IN_FREE_BYTES         the device's memory
"""

import argparse
import importlib.util
import mmap
import re
import shutil
import subprocess
import sys
from pathlib import Path

BEHAVIOUR = Path(__file__).with_name("cuda_stand_in.c")
TOOLS = ("cc", "objdump")

# Which library a function belongs to, where the provider does not say. The first match counts.
_HOMES = (
    ("cudnn", "libcudnn.so"),
    ("createNvOnnx", "libnvonnxparser.so"),
    ("initLibNvInferPlugins", "libnvinfer_plugin.so"),
    ("create|getInfer|getPlugin|getBuilder", "libnvinfer.so"),
    ("nvrtc", "libnvrtc.so"),
    ("cu[A-Z]", "libcuda.so"),
)


def installed_package() -> Path | None:
    """The folder of the installed onnxruntime, found without importing it."""
    spec = importlib.util.find_spec("onnxruntime")
    return Path(spec.origin).parent if spec and spec.origin else None


def obstacle(package: Path | None) -> str | None:
    """Why the libraries cannot be built here, or None if they can."""
    if sys.platform != "linux":
        return "the stand-in CUDA libraries need Linux"
    if package is None or not (package / "capi/libonnxruntime_providers_cuda.so").exists():
        return "onnxruntime-gpu is not installed"
    if missing := [tool for tool in TOOLS if shutil.which(tool) is None]:
        return f"the stand-in CUDA libraries need a C compiler and binutils: no `{missing[0]}` was found"
    return None


def build(folder: Path, package: Path) -> Path:
    """Fill a folder with each NVIDIA library that this onnxruntime package loads."""
    folder.mkdir(parents=True, exist_ok=True)
    for library, functions in _wanted(package).items():
        # Weak, so that a definition in the C file takes its place.
        stubs = "".join(f"__attribute__((weak)) long {name}(void) {{ return 0; }}\n" for name in functions)
        versions = folder / f"{library}.map"
        exported = "".join(f"{name}; " for name in functions)
        versions.write_text(f"{library} {{ {exported and 'global: ' + exported}local: *; }};\n")
        linking = f"-Wl,-soname={library},--version-script={versions}"
        command = ["cc", "-shared", "-fPIC", linking, "-o", folder / library, BEHAVIOUR, "-xc", "-"]
        subprocess.run(command, input=stubs, text=True, check=True)
        versions.unlink()
    return folder


def _wanted(package: Path) -> dict[str, list[str]]:
    """The functions that the providers expect of each library."""
    functions: dict[str, set[str]] = {"libcuda.so.1": set()}
    homeless: set[str] = set()
    for name in ("cuda", "tensorrt"):
        provider = package / f"capi/libonnxruntime_providers_{name}.so"
        if not provider.exists():
            continue
        listing = subprocess.check_output(
            ["objdump", "--private-headers", "--dynamic-syms", provider], text=True
        )
        for library in re.findall(r"NEEDED\s+(lib(?:cu|nv)\S+)", listing):
            functions.setdefault(library, set())
        for version, function in re.findall(r"\*UND\*\s+0+\s+\(?([\w.]*)\)?\s+(\w+)$", listing, re.MULTILINE):
            functions.get(version, homeless).add(function)
        homeless |= _looked_up_late(provider)
    if not any(library.startswith("libcudnn") for library in functions):
        functions["libcudnn.so.9"] = set()
    for function in homeless:
        home = next((home for pattern, home in _HOMES if re.match(pattern, function)), None)
        for library in functions:
            if home and library.startswith(home):
                functions[library].add(function)
    return {library: sorted(names) for library, names in functions.items()}


def _looked_up_late(provider: Path) -> set[str]:
    """cuDNN and the driver may be opened at run time; then only strings name their functions."""
    with provider.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return {name.decode() for name in re.findall(rb"cu(?:dnn)?[A-Z]\w{3,}(?=\0)", contents)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder, package = parser.parse_args().folder, installed_package()
    if (reason := obstacle(package)) or package is None:
        sys.exit(reason)
    build(folder, package)


if __name__ == "__main__":
    main()
