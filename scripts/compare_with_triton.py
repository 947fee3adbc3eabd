"""Holds the Triton rules against a real server, which it starts on loopback.

python -m scripts.compare_with_triton TRITONSERVER BACKENDS [--mutants N] [--models FOLDER] [--configs FOLDER]

The `nvidia-pytriton` wheel has a `tritonserver`. BACKENDS must hold `onnxruntime/libtriton_onnxruntime.so`.
The cases are the rules' examples, seeded mutations of them, and what `contract --format triton` writes for each
model below `--models`. For each `config.pbtxt` below `--configs`, only whether it parses is compared.
"""

import argparse
import json
import math
import random
import re
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnxlint
from onnxlint.api import analyse
from onnxlint.bundles.triton.text_format import parse
from onnxlint.config.settings import Settings
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import write_folder
from onnxlint.formats import triton_format
from tests.bundles.triton.mutation import mutated

# The server loads what these rules report.
BEYOND_LOADING = ("triton-failing-size", "triton-output-not-batched", "triton-mixed-samples")
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, program: str, backends: str, repository: Path) -> None:
        self.repository, self._program, self._backends = repository, program, backends
        self._log = repository.with_name("server.log")
        self.start()

    def start(self) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        flags = f"""--model-control-mode=explicit --http-address=127.0.0.1 --http-port={self._port}
            --allow-grpc=false --allow-metrics=false --backend-config=onnxruntime,intra_op_thread_count=1"""
        folders = [f"--model-repository={self.repository}", f"--backend-directory={self._backends}"]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [self._program, *flags.split(), *folders], stdout=log, stderr=log
            )
        while self._process.poll() is None and not self._is_listening():
            time.sleep(0.05)
        if self._process.poll() is not None:
            raise SystemExit(self._log.read_text(errors="replace"))

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def refusal(self, name: str) -> str | None:
        """Why it does not load a model."""
        start = self._log.stat().st_size
        try:
            self.post(f"repository/models/{name}/load")
        except urllib.error.HTTPError as error:
            with self._log.open("rb") as log:
                log.seek(start)
                reasons = re.findall(r"(?m)^E\d.*?\] (.*)", log.read().decode(errors="replace"))
            return (reasons or [error.read().decode(errors="replace")])[0]
        except ConnectionError:
            self.stop()
            self.start()
            return "it crashed"
        return None

    def fails_a_sequence(self, name: str) -> bool:
        with OPENER.open(f"http://127.0.0.1:{self._port}/v2/models/{name}") as response:
            inputs = json.load(response)["inputs"]
        for item in inputs:
            item["shape"] = [abs(size) for size in item["shape"]]
            item["data"] = [0] * math.prod(item["shape"])
        try:
            for is_first in (True, False):
                parameters = {"sequence_id": 1, "sequence_start": is_first, "sequence_end": not is_first}
                self.post(f"models/{name}/infer", {"parameters": parameters, "inputs": inputs})
        except urllib.error.HTTPError:
            return True
        return False

    def post(self, path: str, body: object = None) -> object:
        request = urllib.request.Request(
            f"http://127.0.0.1:{self._port}/v2/{path}", json.dumps(body or {}).encode()
        )
        with OPENER.open(request, timeout=120) as response:
            return json.loads(response.read() or "null")

    @contextmanager
    def emptied_afterwards(self) -> Iterator[None]:
        yield
        for folder in self.repository.iterdir():
            self.post(f"repository/models/{folder.name}/unload")
            shutil.rmtree(folder)


def verdict(server: Server) -> tuple[str, str]:
    refusal = next(
        filter(None, (server.refusal(item.name) for item in sorted(server.repository.iterdir()))), None
    )
    reports = onnxlint.lint_folder(server.repository, select=["triton"], ignore=BEYOND_LOADING)
    found = [item for report in reports for item in report.findings]
    errors = [item for item in found if item.severity == "error"]
    warnings = [item for item in found if item.severity == "warning"]
    if blocked := [item for report in reports for item in report.skipped if item.blocking]:
        return "NOT CHECKED", str(blocked[0])
    if refusal:
        return ("refused, error" if errors else "refused, warning" if warnings else "MISSED"), refusal
    if not errors:
        return "loaded, no error", ""
    # It checks states only on a request.
    return "loaded, error, request fails" if server.fails_a_sequence("m") else "FALSE ERROR", str(errors[0])


