import subprocess
import sys

import onnx
import pytest

from onnxlint.engine.examples import build_model
from onnxlint.execution import environment
from tests.execution.running import RELU, compile_library, outline, reasons, run

INSTALL = 'pip install "onnxruntime-gpu[cuda,cudnn]"'
CPU_WHEEL = "__version__ = '1.24.0'\ndef get_available_providers():\n    return ['CPUExecutionProvider']\n"
CONVOLUTION = "g (float[1, 1, 8, 8] x) => (float[1, 1, 6, 6] y) { y = Conv(x, w) }"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder whose modules come first in the child."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return tmp_path


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def problem(report):
    assert not report.complete and not report.findings, str(report)
    assert report.runs[0]["provider"] is None and "ran on" not in str(report)
    return reasons(report, "run")


def stand_in_without(stand_in, folder, prefix):
    for library in stand_in.iterdir():
        if not library.name.startswith(prefix):
            (folder / library.name).symlink_to(library)
    return str(folder)


def skip_if_really_installed(library):
    if not subprocess.run([sys.executable, "-c", LOADS, library], capture_output=True).returncode:
        pytest.skip(f"this machine has a real {library}")


LOADS = "import ctypes, sys, onnxruntime; onnxruntime.preload_dlls(); ctypes.CDLL(sys.argv[1])"


def test_cuda_that_is_not_there_never_passes(no_gpu):
    assert problem(run(RELU, "cuda")).startswith("cannot run on CUDA: ")


def test_the_command_prints_static_findings_and_exits_2(no_gpu, tmp_path):
    onnx.save(
        build_model("g (float[2] x, float[3, 3] spare) => (float[2] y) { y = Relu(x) }"), tmp_path / "m.onnx"
    )
    start = "import onnxlint.cli; onnxlint.cli.main()"
    command = [sys.executable, "-c", start, "check", tmp_path / "m.onnx", "--run", "cuda"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert "`spare`" in result.stdout and "cannot run on CUDA" in result.stdout


def test_auto_falls_back_to_the_cpu_and_says_so(no_gpu):
    report = run(RELU, "auto")
    assert report.ok and (report.runs[0]["requested"], report.runs[0]["provider"]) == ("auto", "cpu")
    assert "CUDA is not usable, so the CPU was used" in str(report)


def test_auto_does_not_blame_a_model_that_needs_cuda(no_gpu):
    report = run(
        "g (float[1, 2, 320] x, float[320] b) => (float[1, 2, 320] y) { y = com.microsoft.BiasAdd(x, b, x) }",
        "auto",
    )
    assert outline(report) == [("load-failure", "warning", "y")]
    assert not report.complete


@pytest.mark.parametrize(("provider", "remedy"), [("cuda", INSTALL), ("auto", "pip install onnxruntime")])
def test_no_onnxruntime(site, provider, remedy):
    (site / "onnxruntime.py").write_text("raise ModuleNotFoundError(\"No module named 'onnxruntime'\")")
    reason = problem(run(RELU, provider))
    assert "onnxruntime is not installed" in reason and remedy in reason


def test_both_wheels(site):
    (site / "onnxruntime.py").write_text(CPU_WHEEL)
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (site / f"{name}-1.24.0.dist-info").mkdir()
        (site / f"{name}-1.24.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.24.0\n")
    reason = problem(run(RELU, "cuda"))
    assert "both installed" in reason and "pip uninstall" in reason


def test_the_cpu_wheel(site):
    (site / "onnxruntime.py").write_text(CPU_WHEEL)
    reason = problem(run(RELU, "cuda"))
    assert "built without CUDA" in reason and INSTALL in reason


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ("libcuda.so.1", "no NVIDIA driver"),
        ("libcublasLt.so.13", INSTALL),
        ("libcudnn.so.9", "cuDNN is missing"),
    ],
)
def test_a_missing_library_is_told_from_a_broken_model(
    cuda_stand_in, tmp_path, monkeypatch, missing, expected
):
    skip_if_really_installed(missing)
    monkeypatch.setenv(
        "LD_LIBRARY_PATH", stand_in_without(cuda_stand_in, tmp_path, missing.split(".")[0] + ".")
    )
    assert expected in problem(run(build_model(CONVOLUTION, weights={"w": (1, 1, 3, 3)}), "cuda"))


def test_no_device(cuda_stand_in, tmp_path, monkeypatch):
    source = "int cudaSetDevice(int d) { return 100; } int cudaGetDeviceCount(int *n) { *n = 0; return 100; }"
    monkeypatch.setenv("LD_PRELOAD", str(compile_library(tmp_path / "none.so", source)))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda_stand_in))
    assert "there is no CUDA device" in problem(run(RELU, "cuda"))


def test_the_device_id_passes_through(cuda_stand_in, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda_stand_in))
    assert "--device-id" in problem(run(RELU, "cuda", device_id=63))


def test_an_illegal_access_is_not_the_machines_fault():
    assert environment.blame_on_machine("CUDA failure 700: an illegal memory access was encountered") is None
    assert "driver" in environment.blame_on_machine("CUDA failure 35: CUDA driver version is insufficient")
