"""A mutated file is answered or refused: it raises nothing but a PplError."""

import pytest
from fuzz.kinds import KINDS, mutant


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"programs", "syntax"}))
def test_mutants_are_answered_or_refused(kind):
    outcomes = set()
    for number in range(100):
        outcomes.add(mutant(kind, number).outcome())
        if len(outcomes) == 2 and number >= 3:
            break
    assert outcomes == {"answered", "refused"}
