"""The streams of random numbers that one seed gives.

Draws that meet in one answer are independent only if their streams differ, so each use has its own.
The samplers spawn theirs from the seed instead, which gives none of these.
"""

from enum import IntEnum, unique

import numpy as np


@unique
class Stream(IntEnum):
    """The numbers mean nothing, but seeded answers change with them."""

    ANSWER = 2**20
    POSSIBILITY = 2**20 + 1
    SCREENING = 2**20 + 2
    WHITENING = 2**20 + 3
    RARE_EVENT = 2**20 + 4
    OUTSIDE_SUPPORT = 2**20 + 5
    GUARDS = 2**20 + 6
    SUMMED_ROWS = 2**20 + 7
    LOST_DIGITS = 2**20 + 8
    WITNESSES = 2**20 + 9
    WINDOWS = 2**20 + 10
    SATURATION = 2**20 + 11
    VALIDATION = 2**21
    REWEIGHTING = 2**22
    THINNING = 2**23
    DRAWN_BACK = 2**24


def generator_of(seed: int, stream: Stream, *keys: int) -> np.random.Generator:
    """Keys divide a stream further."""
    return np.random.default_rng([seed, stream.value, *keys])
