"""Python's limits, widened while a model is executed."""

import gc
import sys
from threading import Lock

_RECURSION_LIMIT = 120_000  # 60 frames for each of the 2,000 calls that a program may nest
_COLLECTIONS = 50_000, 20, 100  # a graph is many small objects that stay, which a collection visits in vain


class _RoomForGraphs:
    """While any thread is inside, Python recurses deeper and looks for garbage less often."""

    def __init__(self) -> None:
        self._lock, self._users, self._outer = Lock(), 0, (0, gc.get_threshold())

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._outer = sys.getrecursionlimit(), gc.get_threshold()
                sys.setrecursionlimit(max(self._outer[0], _RECURSION_LIMIT))
                gc.set_threshold(*_COLLECTIONS)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.setrecursionlimit(self._outer[0])
                gc.set_threshold(*self._outer[1])


ROOM_FOR_GRAPHS = _RoomForGraphs()
