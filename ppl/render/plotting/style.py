"""What all the pictures share."""

from typing import Any

from ppl.render.spelling import clipped, printable

POSTERIOR, PRIOR, DATA = "#1f62b8", "#8c8c8c", "#222222"
INTERVAL: dict[str, Any] = {"color": POSTERIOR, "linewidth": 0, "label": "95% interval"}
MOST_BARS = 20


def plain_text(text: str, limit: int = 24) -> str:
    """Matplotlib reads mathematics between dollar signs."""
    return clipped(printable(text), limit).replace("$", r"\$")
