import numpy as np
import pytest


@pytest.fixture(autouse=True)
def quiet_floating_point():
    """The families leave it to their callers to silence NumPy."""
    with np.errstate(all="ignore"):
        yield
