"""Finds the node at which the runtime dies or hangs, by running ever fewer of the model's nodes."""

from __future__ import annotations

import time

from onnxlint.execution import programs
from onnxlint.execution.observations import FailureKind
from onnxlint.execution.process import RuntimeFailure
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Session
from onnxlint.graph import Node

# All the tries at a hang together take about as long as the hang did.
_SHARE_OF_TIMEOUT, _LEAST_SECONDS = 1 / 8, 2.0
_QUICK_SHARE = 1 / 2


def fatal_node(session: Session, provider: str, error: RuntimeFailure, inputs: Values | None) -> Node | None:
    """The first node of the main graph with which the same happens again."""
    timeout = session.runner.timeout
    if error.kind == FailureKind.HANG:
        timeout = min(timeout, max(timeout * _SHARE_OF_TIMEOUT, _LEAST_SECONDS))
    with session.runner.impatient(timeout), session.runner.synchronous(provider):
        for optimize in (False, True):
            search = _Search(session, provider, error, inputs, optimize)
            if search.fails_with(len(session.model.graph.nodes)):
                return search.first_fatal()
    return None


class _Search:
    def __init__(
        self, session: Session, provider: str, error: RuntimeFailure, inputs: Values | None, optimize: bool
    ) -> None:
        self._session = session
        self._provider = provider
        self._error = error
        self._inputs = inputs
        self._optimize = optimize
        self._seconds = 0.0
        """Of the last run that completed."""

    def first_fatal(self) -> Node | None:
        nodes = self._session.model.graph.sorted_nodes
        sound, fatal = 0, len(nodes)
        while fatal - sound > 1:
            middle = (sound + fatal) // 2
            fails = self.fails_with(middle)
            if fails is None:
                return None
            sound, fatal = (sound, middle) if fails else (middle, fatal)
        # In a model that is slow throughout, the time runs out at a node that is not to blame.
        is_slow = self._error.kind == FailureKind.HANG and (
            self._seconds > _QUICK_SHARE * self._session.runner.timeout
        )
        return None if is_slow or not nodes else nodes[fatal - 1]

    def fails_with(self, count: int) -> bool | None:
        """None if that many nodes fail in another way."""
        runner = self._session.runner
        program = programs.first_nodes(self._session.model, count, optimize=self._optimize)
        try:
            if self._inputs is not None:
                runner.load(program, self._provider)
            began = time.monotonic()
            if self._inputs is None:
                runner.load(program, self._provider)
            else:
                runner.run(program, self._provider, self._inputs)
        except RuntimeFailure as again:
            return True if (again.kind, again.stage) == (self._error.kind, self._error.stage) else None
        self._seconds = time.monotonic() - began
        return False
