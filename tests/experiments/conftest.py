import os

import numpy as np
import pytest

from empirics import cifar


@pytest.fixture(autouse=True)
def no_download(monkeypatch, tmp_path):
    """No test can reach the real archive or the user's cache: by default, the address has no protocol."""
    monkeypatch.setattr(cifar, "URL", "nowhere/cifar-10-binary.tar.gz")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")


@pytest.fixture(scope="session")
def real_images():
    if not os.environ.get(cifar.VARIABLE):
        pytest.skip(f"needs CIFAR-10: set {cifar.VARIABLE}")
    return cifar.cifar10(source=os.environ[cifar.VARIABLE])


@pytest.fixture(scope="session")
def fake_images(tmp_path_factory):
    """A file of noise images, with class 1 a little brighter than class 0."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=8000)
    x = rng.integers(0, 248, (len(y), 32, 32, 3), dtype=np.uint8) + 7 * y.astype(np.uint8)[:, None, None, None]
    path = tmp_path_factory.mktemp("images") / "images.npz"
    np.savez(path, x=x, y=y)
    return path
