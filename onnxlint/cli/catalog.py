"""`onnxlint rules` and `onnxlint explain`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onnxlint.cli import flags
from onnxlint.cli.common import Request, emit
from onnxlint.cli.flags import TextOrJson
from onnxlint.errors import UsageError

if TYPE_CHECKING:
    from onnxlint.engine.catalog import Catalog


def rules(
    format: flags.TextOrJsonFlag = TextOrJson.text,
    plugin: flags.PluginFlag = None,
    config: flags.ConfigFlag = None,
    isolated: flags.IsolatedFlag = False,
) -> None:
    """List the rules."""
    catalog = _catalog(plugin, config, isolated)
    from onnxlint.formats import rule_pages

    listing = rule_pages.listing(catalog.rules.values())
    emit(json.dumps({"rules": listing}, indent=2) if format == "json" else rule_pages.listing_text(listing))


def explain(
    rule: Annotated[str, typer.Argument(metavar="RULE", help="A rule's name, as `onnxlint rules` lists it.")],
    plugin: flags.PluginFlag = None,
    config: flags.ConfigFlag = None,
    isolated: flags.IsolatedFlag = False,
) -> None:
    """Explain a rule. It shows why it matters, an example with its finding, and how to mend the fault."""
    catalog = _catalog(plugin, config, isolated)
    from onnxlint.formats import rule_pages

    emit(rule_pages.page(catalog.rule(rule), catalog.paths))


def _catalog(plugins: list[str] | None, config: Path | None, isolated: bool) -> Catalog:
    settings = Request(config, isolated, plugins=plugins).settings()
    from onnxlint.engine.catalog import load_catalog

    catalog = load_catalog(settings.plugins)
    if catalog.failures:
        raise UsageError(catalog.failures[0].reason)
    return catalog
