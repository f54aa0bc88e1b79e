"""The stretch of a continuous distribution that is worth drawing, and its density there."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.render.layout import interval
from ppl.result import Result


def window(result: Result) -> tuple[float, float] | None:
    """The 95% interval and a margin, without any part of the margin that is outside the support."""
    ends, histogram = interval(result), result._details.histogram
    if histogram is None or not ends or not np.isfinite(ends).all() or ends[0] >= ends[1]:
        return None
    margin = 0.35 * (ends[1] - ends[0])
    # Edges that close in on the interval find the end of a support that lies just beyond it.
    steps = margin * np.geomspace(1, 1e-3, 40)
    edges = np.concatenate([ends[0] - steps, ends, ends[1] + steps[::-1]])
    mass = np.asarray(histogram(edges))
    return float(edges[:41][np.argmax(np.append(mass[:40], 1) > 0)]), float(
        edges[41:][::-1][np.argmax(np.append(mass[:40:-1], 1) > 0)]
    )


def density(result: Result, bins: int) -> tuple[Any, Any] | None:
    """Evenly spaced edges, and the mean density between them."""
    ends, histogram = window(result), result._details.histogram
    if ends is None or histogram is None:
        return None
    edges = np.linspace(*ends, bins + 1)
    heights = np.asarray(histogram(edges)) * bins / (ends[1] - ends[0])
    return (edges, heights) if np.isfinite(heights).all() and heights.max() > 0 else None
