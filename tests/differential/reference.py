"""Answers to a program's queries, as weighted sums over all of its paths."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from differential.laws import require
from differential.paths import DENSITIES, Rules, Run, TooManyPathsError, follow, given_of

from ppl.syntax import tree
from ppl.syntax.parser import parse

OPERATORS = ("P", "E", "Var", "Cov", "Quantile", "Entropy", "LogEvidence")
MOST_PATHS, MOST_SAMPLED_PATHS, MOST_MERGED_PATHS = 400, 100, 4000


@dataclass
class Answer:
    """The joint distribution of a query's arguments: a row for each path, and a column for each particle."""

    operator: str
    weights: np.ndarray
    arguments: list
    unit: float = 1

    @property
    def sampled(self):
        return self.weights.shape[1] > 1

    @property
    def ess(self):
        totals = self.weights.sum(axis=0)
        return totals.sum() ** 2 / (totals**2).sum() if self.sampled else np.inf

    def average(self, values):
        """A mean and its standard error. Particles are independent, and the paths of one particle are not."""
        shares = self.weights / self.weights.sum()
        mean = (shares * values).sum()
        return mean, np.linalg.norm((shares * (values - mean)).sum(axis=0))

    def estimate(self):
        if self.operator == "LogEvidence":
            totals = self.weights.sum(axis=0)
            return np.log(totals.mean()), totals.std() / totals.mean() / np.sqrt(len(totals))
        if self.operator in ("P", "E"):
            return self.average(np.prod(self.arguments, axis=0))
        if self.operator == "Entropy":
            joint = np.reshape(self.arguments, (len(self.arguments), -1))
            outcome = np.unique(joint, axis=1, return_inverse=True)[1].ravel()
            mass = np.bincount(outcome, self.weights.ravel()) / self.weights.sum()
            return self.average(-np.log(np.maximum(mass[outcome], 1e-300)).reshape(self.weights.shape))
        centred = [values - self.average(values)[0] for values in self.arguments]
        return self.average({"Var": centred[0] ** 2, "Cov": centred[0] * centred[-1]}[self.operator])


def answers(text, particles=10_000, seed=0, rules=Rules()):  # noqa: B008
    """An Answer for each query. Evidence or a condition that no path satisfies is an InvalidError."""
    shared = Run(np.random.default_rng(seed), particles, rules)
    most = MOST_MERGED_PATHS if rules.merges else MOST_PATHS

    def extend(worlds, action):
        found = []
        for world in worlds:
            for result, path in follow(action, *world, shared):
                found.append((result, path))
                if len(found) > (MOST_SAMPLED_PATHS if np.ndim(path.weight) else most):
                    raise TooManyPathsError
        require(len(found) > 0)
        return found

    def tabulate(call):
        """A conditional expectation for each value that is given. Only for discrete programs."""
        given, groups = given_of(call), defaultdict(list)
        for (key, value), path in extend(worlds, lambda p: (p.outcome(given), p.value(*call.arguments))):
            groups[key].append((path.weight, value))
        shared.tables[call.span] = {
            key: Answer(call.function, weights, [values]).estimate()[0]
            for key, pairs in groups.items()
            for weights, values in [np.array(pairs, float).T[..., None]]
        }

    def answer(query):
        call = query.value
        for inner in filter(given_of, query.descendants()):
            tabulate(inner)
        if getattr(call, "function", None) not in OPERATORS:
            call = tree.Call(query.span, "E", (query.value,), query.conditions, ())

        def evaluate(path):
            for condition in call.conditions:
                path.weigh(path.holds(condition))
            return [path.value(argument) for argument in call.arguments]

        ended = extend(worlds, evaluate)
        fewest = min(path.names.get(DENSITIES, 0) for _, path in ended)
        rows = [(path.weight, *values) for values, path in ended if path.names.get(DENSITIES, 0) == fewest]
        width = max(np.size(cell) for row in rows for cell in row)
        table = np.empty((len(rows[0]), len(rows), width))
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                table[j, i] = cell
        return Answer(call.function, table[0], list(np.where(table[0] > 0, table[1:], 0)), rules.unit)

    worlds, found = [({}, 1.0)], []
    with np.errstate(all="ignore"):
        for statement in parse(text).statements:
            if isinstance(statement, tree.Query):
                found.append(answer(statement))
            else:
                ended = extend(worlds, lambda path, statement=statement: path.run(statement))
                worlds = [(path.names, path.weight) for _, path in ended]
    return found
