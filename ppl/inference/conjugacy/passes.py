"""The rewrites, in the order that lets each prepare the next."""

from contextlib import suppress

from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import CONTINUOUS
from ppl.graph.stochastic import family_of
from ppl.inference.conjugacy.conditioning.truncation import censor, truncate
from ppl.inference.conjugacy.gaussian.networks import update_gaussians
from ppl.inference.conjugacy.gaussian.sufficient import to_statistics
from ppl.inference.conjugacy.predicting import discrete_first
from ppl.inference.conjugacy.rewriting import Rewriting
from ppl.inference.conjugacy.updating import update_priors
from ppl.inference.conjugacy.wishart import update_wisharts
from ppl.inference.wording import titles


def integrate(state: Rewriting) -> Rewriting:
    """Move into the priors all of the evidence that has a closed form."""
    gaussian = (update_wisharts, to_statistics, update_gaussians)
    for step in (*gaussian, update_priors, _predict, update_priors, _bounded, truncate, censor):
        if not any(each.sources & CONTINUOUS for each in state.terms):
            break
        state = step(state)
    return state


def _bounded(state: Rewriting) -> Rewriting:
    if not state.observations():
        return state
    from ppl.inference.conjugacy.bounded import update_bounded_priors, update_upper_ends

    return update_upper_ends(update_bounded_priors(state))


def _predict(state: Rewriting) -> Rewriting:
    if not state.uncoupled:
        with suppress(DeclinedError):
            replacements = discrete_first(state.terms, set(state.replaceable()).__contains__)
            children = [each for each in replacements if family_of(each).discrete]
            how = "drawn from the predictive distribution, with its parameter integrated out"
            return state.then(replacements, state.terms, [f"{titles(children)}: {how}"] if children else [])
    return state
