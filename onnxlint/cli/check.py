"""The flags of `onnxlint check`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from onnxlint.cli import common, flags
from onnxlint.cli.checking import check_paths
from onnxlint.cli.common import Request, size_flags
from onnxlint.cli.flags import Target
from onnxlint.config import notation
from onnxlint.diagnostics.findings import Severity
from onnxlint.errors import UsageError


class Format(StrEnum):
    text = "text"
    json = "json"
    sarif = "sarif"
    junit = "junit"
    github = "github"
    markdown = "markdown"
    html = "html"


Names = list[str] | None


def check(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH", help="Models, or folders: also Triton and Hugging Face ones."),
    ],
    shape: flags.ShapeFlag = None,
    dim: flags.DimFlag = None,
    value: flags.ValueFlag = None,
    assume: flags.AssumeFlag = None,
    select: Annotated[Names, Option(metavar="RULES", help="Run only these rules or categories.")] = None,
    ignore: Annotated[Names, Option(metavar="RULES", help="Leave out these rules or categories.")] = None,
    target: Annotated[Target | None, Option(help="What must be able to load the model.")] = None,
    runtime_version: Annotated[
        str | None, Option(metavar="1.20", help="The onnxruntime that you deploy.")
    ] = None,
    no_weights: Annotated[bool, Option("--no-weights", help="Skip the checks that read weights.")] = False,
    run: Annotated[
        str | None,
        Option(
            metavar="PROVIDER", help="Also execute it on cpu, cuda, webgpu or auto; or build it: tensorrt."
        ),
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="MODEL|FILE.py:NAME", help="Compare with this; it implies --run cpu.")
    ] = None,
    feed: Annotated[
        list[Path] | None, Option(metavar="FILE.npz", help="Real inputs for --run; repeat for several.")
    ] = None,
    budget: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="For trying inputs against --reference.")
    ] = None,
    save_inputs: Annotated[
        Path | None, Option(metavar="FILE.npz", help="Keep the inputs that differ.")
    ] = None,
    min_cosine: flags.MinCosineFlag = None,
    min_snr: flags.MinSnrFlag = None,
    min_top1: flags.MinTop1Flag = None,
    expect: Annotated[
        Path | None, Option(metavar="FILE.npz", help="The outputs that --feed should give.")
    ] = None,
    atol: Annotated[float | None, Option(min=0, metavar="X", help="Absolute tolerance for outputs.")] = None,
    rtol: Annotated[float | None, Option(min=0, metavar="X", help="Relative tolerance for outputs.")] = None,
    timeout: Annotated[float | None, Option(min=0, metavar="SECONDS", help="For each load and run.")] = None,
    device_id: Annotated[int | None, Option(min=0, metavar="N", help="The GPU to run on.")] = None,
    custom_op_library: Annotated[Names, Option(metavar="FILE", help="Load this library for --run.")] = None,
    format: Annotated[
        list[Format] | None, Option(metavar="FORMAT", help=f"{', '.join(Format)}; repeat for several.")
    ] = None,
    output: Annotated[
        list[Path] | None, Option("--output", "-o", metavar="FILE", help="One for each format.")
    ] = None,
    fail_on: Annotated[
        Severity | None, Option(help="The least severity that exits 1; error by default.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Report only what is not in this file.")
    ] = None,
    write_baseline: Annotated[Path | None, Option(metavar="FILE", help="Accept today's findings.")] = None,
    jobs: Annotated[int, Option("--jobs", "-j", min=0, metavar="N", help="Processes; 0 for one a core.")] = 1,
    changed: Annotated[
        bool, Option("--changed", help="PATH are files that changed; check the models that they affect.")
    ] = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Show infos and repeats in full.")] = False,
    plugin: flags.PluginFlag = None,
    config: flags.ConfigFlag = None,
    isolated: flags.IsolatedFlag = False,
) -> None:
    """Check models. Exits 0 if they pass, 1 on findings, and 2 if a check could not run."""
    if run is None and reference is None:
        _refuse_without_run(
            feed=feed, expect=expect, atol=atol, rtol=rtol, timeout=timeout, device_id=device_id
        )
        _refuse_without_run(
            custom_op_library=custom_op_library, min_cosine=min_cosine, min_snr=min_snr, min_top1=min_top1
        )
    request = Request(
        config,
        isolated,
        **size_flags(shape, dim, value, assume),
        select=notation.parse_names(select) if select else None,
        ignore=notation.parse_names(ignore or ()),
        target=target and target.value,
        runtime_version=runtime_version,
        weights=False if no_weights else None,
        plugins=plugin,
        run=run,
        reference=reference,
        feed=[common.arrays(file) for file in feed] if feed else None,
        budget=budget,
        save_inputs=save_inputs,
        min_cosine=min_cosine,
        min_snr=min_snr,
        min_top1=min_top1,
        expect=common.arrays(expect),
        atol=atol,
        rtol=rtol,
        timeout=timeout,
        device_id=device_id,
        custom_op_libraries=custom_op_library,
    )
    raise typer.Exit(
        check_paths(
            paths,
            request,
            changed=changed,
            jobs=jobs,
            formats=format or (),
            outputs=output or (),
            fail_on=fail_on,
            baseline=baseline,
            write_baseline=write_baseline,
            verbose=verbose,
        )
    )


def _refuse_without_run(**given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise UsageError(f"--{name.replace('_', '-')} has no effect without --run")
