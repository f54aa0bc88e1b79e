from collections import Counter
from random import Random

import pytest
from differential.kinds import generate
from differential.saving import compare_saved


@pytest.mark.parametrize(
    ("kind", "number", "method"),
    [
        ("conjugate", 0, "auto"),
        ("conjugate", 1, "auto"),
        ("almost conjugate", 0, "auto"),
        ("almost conjugate", 1, "importance"),
        ("for", 0, "importance"),
        ("gaps", 0, "importance"),
        ("terms", 0, "auto"),
        ("while", 0, "auto"),
    ],
)
def test_a_loaded_fit_agrees_with_the_one_that_was_saved(kind, number, method):
    tally = Counter()
    disagreements = compare_saved(generate(Random(number), kind), tally, method=method)
    assert not disagreements, "\n".join(disagreements[0])
    assert tally.total() > 0
