"""The command line. Commands only parse arguments and call the library."""

import gc
import os
import sys

from onnxlint.errors import OnnxlintError, UnreadableModelError

_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main() -> None:
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = _BROKEN_PIPE
    # Collecting a large graph on the way out would only cost time.
    gc.freeze()
    sys.exit(status)


def _run(arguments: list[str]) -> int | str | None:
    from onnxlint.cli.app import app, with_default_command
    from onnxlint.cli.common import tell

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(with_default_command(arguments), prog_name="onnxlint")
    except SystemExit as done:
        return done.code
    except OnnxlintError as error:
        tell(f"onnxlint: error: {error}")
        if isinstance(error, UnreadableModelError) and error.remedy:
            tell(f"  help: {error.remedy}")
        return 1 if isinstance(error, UnreadableModelError) else 2
    except BrokenPipeError:
        raise
    except Exception:
        # Python's own status would be 1, which means findings.
        import traceback

        traceback.print_exc()
        print("onnxlint: error: this is a bug in onnxlint, and the check did not finish", file=sys.stderr)
        return 2
    return 0
