"""The operators and functions of the reference interpreter. Arrays are lists, and a gap is NaN."""

import functools
import itertools
import math
import operator
import statistics

import numpy as np
from differential import laws
from differential.laws import require
from scipy import special

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "^": operator.pow,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def each(function, *arguments, **keywords):
    """Apply a function element by element to any lists among its arguments, or key by key to any maps."""
    if maps := [value for value in arguments if isinstance(value, dict)]:
        require(all(one.keys() == maps[0].keys() for one in maps))
        return {
            key: each(function, *(v[key] if isinstance(v, dict) else v for v in arguments), **keywords)
            for key in maps[0]
        }
    lengths = {len(value) for value in (*arguments, *keywords.values()) if isinstance(value, list)}
    if not lengths:
        return function(*arguments, **keywords)
    require(len(lengths) == 1)

    def at(value, i):
        return value[i] if isinstance(value, list) else value

    return [
        each(function, *(at(value, i) for value in arguments), **{k: at(v, i) for k, v in keywords.items()})
        for i in range(*lengths)
    ]


def elements(value):
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for item in value for leaf in elements(item)] if isinstance(value, list) else [value]


def is_missing(value):
    return isinstance(value, float | np.ndarray) and bool(np.isnan(value).all())


def filled(values):
    require(len(values) > 0)
    return values


def extreme(of_numbers, of_particles):
    def reduce(*arguments):
        values = filled(elements(list(arguments)))
        if any(isinstance(value, np.ndarray) for value in values):
            return functools.reduce(of_particles, [value + 0 for value in values])
        return of_numbers(values) + 0

    return reduce


def divergence(p, q):
    return sum(special.rel_entr(mass, q.density(value)) for value, mass in p.pairs)


FUNCTIONS = {
    "abs": functools.partial(each, abs),
    "exp": functools.partial(each, np.exp),
    "log": functools.partial(each, np.log),
    "tanh": functools.partial(each, np.tanh),
    "sqrt": functools.partial(each, np.sqrt),
    "softplus": functools.partial(each, lambda x: np.logaddexp(0, x)),
    "diff": lambda x: [b - a for a, b in itertools.pairwise(x)],
    "logit": functools.partial(each, special.logit),
    "sigmoid": functools.partial(each, special.expit),
    "where": functools.partial(each, lambda condition, a, b: a if condition else b),
    "sum": lambda x: sum(elements(x)),
    "prod": lambda x: math.prod(elements(x)),
    "mean": lambda x: sum(elements(x)) / len(filled(elements(x))),
    "any": lambda x: any(elements(x)),
    "all": lambda x: all(elements(x)),
    "min": extreme(min, np.minimum),
    "max": extreme(max, np.maximum),
    "argmax": lambda x: x.index(max(x)),
    "argmin": lambda x: x.index(min(x)),
    "cumsum": lambda x: list(itertools.accumulate(x)),
    "concat": lambda *parts: elements(list(parts)),
    "reverse": lambda x: x[::-1],
    "sort": sorted,
    "median": lambda x: statistics.median(filled(x)),
    "unique": lambda x: sorted(set(x)),
    "is_missing": functools.partial(each, is_missing),
    "KL": divergence,
    "sf": lambda law, x: law.family.sf(x, *law.arguments),
    "ones": lambda n: [1] * n,
    "len": len,
    "last": lambda x: filled(x)[-1],
    "values": elements,
    "zeros": lambda n: [0] * n,
    "range": lambda *bounds: list(range(*bounds)),
    "zip": lambda *parts: list(zip(*parts)),
    "logpdf": functools.partial(each, lambda law, x: np.log(law.density(x))),
    **{name: functools.partial(each, law) for name, law in laws.ELEMENTWISE.items()},
    **laws.WHOLE,
}
