"""Models and posteriors, for Python programs."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from numbers import Integral
from threading import RLock
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from ppl.api.result import Result, Results
from ppl.api.unasked import has_queries, own_results
from ppl.errors import PplError, PplWarning, did_you_mean
from ppl.formats.data.loading import load_data
from ppl.formats.files import FilePath
from ppl.formats.programs import read_program
from ppl.formats.suffixes import is_network
from ppl.graph.operation import Array
from ppl.options import Options
from ppl.render.text import to_text
from ppl.runtime.drawing import draws_of, labelled_draws_of
from ppl.runtime.execution import ModelState
from ppl.runtime.recall import Step
from ppl.runtime.workspace import Workspace
from ppl.syntax.parser import parse, parse_query
from ppl.syntax.quoting import quote_name
from ppl.syntax.tree import Program

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.figure import Figure

    from ppl.api.comparison import Comparison

Functions = Mapping[str, Callable[..., Any]]

_CHAINS = 4
BY_KEYWORD = 'data={{"{}": ...}}'


class InferenceOptions(TypedDict, total=False):
    """The keywords of `infer` and `Session`."""

    method: str
    ess: int
    max_time: float
    seed: int
    fractions: bool
    workers: int
    executor: Executor | None
    progress: Callable[[str, float], None] | None


def checked_options(options: InferenceOptions, how_to_supply: str = BY_KEYWORD) -> Options:
    for name in options.keys() - InferenceOptions.__annotations__.keys():
        hint = did_you_mean(name, InferenceOptions.__annotations__)
        raise PplError(
            f"there is no option `{name}`", hint=hint or f'data is given as data={{"{name}": ...}}'
        )
    return Options(**options, how_to_supply=how_to_supply)


def warn(message: str) -> None:
    """Raise a PplWarning at the line that called into ppl."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("ppl", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PplWarning, stacklevel=level)


def _count(count: int, least: int = 1) -> int:
    if not isinstance(count, Integral) or count < least:
        raise PplError(f"the number of draws must be a whole number of at least {least}, not {count!r}")
    return int(count)


class Queryable:
    """The questions that a Posterior and a Session both answer. None of them changes the model."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = RLock()

    @contextmanager
    def _working(self) -> Iterator[Workspace]:
        with self._lock:
            try:
                yield self._workspace
            finally:
                for message in self._workspace.take_warnings():
                    warn(message)

    def query(self, text: str) -> Result:
        """Answer one query, such as `"P(x > 0.5)"` or `"x | y > 0"`."""
        with self._working() as workspace:
            results = Results(workspace.ask(parse_query(text, "<query>")))
        if len(results) != 1:
            raise PplError(f"expected one query, but {text!r} gives {len(results)} results")
        return results[0]

    def __getitem__(self, name: str) -> Result:
        """The distribution of the variable with this name, or else of an expression such as `beta[0]`."""
        if not isinstance(name, str):
            raise PplError(f"a variable is looked up by its name, not by {name!r}")
        with self._working() as workspace:
            return self.query(quote_name(name) if name in workspace.names() else name)

    def __iter__(self) -> Iterator[str]:
        """The names of the variables drawn at top level."""
        with self._working() as workspace:
            return iter(workspace.variables())

    def summary(self) -> Results:
        """The distribution of every variable drawn at top level, as a list that shows as a table."""
        with self._working() as workspace:
            return Results(workspace.summarise())

    def explain(self) -> str:
        """How the latest answers were reached: text, which a notebook shows as HTML."""
        from ppl.render.explaining.sections import explain

        with self._working() as workspace:
            return explain(workspace)

    def _asking(self, names: Iterable[str] | None) -> list[Program] | None:
        if names is None:
            return None
        listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        if not listed or not all(isinstance(name, str) for name in listed):
            raise PplError(f"names must be a list of variables, elements or named queries, not {names!r}")
        known = set(self._workspace.names())
        return [parse_query(quote_name(name) if name in known else name, "<names>") for name in listed]

    def draws(self, count: int = 4000, *, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Equally weighted joint draws: an array for each variable, with a row for each draw.

        `names` chooses others: any variables, elements, named queries or expressions.
        """
        with self._working() as workspace:
            return draws_of(workspace, _count(count), names=self._asking(names))

    def to_pandas(self, count: int = 4000, *, names: Iterable[str] | None = None) -> Any:
        """Draws as a DataFrame, with a column for each element, such as `beta[0]`."""
        from ppl.render.draws import to_pandas

        return to_pandas(self.draws(count, names=names))

    def to_arviz(self, count: int = 4000, *, names: Iterable[str] | None = None) -> Any:
        """Draws of the posterior and the prior, the data, its log likelihood and its replicates, for ArviZ.

        ArviZ wants chains, so the draws are dealt into four. They are not Markov chains: trust a
        result's `reliable`, `ess` and `khat` over ArviZ's R-hat and effective sample size.
        """
        from ppl.render.arviz_data import to_arviz

        with self._working() as workspace:
            draws = labelled_draws_of(
                workspace, _count(count, _CHAINS) // _CHAINS * _CHAINS, self._asking(names)
            )
        return to_arviz(draws, _CHAINS)

    def predict(self, new: object) -> Posterior:
        """The posterior in which each observed name holds the outcomes of these new rows."""
        from ppl.api import fits

        with self._working() as workspace:
            return Posterior(fits.predicted(workspace, new, warn))

    def plot(
        self,
        *queries: str,
        file: FilePath | None = None,
        kind: str | None = None,
        against: str | None = None,
        points: str | None = None,
    ) -> Figure:
        """A Matplotlib figure of these queries, or else of every variable; saved, if a file is named.

        `kind` is "cdf", "check", or for a pair "scatter", "contour" or "heat". An array can be drawn
        `against` a column, with another column as `points`.
        """
        from ppl.render import plots

        results = [self.query(text) for text in queries] or self.summary()
        with self._working() as workspace:
            figure = plots.plot(workspace, results, warn, kind, against, points)
        if file is not None:
            plots.save(figure, file)
        return figure


