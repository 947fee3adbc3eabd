"""Find the limits of kernels: run variants of onnx's operator cases, and print where onnxlint disagrees.

python scripts/sweep_kernels.py                      every operator on the CPU
python scripts/sweep_kernels.py --cuda Resize Pad    these two on CUDA's stand-in; no GPU is needed
"""

import argparse
import multiprocessing
import os
import re
import resource
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from importlib import metadata
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import onnxlint
from onnxlint.targets.onnxruntime.releases import runtime_for
from scripts import cuda_stand_in
from scripts.classical_cases import classical_samples
from scripts.node_variants import Sample, samples, varied

_SECONDS = 10
_MEMORY = 4 << 30
_NOISE = re.compile(
    r"^.*(Status Message|initialization): |/\S+/|\S+ onnxruntime::.*?\)( const)?( \[with .*?\])?"
)


@cache
def _installed_release() -> str:
    return metadata.version(metadata.packages_distributions()["onnxruntime"][0])


def failure_of(sample: Sample, provider: str, stored: bool, declared: bool, untaken: bool) -> str | None:
    """What onnxruntime says when it loads and runs a sample. Call it in a child, which may not survive."""
    import onnxruntime

    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    providers = ["CUDAExecutionProvider"] * (provider == "cuda") + ["CPUExecutionProvider"]
    model, stage = sample.model(stored=stored, declared=declared, untaken=untaken).SerializeToString(), "load"
    signal.alarm(_SECONDS)
    try:
        session = onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=0)
        if session.get_providers() != providers:
            sys.exit("the CUDA provider did not start")
        stage = "run"
        feed = sample.feed(stored=stored, untaken=untaken).items()
        session.run_with_ort_values(
            None, {name: onnxruntime.OrtValue.ortvalue_from_numpy(array.copy()) for name, array in feed}
        )
    except Exception as error:  # onnxruntime's errors share no narrower base.
        return f"{stage}: {_NOISE.sub('', ' '.join(str(error).split()))}"
    finally:
        signal.alarm(0)
    return None


def failures(
    cases: Iterable[Sample],
    provider: str,
    *,
    stored: bool = True,
    declared: bool = True,
    untaken: bool = False,
) -> Iterator[str | None]:
    context = multiprocessing.get_context("spawn")
    child = ProcessPoolExecutor(1, context)
    for sample in cases:
        try:
            yield child.submit(failure_of, sample, provider, stored, declared, untaken).result()
        except BrokenExecutor:
            child = ProcessPoolExecutor(1, context)
            yield "crash"
    child.shutdown()


def errors_in(
    sample: Sample, provider: str, *, stored: bool = True, declared: bool = True, untaken: bool = False
) -> list[str]:
    shapes = {name: array.shape for name, array in sample.feed(stored=stored, untaken=untaken).items()}
    report = onnxlint.lint(
        sample.model(stored=stored, declared=declared, untaken=untaken),
        target=provider,
        runtime_version=_installed_release(),
        shapes=None if declared and not untaken else shapes,
        ignore=["numerics", "interface"],
    )
    errors = [f"{item.rule}: {item.message}" for item in report.findings if item.severity == "error"]
    return errors if report.complete else ["onnxlint did not finish"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--cuda", action="store_true")
    parser.add_argument("--fed", action="store_true", help="feed every input, and store none")
    parser.add_argument("--undeclared", action="store_true", help="hide the shapes from the loader")
    parser.add_argument("--untaken", action="store_true", help="put the node in a branch that is not taken")
    parser.add_argument("--cases", type=int, default=3, help="how many cases of each operator to vary")
    arguments = parser.parse_args()
    runtime = runtime_for(_installed_release())
    known = (*samples(runtime), *classical_samples())
    found = [item for item in known if item.op_type in (arguments.operators or [item.op_type])]
    cases = list(varied(found, runtime, arguments.cases))
    provider = "cuda" if arguments.cuda else "cpu"
    form = {"stored": not arguments.fed, "declared": not arguments.undeclared, "untaken": arguments.untaken}
    totals = Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.cuda:
            package = cuda_stand_in.installed_package()
            if (reason := cuda_stand_in.obstacle(package)) or package is None:
                sys.exit(reason)
            os.environ["LD_LIBRARY_PATH"] = str(cuda_stand_in.build(Path(folder), package))
        for sample, failure in zip(cases, failures(cases, provider, **form), strict=True):
            errors = errors_in(sample, provider, **form)
            verdict = (("runs", "false error"), ("missed", "found"))[bool(failure)][bool(errors)]
            totals[verdict] += 1
            if bool(failure) != bool(errors):
                print(verdict, sample.name, (failure or errors[0])[:300], sep="\t", flush=True)
    print(dict(totals))


if __name__ == "__main__":
    main()