def example_cases(mutants: int, seed: int) -> Iterator[dict]:
    rules = [rule for rule in load_catalog().rules.values() if rule.category == "triton"]
    examples = [(item, item in rule.passing) for rule in rules for item in (*rule.failing, *rule.passing)]
    # This server has one repository, and no other backend.
    examples = [
        pair for pair in examples if not (pair[0].lint or re.search("openvino|tensorrt", pair[0].text))
    ]
    yield from (item.files for item, _ in examples)
    healthy, generator = [item.files for item, passes in examples if passes], random.Random(seed)
    for _ in range(mutants):
        files = generator.choice(healthy)
        name = generator.choice([name for name in files if name.endswith(".pbtxt")])
        yield {**files, name: mutated(files[name], generator)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tritonserver")
    parser.add_argument("backends")
    parser.add_argument("--mutants", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--configs", type=Path)
    arguments, totals = parser.parse_args(), Counter()

    def record(outcome: str, reason: str, case: object) -> None:
        totals[outcome] += 1
        if outcome.isupper():
            print(f"{outcome}: {reason[:400]}\n{case}\n", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        (repository := Path(folder, "repository")).mkdir()
        server = Server(arguments.tritonserver, arguments.backends, repository)
        try:
            for files in (
                ()
                if arguments.models or arguments.configs
                else example_cases(arguments.mutants, arguments.seed)
            ):
                with server.emptied_afterwards():
                    write_folder(repository, files)
                    try:
                        outcome = verdict(server)
                    except onnxlint.UsageError as error:
                        outcome = "NOT CHECKED", str(error)
                    record(
                        *outcome, "\n".join(text for name, text in files.items() if name.endswith(".pbtxt"))
                    )
            for path in sorted(arguments.models.rglob("*.onnx")) if arguments.models else ():
                with server.emptied_afterwards():
                    record(*written_verdict(server, path), path)
            for path in sorted(arguments.configs.rglob("config.pbtxt")) if arguments.configs else ():
                with server.emptied_afterwards():
                    record(*parsing_verdict(server, path), path)
        finally:
            server.stop()
    print(json.dumps(totals))


def written_verdict(server: Server, path: Path) -> tuple[str, str]:
    try:
        config = triton_format.render(analyse(path, Settings()))
    except onnxlint.OnnxlintError as error:
        return "none written", str(error)
    write_folder(server.repository, {"m/config.pbtxt": config, "m/1/.keep": ""})
    shutil.copy(path, server.repository / "m/1/model.onnx")
    for data in path.parent.glob(f"{path.name}?*"):
        shutil.copy(data, server.repository / "m/1")
    found = [
        item
        for report in onnxlint.lint_folder(server.repository, select=["triton"])
        for item in report.findings
    ]
    if refusal := server.refusal("m") or "\n".join(map(str, found)):
        return "WRITTEN WRONGLY", refusal
    return "written, unbatched" if "max_batch_size: 0" in config else "written, batched", ""


def parsing_verdict(server: Server, path: Path) -> tuple[str, str]:
    # Without a version, the server goes no further than the text.
    (server.repository / "m").mkdir()
    data = path.read_bytes()
    (server.repository / "m/config.pbtxt").write_bytes(data)
    is_refused = "failed to read text proto" in (server.refusal("m") or "")
    problems = parse(data, path.name).problems
    if is_refused == bool(problems):
        return "both refuse" if is_refused else "both parse", ""
    return ("ONLY THE SERVER REFUSES" if is_refused else "ONLY WE REFUSE"), str(problems)


if __name__ == "__main__":
    main()
