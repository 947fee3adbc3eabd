import subprocess
import sys

import onnx
import pytest

from onnxlint.engine.examples import build_model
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


POOLED = """
g (float[1, 2, 8, 8] x) => (float[1, 2, 4, 4] y) {
    [pool] p = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(x)
    [product] m = MatMul(p, p)
    y = Exp(m)
}
"""
WIDE = "g (float[4096, 1] a, float[1, 4096] b) => (float[4096, 4096] y) { [spread] y = Add(a, b) }"


@pytest.fixture
def inject(cuda_stand_in, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda_stand_in))
    return lambda **faults: [monkeypatch.setenv(f"STAND_IN_{k.upper()}", str(v)) for k, v in faults.items()]


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        ({"cublas": 3, "text": "the resource allocation failed"}, "fewer `--jobs`"),
        ({"cudnn": 4004, "text": "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"}, "no memory left"),
        ({"cudnn": 3005, "text": "CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE"}, INSTALL),
        ({"cudnn": 3003, "text": "CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER"}, "CUDA 12"),
        ({"cudnn": 3007, "text": "CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH"}, "no code for this GPU"),
        ({"abort": "Invalid handle. Cannot load symbol cudnnPoolingForward"}, "two installations of cuDNN"),
        ({"error": 209, "text": "cudaErrorNoKernelImageForDevice"}, "==1.26.*"),
        ({"error": 214, "text": "cudaErrorECCUncorrectable"}, "ECC"),
    ],
)
def test_a_fault_of_the_machine_is_no_finding(inject, fault, remedy):
    inject(**fault)
    model = build_model(POOLED.replace("MatMul(p, p)", "MatMul(p, w)"), weights={"w": (4, 4)})
    assert remedy in problem(run(model, "cuda"))


def test_missing_cufft_is_no_finding(inject):
    skip_if_really_installed("libcufft.so.12")
    text = "g (float[4, 8] x) => (float[4, 5, 2] y) { y = com.microsoft.Rfft(x) }"
    assert "cuFFT is missing" in problem(run(text, "cuda"))


def test_a_shape_that_cudnn_does_not_support_is_the_model_s_fault(inject):
    inject(cudnn=3000, text="CUDNN_STATUS_NOT_SUPPORTED")
    assert outline(run(POOLED, "cuda")) == [("run-failure", "error", "pool")]


def test_a_gpu_that_others_have_filled_exits_2_also_through_jobs(inject, tmp_path):
    inject(free_bytes=8 << 20)
    for name in "ab":
        onnx.save(build_model(WIDE), tmp_path / f"{name}.onnx")
    command = [sys.executable, "-m", "onnxlint", tmp_path, "--run", "cuda", "--jobs", "2"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "out-of-memory" not in result.stdout
    assert "other processes hold 17" in result.stdout and "fewer `--jobs`" in result.stdout


def test_a_model_that_does_not_fit_an_idle_gpu_is_at_fault(inject):
    inject(total_bytes=8 << 20)
    assert outline(run(WIDE, "cuda")) == [("out-of-memory", "error", "spread")]


def test_an_illegal_access_names_its_own_node(inject):
    inject(illegal_access=1, text="cudaErrorIllegalAddress")
    assert outline(run(POOLED, "cuda")) == [("run-failure", "error", "pool")]


def test_a_crash_on_the_gpu_names_its_node(inject):
    inject(abort="something else")
    assert outline(run(POOLED, "cuda")) == [("runtime-crash", "error", "pool")]
