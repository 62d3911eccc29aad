import importlib.util

import numpy as np
import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture(autouse=True)
def one_thread():
    from empirics.resnet.hardware import one_torch_thread

    with one_torch_thread():
        yield


@pytest.fixture(scope="session")
def images():
    """1,280 noise images of 8 × 8 pixels. Those of class +1 are redder."""
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 1280)
    x = rng.integers(0, 128, (len(y), 8, 8, 3), dtype=np.uint8)
    x[y > 0, :, :, 0] += 30
    return x, y
