"""A generated program's answers after saving and loading must agree with those before."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from differential.judging import ROUND_OFF, SIGMAS, Disagreement, number

import ppl


def compare_saved(program, tally, seconds=10, method="auto"):
    """The disagreements. `tally` counts the loaded answers that were compared, by method."""
    text = program.rewritten
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore", ppl.PplWarning)
        try:
            fit = ppl.infer(text, method=method, ess=200, max_time=seconds)
        except ppl.PplError:
            return []
        try:
            fit.save(Path(folder, "m.fit"))
            loaded = ppl.load_posterior(Path(folder, "m.fit")).results
        except ppl.PplError as error:
            return [Disagreement(f"refused: {error.message[:40]}", text, method, str(error))]
    found = []
    for before, after in zip(fit.results, loaded, strict=True):
        if before.reliable and after.reliable:
            tally[after.method] += 1
            if not _agree(before, after):
                found.append(Disagreement("differs once loaded", text, method, f"{before!r}\n{after!r}"))
    return found


def _agree(before, after):
    errors = [each.mcse or (0.5 / np.sqrt(each.ess) if each.ess else 0) for each in (before, after)]
    allowed = SIGMAS * np.hypot(*errors) + ROUND_OFF
    return np.isclose(number(after), number(before), rtol=ROUND_OFF, atol=allowed, equal_nan=True)
