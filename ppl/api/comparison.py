"""Models of the same data, ranked by leave-one-out cross-validation."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import PplError
from ppl.graph.operation import Array
from ppl.inference.estimators.weights import standard_error
from ppl.queries.context import QueryContext
from ppl.queries.leave_one_out import LeaveOneOut, leave_one_out
from ppl.record import Record
from ppl.render.extras import require
from ppl.render.layout import Grid, Row
from ppl.render.spelling import number, printable
from ppl.render.text import grids_to_text
from ppl.runtime.drawing import read_posterior
from ppl.runtime.workspace import Workspace
from ppl.syntax.parser import parse_query


@dataclass(frozen=True)
class Score:
    """`se` and `difference_se` come from the spread between rows, and the `mcse`s from sampling."""

    model: str
    loo: float
    se: float
    difference: float  # from the best model, so never positive
    difference_se: float
    mcse: float
    khat: float | None
    reliable: bool
    log_evidence: float | None  # None under an improper prior, or if it cannot be trusted
    log_evidence_mcse: float | None


class Comparison(dict[str, Score]):
    """Each model's score, best first. It shows as a table."""

    def records(self) -> list[dict[str, Any]]:
        return [asdict(each) for each in self.values()]

    def to_pandas(self) -> Any:
        return require("pandas", "pandas").DataFrame(self.records()).set_index("model")

    def grid(self) -> Grid:
        return Grid(("LOO", "se", "difference", "its se", "log evidence"), list(map(_row, self.values())))

    def __repr__(self) -> str:
        return grids_to_text([self.grid()])

    def _repr_html_(self) -> str:
        from ppl.render.html import grids_to_html

        return grids_to_html([self.grid()])


def _row(score: Score) -> Row:
    evidence = "" if score.log_evidence is None else f"{score.log_evidence:.2f}"
    cells = (f"{each:.2f}" for each in (score.loo, score.se, score.difference, score.difference_se))
    status = f"± {number(score.mcse, score.mcse)}" if score.mcse else "exact"
    return Row(printable(score.model), (*cells, evidence), status, score.reliable)


def _spread(pointwise: Array) -> float:
    """The standard error of a sum over rows."""
    return math.sqrt(len(pointwise) * pointwise.var(ddof=1)) if len(pointwise) > 1 else math.nan


def _log_evidence(workspace: Workspace) -> Record | None:
    with suppress(PplError):
        (result,) = workspace.ask(parse_query("LogEvidence()"))
        return result if result.reliable else None
    return None


def _aligned(found: Mapping[str, LeaveOneOut]) -> dict[str, Array]:
    """Each model's scores, with the rows in the first model's order."""
    (first, reference), aligned = next(iter(found.items())), {}
    for name, each in found.items():
        if sorted(each.data.values(), key=repr) != sorted(reference.data.values(), key=repr):
            raise PplError(
                f"`{first}` and `{name}` do not observe the same values in the same order, "
                "so their scores cannot be compared",
                hint="observe the same rows on the same scale: LogNormal for y, and not Normal for log(y)",
            )
        order = sorted(each.data, key=lambda own: repr(each.data[own]))
        aligned[name] = np.concatenate([each.rows[:, each.names == own] for own in order], axis=1)
    return aligned


class _Validation(NamedTuple):
    scores: LeaveOneOut
    khat: float | None
    reliable: bool


def _validated(query: QueryContext) -> _Validation:
    return _Validation(leave_one_out(query), query.report.khat, not query.report.problems)


def compared(workspaces: Mapping[str, Workspace]) -> Comparison:
    found = {name: read_posterior(each, _validated, f"LOO of {name}") for name, each in workspaces.items()}
    rows = _aligned({name: each.scores for name, each in found.items()})
    ranked = sorted(rows, key=lambda name: -np.nan_to_num(rows[name][0].sum(), nan=-np.inf))
    comparison = Comparison()
    for name in ranked:
        own, evidence = rows[name], _log_evidence(workspaces[name])
        gaps = own[0] - rows[ranked[0]][0]
        comparison[name] = Score(
            model=name,
            loo=float(own[0].sum()),
            se=_spread(own[0]),
            difference=float(gaps.sum()),
            difference_se=_spread(gaps),
            mcse=float(standard_error(own.sum(axis=1))) if len(own) > 1 else 0.0,
            khat=found[name].khat,
            reliable=found[name].reliable,
            log_evidence=evidence.value if evidence else None,
            log_evidence_mcse=(evidence.mcse or 0.0) if evidence else None,
        )
    return comparison
