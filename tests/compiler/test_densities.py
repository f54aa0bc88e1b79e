"""Every family's compiled log density against its own, inside and outside its support and domains."""

import numpy as np
import pytest
from compiler.comparison import EVERY_WIDTH, assert_matches_tape

from ppl.compiler.densities import FORMULAS
from ppl.compiler.truncation import TAILS
from ppl.distributions.registry import FAMILIES, VARIANTS, Mixture, Truncated
from ppl.graph import build
from ppl.graph.node import constant
from ppl.graph.stochastic import log_density

ALL = {name: family for name, family in (FAMILIES | VARIANTS).items() if name in FORMULAS}
ALL["Mixture"] = Mixture((FAMILIES["Normal"], FAMILIES["Gamma"]))
FACTORS = [1, 0.9, 1.1, 1e-3, 30, 1e-9, 1e4, -1]


def examples(family):
    return [np.asarray(parameter.example, float) for parameter in family.parameters]


def scaled_density(family, values):
    """Each coordinate multiplies one argument. Counts stay constant, and shares still sum to one."""

    def function(x):
        nodes = []
        for place, (example, parameter) in enumerate(zip(examples(family), family.parameters)):
            factor = build.take(x, place + 1)
            if parameter.rank and parameter.name in ("p", "weights"):
                node = constant(example) ** build.minimum(build.absolute(factor), 40)
                nodes.append(node / build.total(node))
            else:
                fixed = parameter.domain.whole or not np.isfinite(example).all()
                nodes.append(constant(example) if fixed else constant(example) * factor)
        value = constant(values)
        return log_density(family, value if family.discrete else value * build.take(x, 0), nodes)

    return function


def grid(family):
    count = 1 + len(family.parameters)
    return np.vstack([np.where(np.arange(count) == k, f, 1.0) for k in range(count) for f in FACTORS])


@pytest.mark.parametrize("name", ALL)
def test_families_over_many_scales(name):
    family = ALL[name]
    values = family.sample(np.random.default_rng(0), (5,), *examples(family)) if family.proper else [0.4, 2.0]
    program = assert_matches_tape(scaled_density(family, values), grid(family), EVERY_WIDTH, 1e-9, 1e-9, 2e-5)
    assert not program.has_foreign_calls


@pytest.mark.parametrize(
    ("name", "value"), [("Binomial", 1000), ("Poisson", -1), ("Geometric", 0), ("Bernoulli", 2)]
)
def test_a_count_outside_the_support_is_impossible(name, value):
    def function(x):
        return build.where(build.less(build.take(x, 0), 0), 0.0, scaled_density(ALL[name], value)(x))

    assert_matches_tape(function, grid(ALL[name]))


def test_a_truncated_family_and_missing_data():
    family, values = Truncated(FAMILIES["StudentT"]), constant([0.5, np.nan, 3.0])

    def function(x):
        parameters = list(map(constant, (4.0, 1.0, 2.0, 0.0, 10.0)))
        return log_density(family, values * x, parameters, constant([True, False, True]))

    assert not assert_matches_tape(function, np.array([[1.0], [-1.0], [3.0], [4.0]])).has_foreign_calls


@pytest.mark.parametrize("name", TAILS)
@pytest.mark.parametrize("ends", [(None, None), (None, np.inf), (-np.inf, None), ([-np.inf, 0.5], None)])
def test_a_truncated_family_with_random_parameters(name, ends):
    def function(x):
        parameters = [build.take(x, place) for place in range(4)]
        parameters[2:] = [own if end is None else constant(end) for own, end in zip(parameters[2:], ends)]
        return log_density(Truncated(FAMILIES[name]), constant(1.0), parameters)

    locations, scales, lowers, uppers = [-40, -3, 0, 0.5, 2, 40], [-1, 0.3, 1, 50], [-2, 0.5, 1.5], [1.2, 9]
    points = np.stack(np.meshgrid(locations, scales, lowers, uppers), axis=-1).reshape(-1, 4)
    loose = 1e-5 if name == "LogNormal" else None  # far out, its gradient on the tape has few digits
    assert not assert_matches_tape(function, points, floor=1e-10, gradient_tolerance=loose).has_foreign_calls


def test_a_huge_dispersion_keeps_its_digits():
    def function(x):
        return log_density(FAMILIES["NegativeBinomial"], constant([0, 3, 12]), [x, x / (x + 4)])

    assert_matches_tape(
        function, 10.0 ** np.arange(-3, 9, 2)[:, None], tolerance=1e-7, gradient_tolerance=1e-4
    )
