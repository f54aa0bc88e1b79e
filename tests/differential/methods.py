"""The ways in which the product can be made to answer a program. Each gives a posterior."""

import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import ppl
from ppl.inference.sampling import sampler


def saved(text, **options):
    """The fit, after it was saved and loaded."""
    with tempfile.TemporaryDirectory() as folder:
        ppl.infer(text, **options).save(Path(folder, "model.fit"))
        return ppl.load_posterior(Path(folder, "model.fit"))


def by_hmc(text, **options):
    """A small model, sampled as if it were part of one that is too large for the cheaper samplers."""
    from_prior = sampler._from_prior

    def unless_smooth(job, terms, draws):
        return None if draws and all(each.smooth for each in draws) else from_prior(job, terms, draws)

    with mock.patch.multiple(sampler, _from_prior=unless_smooth, _FEWEST_EFFECTS=0):
        return ppl.infer(text, method="importance", **options)


METHODS = {
    "auto": ppl.infer,
    "exact": partial(ppl.infer, method="exact"),
    "fractions": partial(ppl.infer, fractions=True),
    "importance": partial(ppl.infer, method="importance"),
    "hmc": by_hmc,
    "saved": saved,
    "saved sample": partial(saved, method="importance"),
}
SAMPLERS = ("importance", "hmc", "saved sample")
