"""What all the pictures share."""

from collections.abc import Iterable
from typing import Any

from ppl.render.spelling import clipped, printable

POSTERIOR, PRIOR, DATA = "#1f62b8", "#8c8c8c", "#222222"
INTERVAL: dict[str, Any] = {"color": POSTERIOR, "linewidth": 0, "label": "95% interval"}
MOST_BARS = 20
MOST_LABELLED = 150  # rows of a picture that can each have a label


def height_of_rows(rows: float) -> float:
    """The inches that a panel needs for this many labelled rows."""
    return 0.9 + 0.15 * rows


def tick_labels(labels: Iterable[str], limit: int = 24) -> list[str]:
    """If some would be clipped alike, they get twice the room, and lose their middles instead."""
    texts = list(labels)
    shown = [plain_text(each, limit) for each in texts]
    if len(set(shown)) == len(set(texts)):
        return shown
    ends = (each if len(each) <= 2 * limit else f"{each[: limit - 3]}...{each[-limit:]}" for each in texts)
    return [plain_text(each, 2 * limit) for each in ends]


def plain_text(text: str, limit: int = 24) -> str:
    """Matplotlib reads mathematics between dollar signs."""
    return clipped(printable(text), limit).replace("$", r"\$")
