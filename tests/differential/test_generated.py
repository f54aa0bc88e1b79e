"""The default method, the sampler and the reference agree on generated programs and on their rewritings."""

from collections import Counter

import pytest
from differential.judging import compare
from differential.kinds import generate
from differential.paths import TooManyPathsError
from hypothesis import HealthCheck, Phase, given, reject, seed, settings, strategies


@pytest.mark.parametrize(
    ("kind", "count", "method"),
    [
        ("discrete", 30, "enumeration"),
        ("conjugate", 25, "conjugate"),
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
            disagreements = compare(program, tally)
        except TooManyPathsError:
            reject()
        assert not disagreements, "\n".join(disagreements[0])

    agree()
    assert tally[method] >= count
    assert tally["flagged"] < tally.total() / 4
