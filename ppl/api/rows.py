"""A model's answers for each row of a table."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ppl import clock
from ppl.api.unasked import has_queries
from ppl.errors import PplError, Warn, did_you_mean
from ppl.formats.data.cases import as_states, cells_of, count_rows, read_cases
from ppl.formats.data.cells import is_column, named_by
from ppl.graph.operation import Array
from ppl.options import Options
from ppl.render.rows import RowAnswers
from ppl.render.spelling import clipped, literal
from ppl.render.transcript import nodes_of
from ppl.runtime.batch import Rows, batched_laws
from ppl.runtime.workspace import Workspace
from ppl.syntax import tree
from ppl.syntax.parser import parse, parse_query
from ppl.syntax.quoting import quote_name

_IMPOSSIBLE = "this evidence is impossible: it has probability zero"
_MOST_WARNINGS = 10


def answer_rows(
    programs: Sequence[tree.Program],
    data: object,
    options: Options,
    warn: Warn,
    functions: Mapping[str, Callable[..., Any]],
    settings: Mapping[str, object] | None = None,
    labels: Collection[str] = (),
) -> dict[str, Array]:
    """A column for each query. `data` is a path or a Python table, and all its rows share the `settings`."""
    states = {name: own for program in programs for name, own in _states(program).items()}
    table = read_cases(data, warn, states, labels)
    count = count_rows(table)
    rows = _rows(_with_queries(programs), table, settings or {}, states, functions)
    used = {*rows.cells, *named_by(states, table)}
    unused = [name for name in table if name not in used]
    if unused and (states or not used):  # a misspelt heading would silently leave a variable unobserved
        warn(f"the model has no use for the column(s) {clipped(', '.join(map(quote_name, unused)), 200)}")
    answers = RowAnswers(count)
    answers.problems.update(_unknown_states(rows, states))
    waiting = [row for row in range(count) if row not in answers.problems]
    if not waiting:
        raise PplError(f"row 1: {answers.problems[0]}")
    if options.method != "importance" and not options.fractions:
        try:
            with clock.running(options):
                waiting = _answer_together(rows, waiting, answers)
        except clock.OutOfTimeError:
            raise PplError("the time ran out before all the rows were answered; raise --max-time") from None
    _answer_apart(rows, waiting, options, answers, warn)
    _warn_of(answers.problems, warn)
    return answers.columns()


def _states(program: tree.Program) -> dict[str, Sequence[str]]:
    """Of each variable, if the program is a network."""
    found: dict[str, Sequence[str]] = {}
    for each in program.statements:
        if isinstance(each, tree.Draw) and isinstance(each.target, tree.Name):
            tables = (node for node in each.descendants() if isinstance(node, tree.ProbabilityTable))
            found.update((each.target.name, table.labels[-1]) for table in tables)
    return found


def _with_queries(programs: Sequence[tree.Program]) -> list[tree.Program]:
    """Without a query, every variable that is drawn at top level is asked for."""
    if any(map(has_queries, programs)):
        return list(programs)
    statements = (each for program in programs for each in program.statements)
    targets = (each.target for each in statements if isinstance(each, tree.Draw))
    names = dict.fromkeys(target.name for target in targets if isinstance(target, tree.Name))
    if not names:
        raise PplError("there is nothing to answer for each row", hint="add a query")
    return [*programs, *(parse_query(quote_name(name), "<query>") for name in names)]


def _rows(
    programs: list[tree.Program],
    table: Mapping[str, Any],
    settings: Mapping[str, object],
    states: Mapping[str, Sequence[str]],
    functions: Mapping[str, Callable[..., Any]],
) -> Rows:
    observed, count = {}, count_rows(table)
    for name, own in states.items():
        columns = sorted(named_by([name], table) - (states.keys() - {name}))
        if len(columns) > 1:
            raise PplError(f"`{name}` could mean any of {', '.join(map(quote_name, columns))} in the data")
        for column in (table[each] for each in columns):
            if isinstance(column, PplError):
                raise column
            observed[name] = as_states(cells_of(column) if is_column(column) else [column] * count, own)
    networks = max((place for place, each in enumerate(programs, 1) if _states(each)), default=0)
    mentioned = {node.name for node in nodes_of(programs) if isinstance(node, tree.Name | tree.Data)}
    read = named_by(mentioned, table) - named_by(states, table) - settings.keys()
    cells = {name: cells_of(table[name]) for name in table if name in read and is_column(table[name])}
    # The other columns are supplied too, so that a misspelt name is an error, and is not drawn instead.
    others = {name: table[name] for name in table.keys() - cells.keys() - named_by(states, table)}
    return Rows(programs, networks, observed, cells, {**others, **settings}, functions)


def _unknown_states(rows: Rows, states: Mapping[str, Sequence[str]]) -> dict[int, str]:
    problems = {}
    for name, cells in rows.observed.items():
        for unknown in {cell for cell in set(cells) if cell is not None}.difference(states[name]):
            hint = did_you_mean(unknown, states[name]) or f"it has {clipped(', '.join(states[name]), 80)}"
            message = f"`{name}` has no state {literal(clipped(unknown, 40))}; {hint}"
            problems.update({row: message for row, cell in enumerate(cells) if cell == unknown})
    return problems


def _taken(rows: Rows, kept: Sequence[int]) -> Rows:
    observed, cells = (
        {name: [column[row] for row in kept] for name, column in part.items()}
        for part in (rows.observed, rows.cells)
    )
    return rows._replace(observed=observed, cells=cells)


def _answer_together(rows: Rows, waiting: list[int], answers: RowAnswers) -> list[int]:
    """Returns the rows that are left. A gap in a cell changes the program, so its row is among them."""
    whole = [row for row in waiting if all(column[row] is not None for column in rows.cells.values())]
    found = batched_laws(_taken(rows, whole), len(whole)) if whole else None
    if found is None:
        return waiting
    possible, laws = found
    answers.add_laws(np.array(whole), possible, laws)
    answers.problems.update(dict.fromkeys(np.array(whole)[~possible].tolist(), _IMPOSSIBLE))
    return sorted(set(waiting).difference(whole))


def _answer_apart(rows: Rows, waiting: list[int], options: Options, answers: RowAnswers, warn: Warn) -> None:
    """One run for each different row. If every row fails, the fault is the program's, and is raised."""
    alike, columns = defaultdict(list), [*rows.observed.values(), *rows.cells.values()]
    for row in waiting:
        alike[repr([column[row] for column in columns])].append(row)
    failures, warnings = list[PplError](), dict[str, int]()
    for done, own in enumerate(alike.values()):
        if options.progress:
            options.progress("answering the rows", done / len(alike))
        cells = {name: column[own[0]] for name, column in rows.cells.items()}
        workspace = Workspace({**rows.shared, **cells}, replace(options, progress=None), rows.functions)
        try:
            results = workspace.run(*_with_evidence(rows, own[0]))
        except PplError as error:
            failures.append(error)
            answers.problems.update(dict.fromkeys(own, error.message))
            continue
        answers.add_records(own, results)
        said = workspace.take_warnings()
        if not all(each.reliable for each in results):
            answers.problems.update(dict.fromkeys(own, "; ".join(said) or "this cannot be trusted"))
        else:
            warnings = dict.fromkeys(said, own[0]) | warnings
    if failures and len(failures) == len(alike) and answers.is_empty:
        raise failures[0]
    for message, row in list(warnings.items())[:_MOST_WARNINGS]:
        warn(f"first in row {row + 1}: {message}")


def _with_evidence(rows: Rows, row: int) -> list[tree.Program]:
    seen = {name: column[row] for name, column in rows.observed.items() if column[row] is not None}
    text = "\n".join(f"observe {quote_name(name)} == {literal(state)}" for name, state in seen.items())
    evidence = [parse(text, f"<row {row + 1}>")] if seen else []
    return [*rows.programs[: rows.networks], *evidence, *rows.programs[rows.networks :]]


def _warn_of(problems: Mapping[int, str], warn: Warn) -> None:
    rows = defaultdict(list)
    for row in sorted(problems):
        rows[problems[row]].append(row + 1)
    for problem, own in list(rows.items())[:_MOST_WARNINGS]:
        warn(f"row {own[0]}{f' and {len(own) - 1:,} more' if len(own) > 1 else ''}: {problem}")
    if len(rows) > _MOST_WARNINGS:
        warn(f"{len(problems):,} rows in all have a problem; the last column says which")
