"""The command line. Commands only parse arguments and call the library."""

import gc
import os
import sys

from onnxlint.cli.signals import Stopped, stopping_cleanly
from onnxlint.cli.streams import watched_streams
from onnxlint.errors import NewerFormatError, OnnxlintError, UnreadableModelError

_INTERRUPTED = 130


def main() -> None:
    # Modules and facts live as long as the check, so the cycle collector would only scan them over and over.
    gc.set_threshold(1_000_000)
    try:
        with stopping_cleanly(), watched_streams() as failures:
            status = _run(sys.argv[1:])
            if "stdout" in failures:
                print(
                    f"onnxlint: error: cannot write to stdout: {failures['stdout'].strerror}", file=sys.stderr
                )
            status = 2 if failures else status
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except Stopped as stop:
        status = stop.status
    # Collecting a large graph on the way out would only cost time.
    gc.freeze()
    sys.exit(status)


def _run(arguments: list[str]) -> int | str | None:
    from onnxlint.cli.common import Request, tell

    try:
        if paths := _plain_paths(arguments):
            from onnxlint.cli.checking import check_paths

            return check_paths(paths, Request(None, isolated=False))
        from onnxlint.cli.app import run

        run(arguments)
    except SystemExit as done:
        return done.code
    except OnnxlintError as error:
        tell(f"onnxlint: error: {error}")
        if isinstance(error, UnreadableModelError) and error.remedy:
            tell(f"  help: {error.remedy}")
        return 1 if isinstance(error, UnreadableModelError) and not isinstance(error, NewerFormatError) else 2
    except Exception:
        # Python's own status would be 1, which means findings.
        import traceback

        for line in traceback.format_exc().splitlines():
            tell(line)
        tell("onnxlint: error: this is a bug in onnxlint, and the check did not finish")
        return 2
    return 0


def _plain_paths(arguments: list[str]) -> list[str]:
    """The paths of a `check` that has nothing else to parse. Loading typer would take a fifth of its time."""
    is_named = arguments[:1] == ["check"]
    paths = arguments[is_named:]
    # Any bare word may be a command.
    is_command = not is_named and bool(paths) and paths[0].isalpha()
    is_plain = all(not path.startswith("-") and os.path.exists(path) for path in paths)
    return paths if is_plain and not is_command else []
