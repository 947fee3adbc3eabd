"""A request to stop unwinds the command as Ctrl-C does, so that it removes its workers and half-written files."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    # Under `nohup` a hang-up is ignored, and must stay so.
    taken = [number for number in _STOPS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def leave_to_parent() -> None:
    """For a worker, which has nothing to tidy up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _hand_over(signal.SIG_DFL)


def _stop(number: int, frame: object) -> None:
    # A second request must not cut the tidying short.
    _hand_over(signal.SIG_IGN)
    raise Stopped(number)


def _hand_over(handler: signal.Handlers) -> None:
    for number in _STOPS:
        if signal.getsignal(number) is _stop:
            signal.signal(number, handler)
