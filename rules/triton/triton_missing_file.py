import os
from collections.abc import Iterator

from onnxlint.plugin import Example, Finding, FolderExample, quoted, triton

from ._base import Folder, TritonRule, is_checked, unproven
from ._examples import BATCHED, RELU, served


class TritonMissingFile(TritonRule):
    """A model's folder lacks a version, or a file that its configuration needs.

    Each version is a folder with a number for its name, and holds `model.onnx` unless
    `default_model_filename` says otherwise. Even an ensemble needs one, which git drops while it is
    empty. Label files, warm-up data and initial states are looked for too.
    """

    name = "triton-missing-file"
    failing = (
        served(BATCHED, more={"m/2/classifier.onnx": Example(RELU)}, line=1),
        FolderExample({"m/config.pbtxt": BATCHED, "m/v1/model.onnx": Example(RELU)}, at="m/config.pbtxt:1"),
        served(BATCHED + "version_policy { specific { versions: [2] } }", line=5),
        served(BATCHED + "version_policy { specific { versions: [1, 2] } }", line=5, severity="warning"),
        served(BATCHED.replace('"y"', '"y" label_filename: "labels.txt"'), line=4),
    )
    passing = (
        served(BATCHED + 'default_model_filename: "net.onnx"', more={"m/2/net.onnx": Example(RELU)}),
        served(BATCHED, more={"m/2/model.onnx/model.onnx": Example(RELU)}),
    )

    def check_bundle(self, context: Folder) -> Iterator[Finding]:
        folder = context.bundle
        if not (is_checked(folder) and folder.is_in_repository):
            return
        for finding in (*self._versions(folder), *self._models(folder), *self._data(folder)):
            has_agent = "agents" in folder.config.block("model_repository_agents")
            yield unproven(finding, "unless a repository agent brings it") if has_agent else finding

    def _versions(self, folder: triton.ModelFolder) -> Iterator[Finding]:
        config = folder.config
        specific = config.block("version_policy").block("specific")
        if not folder.numbers:
            content = "a file such as `.keep`" if folder.backend == triton.Backend.ENSEMBLE else "the model"
            yield self.fault(
                "the model has no version", config.spot, "none", f"add a folder `1` with {content} in it"
            )
            return
        help = f"its versions are {quoted(map(str, folder.numbers), 8)}"
        if not folder.served:
            at = specific.at("versions") if "versions" in specific else config.at("version_policy")
            yield self.fault(
                "the version policy serves no version", at, "policy", f"pick at least one; {help}"
            )
            return
        for index, number in enumerate(specific.values("versions")):
            if number not in folder.numbers:
                at = specific.at("versions", index)
                finding = self.fault(f"there is no version {number}", at, str(number), f"remove it; {help}")
                yield unproven(finding, "Triton serves the others")

    def _models(self, folder: triton.ModelFolder) -> Iterator[Finding]:
        config = folder.config
        for version in folder.versions:
            name = folder.relative(version.path)
            if not version.is_served or os.path.isfile(version.path):
                continue
            others = [item for item in folder.contents(version.number) if item.endswith(".onnx")]
            help = "add the model there"
            if others and not name.endswith(f"/{others[0]}"):
                help = f'rename `{others[0]}`, or write `default_model_filename: "{others[0]}"`'
            finding = self.fault(f"`{name}` is missing", config.at("default_model_filename"), name, help)
            is_optional = "cc_model_filenames" in config
            yield unproven(finding, "whether it is needed depends on the GPU") if is_optional else finding

    def _data(self, folder: triton.ModelFolder) -> Iterator[Finding]:
        config = folder.config
        samples = [sample for sample in config.blocks("model_warmup") if sample.number("batch_size")]
        states = config.block("sequence_batching").blocks("state")
        named = [
            *((block, "label_filename", "") for block in config.blocks("output")),
            *((e.block("value"), "input_data_file", "warmup/") for s in samples for e in s.blocks("inputs")),
            *((b, "data_file", "initial_state/") for state in states for b in state.blocks("initial_state")),
        ]
        for block, field, subfolder in named:
            name = subfolder + block.text(field)
            if block.text(field) and not os.path.exists(f"{folder.path}/{name}"):
                help = f"add it to the model's folder, or correct `{field}`"
                yield self.fault(f"`{name}` is missing", block.at(field), name, help)
