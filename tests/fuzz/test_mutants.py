"""A mutated program is answered or refused: it raises nothing but a PplError."""

from collections import Counter
from random import Random

import pytest
from fuzz.mutating import mutant
from fuzz.running import COSTLY, ORIGINALS, STYLES, outcome


@pytest.mark.parametrize("number", range(len(ORIGINALS)))
def test_mutants_are_answered_or_refused(number):
    random, text = Random(number), ORIGINALS[number]
    assert outcome(text) == "answered"
    outcomes = Counter(outcome(mutant(text, random), **random.choice(STYLES)) for _ in range(25))
    assert outcomes.keys() == {"answered", "refused"}


def test_the_costly_originals_are_answered():
    assert {outcome(text) for text in COSTLY} == {"answered"}
