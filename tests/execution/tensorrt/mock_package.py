"""Stands in for TensorRT in the child process. `script.json`, beside it, says what happens."""

import json
import os
import re
import signal
import time
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace

SCRIPT = json.loads(Path(__file__).with_name("script.json").read_text())
__version__ = SCRIPT.get("version", "10.15.1")
NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)
ComputeCapability = SimpleNamespace(SM89=89, SM120=120)


def note(**facts):
    with Path(__file__).with_name("calls.jsonl").open("a") as file:
        print(json.dumps(facts), file=file)


class ILogger:
    Severity = IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO", start=0)


def init_libnvinfer_plugins(logger, namespace):
    return True


class Network:
    def __init__(self):
        self.names = []
        steering = SCRIPT.get("shape_inputs", [])
        self.inputs = [SimpleNamespace(name=n, is_shape_tensor=n in steering) for n in ("x", *steering)]
        self.num_inputs = len(self.inputs)
        self.get_input = self.inputs.__getitem__


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network
        self.num_errors = len(SCRIPT.get("parse_errors", []))

    def parse(self, model, path):
        self._network.names = [name.decode() for name in re.findall(rb"onnxlint_node_\d+_", model)]
        note(folder=os.path.dirname(path))
        return not self.num_errors

    def get_error(self, position):
        index, text = SCRIPT["parse_errors"][position]
        name = f"onnxlint_node_{index}_" if index >= 0 else ""
        return SimpleNamespace(desc=lambda: text, node_name=lambda: name, node=lambda: min(index, 0))


class Profile(dict):
    def set_shape(self, name, *ends):
        self[name] = ends

    set_shape_input = set_shape


class Config:
    def __init__(self):
        self.profile, self.capability = {}, None
        if __name__.endswith("rtx"):
            self.set_compute_capability = lambda capability, _: setattr(self, "capability", capability)

    def add_optimization_profile(self, profile):
        self.profile = profile


class Builder:
    def __init__(self, logger):
        self._logger, self._builds = logger, iter(SCRIPT.get("builds", [{}]))
        if SCRIPT.get("no_gpu"):
            logger.log(ILogger.Severity.ERROR, "CUDA initialization failure with error: 35")
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def create_network(self, flags):
        return Network()

    create_builder_config, create_optimization_profile = Config, Profile

    def build_serialized_network(self, network, config):
        note(profile=config.profile, capability=config.capability, gpu=os.environ.get("CUDA_VISIBLE_DEVICES"))
        build = next(self._builds)
        for severity in ("ERROR", "WARNING"):
            if severity in build:
                self._logger.log(ILogger.Severity[severity], build[severity].format(*network.names))
        if "crash" in build:
            os.kill(os.getpid(), signal.SIGSEGV)
        if "raises" in build:
            raise AttributeError(build["raises"])
        time.sleep(build.get("seconds", 0))
        return None if "ERROR" in build else b"engine"
