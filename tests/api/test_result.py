import pickle
from pathlib import Path

import ppl

PROGRAM = "x ~ Beta(2, 2); observe [1,0,1] ~ Bernoulli(x); query x; query P(x > 0.5)"


def test_results_pickled_by_release_0_1_still_open():
    """The file is PROGRAM's `results`, as that release pickled them with protocol 0."""
    results = pickle.loads(Path(__file__).with_name("released_results.txt").read_text().encode())
    assert all(type(result) is ppl.Result for result in results)
    assert (results[0].closed_form, float(results[1])) == ("Beta(4, 3)", 21 / 32)
    assert repr(results) == repr(ppl.infer(PROGRAM).results)