class Posterior(Queryable):
    """A model given its data. It is made by `infer`, `prior`, `predict` or `load_posterior`."""

    def __init__(self, workspace: Workspace, program: Program | None = None) -> None:
        super().__init__(workspace)
        self._results: Results | None = None
        if program is not None:
            with self._working():
                results = Results(workspace.run(program))
            self._results = results if has_queries(program) else None

    @property
    def results(self) -> Results:
        """The answers to the program's own queries or else its summary; of a prediction, its outcomes."""
        with self._working() as workspace:
            if self._results is None:
                self._results = Results(own_results(workspace))
            return self._results

    def save(self, path: FilePath) -> None:
        """Write the program, its data and its draws to a `.fit` file, for `load_posterior`."""
        from ppl.api import fits

        with self._working() as workspace:
            fits.save(workspace, path, warn)

    def __repr__(self) -> str:
        return to_text(self.results) or "<Posterior with no results>"

    def _repr_html_(self) -> str:
        return self.results._repr_html_()


class Model:
    """A parsed program. It can be used again with other data, and from several threads at once.

    `functions` gives it element-wise NumPy functions, by the names that it calls them.
    """

    def __init__(self, text: str, *, functions: Functions | None = None) -> None:
        self._program = parse(program_text(text), "<model>")
        self._functions = dict(functions or {})

    def _lent(self, functions: Functions | None) -> Functions:
        return {**self._functions, **(functions or {})}

    def infer(
        self, data: object = None, *, functions: Functions | None = None, **options: Unpack[InferenceOptions]
    ) -> Posterior:
        """Condition on data: a mapping, a pandas or Polars frame, or the path of a data file.

        The options are the command line's: `method`, `ess`, `max_time`, `seed`, `fractions` and
        `workers`. An `executor` takes the sampler's independent runs, and `progress` is called with
        the stage and the fraction done.
        """
        workspace = Workspace(load_data(data, warn), checked_options(options), self._lent(functions))
        return Posterior(workspace, self._program)

    def prior(
        self, data: object = None, *, functions: Functions | None = None, **options: Unpack[InferenceOptions]
    ) -> Posterior:
        """The prior predictive: the same model, with every observed name drawn. The data gives the rest."""
        from ppl.api import fits

        steps = (Step((self._program,), False),)
        model = ModelState(steps, load_data(data, warn), checked_options(options), self._lent(functions))
        return Posterior(fits.prior(model, warn))

    def each_row(self, data: object, *queries: str, **options: Unpack[InferenceOptions]) -> dict[str, Array]:
        """Answer the program's queries and these for each row of a table: an array for each query.

        A program sees the row's cells as scalars. A network takes the columns that are named like
        its variables as evidence, and leaves a gap unobserved.
        """
        from ppl.api.rows import answer_rows

        programs = [self._program, *(parse_query(text, "<query>") for text in queries)]
        return answer_rows(programs, data, checked_options(options), warn, self._functions)

    def __repr__(self) -> str:
        return f"<Model {self._program.source.name}: {len(self._program.statements)} statements>"


def _is_file_name(text: str) -> bool:
    return "\n" not in text and "#" not in text and (text.endswith(".ppl") or is_network(text))


def program_text(text: object) -> str:
    if not isinstance(text, str) or _is_file_name(text):
        raise PplError(f"expected the text of a program, not {text!r}", hint="a file is read by load(path)")
    return text


def load(path: FilePath, *, functions: Functions | None = None) -> Model:
    """The model in a `.ppl` file, or the Bayesian network in a BIF, XMLBIF or Hugin file."""
    model = Model("", functions=functions)
    model._program = read_program(os.fspath(path))
    return model


def infer(
    text: str, data: object = None, *, functions: Functions | None = None, **options: Unpack[InferenceOptions]
) -> Posterior:
    """`Model(text).infer(data, ...)` in one step."""
    return Model(text, functions=functions).infer(data, **options)


def load_posterior(
    path: FilePath, *, functions: Functions | None = None, **options: Unpack[InferenceOptions]
) -> Posterior:
    """The fit that `save` wrote. It answers new questions from its draws, and opening it runs no Python.

    Lent `functions` are not saved, so they are lent again here. Options replace those that were saved.
    """
    from ppl.api import fits

    checked_options(options)
    return Posterior(fits.load(path, dict(functions or {}), {**options, "how_to_supply": BY_KEYWORD}))


def compare(posteriors: Mapping[str, Queryable]) -> Comparison:
    """Named fits of the same data, best first: LOO, its differences, and the log evidence."""
    from ppl.api.comparison import compared

    if not (
        isinstance(posteriors, Mapping)
        and posteriors
        and all(isinstance(each, Queryable) for each in posteriors.values())
    ):
        raise PplError("compare takes posteriors by name", hint='write ppl.compare({"a": fit, "b": other})')
    with ExitStack() as stack:
        in_order = sorted(set(posteriors.values()), key=id)  # so that two threads cannot lock each other out
        workspaces = {each: stack.enter_context(each._working()) for each in in_order}
        return compared({str(name): workspaces[each] for name, each in posteriors.items()})
