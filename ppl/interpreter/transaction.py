"""The one way in which the interpreter's state is restored."""

from typing import Any, Self

from ppl.interpreter.context import Context
from ppl.interpreter.scope import Binding, Name
from ppl.interpreter.values.types import UNBOUND

Log = list[Any] | dict[Any, None]  # it only grows, so its length is all that need be saved


class Frame:
    """On leaving it, the scope, the guard, the mask and the enclosing loops are what they were."""

    def __init__(self, context: Context) -> None:
        self.context = c = context
        self._position = c.scope, c.guard, c.mask, c.mask_keys, c.rounds, c.loops, c.enclosing, c.repeats
        self._path = c.path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        c = self.context
        c.scope, c.guard, c.mask, c.mask_keys, c.rounds, c.loops, c.enclosing, c.repeats = self._position
        c.path = self._path


class Transaction(Frame):
    """A frame whose bindings and additions to the model are rolled back, unless it is committed.

    Opening one costs the same however large the model is. The caller's own `logs` are rolled back too.
    """

    def __init__(self, context: Context, *logs: Log) -> None:
        super().__init__(context)
        c = context
        logs += (c.checks, c.warnings, c.left_out, c.draws, c.improper, c.observed, c.endings, c.sites)
        logs += c.own_logs
        self._lengths = [(log, len(log)) for log in (*logs, c.drawn, c.declared, c.declarations)]
        self._span, self._model = c.span, (c.evidence, c.latest_cut, c.random_steps, c.conditioned)
        self._scope, self._outer_journal = c.scope, c.scope.journal
        self._journal: dict[Name, Binding] = {}
        self._committed: dict[Name, Binding] | None = None
        c.scope.journal = self._journal

    def bindings(self) -> dict[Name, Binding]:
        """The names bound so far in the scope that it was opened in."""
        return {name: self._scope.names.get(name, UNBOUND) for name in self._journal}

    def commit(self, bindings: dict[Name, Binding] | None = None) -> bool:
        """Keep the model, and its own bindings or these instead. Tells whether anything has changed."""
        self._committed = self.bindings() if bindings is None else bindings
        return bool(self._committed) or self.context.evidence is not self._model[0]

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        super().__exit__(error)
        context, scope = self.context, self._scope
        if error is None:  # otherwise the span says where the error arose
            context.span = self._span
        scope.journal = None
        for name, value in self._journal.items():
            scope.bind(name, value)
        scope.journal = self._outer_journal
        if self._committed is not None:
            for name, value in self._committed.items():
                scope.bind(name, value)
            return
        context.evidence, context.latest_cut, context.random_steps, context.conditioned = self._model
        for log, length in self._lengths:
            while len(log) > length:
                log.popitem() if isinstance(log, dict) else log.pop()
        context.validated = min(context.validated, len(context.checks))
