"""The default method, the sampler and the reference agree on generated programs and on their rewritings."""

from collections import Counter
from random import Random

import pytest
from differential.judging import LIMITS, compare
from differential.kinds import generate
from differential.paths import TooManyPathsError
from hypothesis import HealthCheck, Phase, given, reject, seed, settings, strategies


def assert_agreement(program, tally, **options):
    """The long run only counts a refusal at a documented limit, but these programs must meet none."""
    disagreements = compare(program, tally, **options)
    assert not disagreements, "\n".join(disagreements[0])
    assert tally.keys().isdisjoint(LIMITS.values()), program.rewritten


@pytest.mark.parametrize(
    ("kind", "count", "method"),
    [
        ("discrete", 20, "enumeration"),
        ("conjugate", 18, "conjugate"),
        ("almost conjugate", 6, "importance"),
        ("mixed", 6, "importance"),
    ],
)
def test_methods_and_spellings_agree(kind, count, method):
    tally = Counter()

    @seed(0)
    @settings(
        max_examples=count,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategies.randoms(use_true_random=False).map(lambda random: generate(random, kind)))
    def agree(program):
        try:
            assert_agreement(program, tally)
        except TooManyPathsError:
            reject()

    agree()
    assert tally[method] >= count
    assert tally["flagged"] < tally.total() / 4


# Programs that are quick to compare. They avoid a needless refusal: a huge integer modulo a random one.
SEEDS = {
    "pools": [1, 2, 4, 5],
    "maps": [1, 2, 3, 4],
    "tails": [1, 4, 5],
    "integers": [1, 2, 3, 4],
    "masses": [1, 2, 3, 4],
    "gaps": [1, 2, 3, 4],
    "terms": [1, 2, 3, 4],
    "for": [2, 8],
    "recursion": [2, 6, 7, 9],
    "infer": [2, 3, 4, 5],
    "arrays": [2, 4, 6, 9],
    "while": [6, 8],
    "families": [1, 2, 3],
    "matrices": [2, 3, 4],
    "functions": [2, 3, 5],
    "tables": [1, 2],
    "policy": [3, 4],
    "censoring": [1, 2],
    "orders": [2],
    "moments": [3],
    "sums": [3, 4],
}


@pytest.mark.parametrize(("kind", "number"), [(kind, n) for kind, numbers in SEEDS.items() for n in numbers])
def test_loops_pools_and_edges_agree(kind, number):
    tally = Counter()
    assert_agreement(generate(Random(number), kind), tally)
    exact = tally["enumeration"] + tally["conjugate"] + tally["quadrature"]
    assert exact > 0 or (kind in ("families", "matrices") and tally["importance"] > 0)


@pytest.mark.parametrize(
    ("kind", "number", "rival", "counted"),
    [
        ("conjugate", 0, "saved", "of which loaded"),
        ("almost conjugate", 0, "saved", "of which loaded"),
        ("almost conjugate", 1, "saved sample", "of which loaded"),
        ("gaps", 0, "saved sample", "of which loaded"),
        ("terms", 0, "saved", "of which loaded"),
        ("while", 104, "saved", "of which loaded"),
        ("hierarchies", 101, "hmc", "of which HMC"),
        ("hierarchies", 108, "hmc", "of which HMC"),
        ("integrals", 1, "plain", "quadrature"),
        ("integrals", 3, "plain", "quadrature"),
        ("towers", 110, "plain", "quadrature"),
        ("given", 103, "fractions", "enumeration"),
        ("given", 104, "plain", "enumeration"),
    ],
)
def test_a_rival_agrees(kind, number, rival, counted):
    tally = Counter()
    assert_agreement(generate(Random(number), kind), tally, rivals=[rival])
    assert tally[counted] > 0
