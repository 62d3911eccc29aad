import hashlib
import http.server
import io
import pickle
import tarfile
import threading

import numpy as np
import pytest

from backdoor_theory import InputError
from backdoor_theory.model.geometry import CIFAR10
from empirics import cifar
from empirics.summarise_cifar10 import summary

IMAGES = np.random.default_rng(0).integers(0, 256, (60, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(60) % 10


def archive(names=cifar.BATCHES, mode="w:gz"):
    """The official layout, written out plane by plane. As in the real file, the batches are out of order."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as tar:
        for i, name in reversed(list(enumerate(names))):
            batch = b"".join(
                bytes([LABELS[j]]) + b"".join(IMAGES[j, :, :, channel].tobytes() for channel in range(3))
                for j in range(10 * i, 10 * i + 10)
            )
            info = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            info.size = len(batch)
            tar.addfile(info, io.BytesIO(batch))
    return content.getvalue()


ARCHIVE = archive()


def assert_frogs_and_cats(images, y):
    keep = np.isin(LABELS, (6, 3))
    assert np.array_equal(images, IMAGES[keep])
    assert np.array_equal(y, np.where(LABELS[keep] == 3, 1, -1))


@pytest.fixture
def server(monkeypatch):
    """A local stand-in for the official address. It serves `body`, but drops each connection after `limit` bytes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        body, limit, status, ranges, sent, requests, timeout = ARCHIVE, None, None, True, 0, 0, 0.2

        def do_GET(self):
            Handler.requests += 1
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if self.ranges else 0
            self.send_response(self.status or (416 if start >= len(self.body) else 206 if self.ranges else 200))
            self.send_header("Content-Length", str(len(self.body[start:])))
            self.end_headers()
            Handler.sent += len(self.body[start:][: self.limit])
            self.wfile.write(self.body[start:][: self.limit])

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as local:
        threading.Thread(target=local.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(cifar, "URL", f"http://127.0.0.1:{local.server_port}/cifar-10-binary.tar.gz")
        monkeypatch.setattr(cifar, "SHA256", hashlib.sha256(ARCHIVE).hexdigest())
        monkeypatch.setattr(cifar, "PAUSE_SECONDS", 0)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv(cifar.VARIABLE, raising=False)
        yield Handler
        local.shutdown()


def test_downloads_once(server):
    assert_frogs_and_cats(*cifar.cifar10(("frog", 3)))
    assert_frogs_and_cats(*cifar.cifar10(("6", "Cat")))
    assert server.requests == 1


@pytest.mark.parametrize(
    "fault",
    [{"body": ARCHIVE[:5000]}, {"body": ARCHIVE[::-1]}, {"status": 404}, {"status": 503}, {"limit": 0}],
    ids=["truncated", "wrong", "absent", "busy", "silent"],
)
def test_a_bad_download_is_refused_and_not_cached(server, tmp_path, fault):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in fault.items():
            patch.setattr(server, name, value)
        with pytest.raises(InputError, match=r"(?s)cannot download.*--cifar10"):
            cifar.cifar10()
    assert server.requests == (cifar.RETRIES + 1 if fault in ({"status": 503}, {"limit": 0}) else 1)
    assert not any(path.stat().st_size for path in (tmp_path / "cache").iterdir())
    assert_frogs_and_cats(*cifar.cifar10((6, 3)))


def test_a_download_continues_after_each_lost_connection_and_shows_progress(server, monkeypatch, capsys):
    monkeypatch.setattr("empirics.progress.LOG_SECONDS", 0)
    monkeypatch.setattr(cifar, "MB", 1000)
    server.limit = 2**14
    assert_frogs_and_cats(*cifar.cifar10((6, 3)))
    assert (server.sent, server.requests) == (len(ARCHIVE), -(-len(ARCHIVE) // server.limit))
    assert f"MB 32/{len(ARCHIVE) // 1000}, " in capsys.readouterr().err


@pytest.mark.parametrize(("ranges", "kept"), [(True, 5000), (True, len(ARCHIVE)), (False, 5000)])
def test_a_download_continues_from_an_earlier_command(server, tmp_path, ranges, kept):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "cifar-10-binary.tar.gz.part").write_bytes(ARCHIVE[:kept])
    server.ranges = ranges
    assert_frogs_and_cats(*cifar.cifar10((6, 3)))
    assert server.sent == len(ARCHIVE) - kept * ranges


def test_a_tls_failure_is_reported_and_not_bypassed(server, monkeypatch):
    monkeypatch.setattr(cifar, "URL", cifar.URL.replace("http:", "https:"))
    with pytest.raises(InputError, match="SSL"):
        cifar.cifar10()
    assert server.requests == 0


def test_a_damaged_cache_is_fetched_again(server, tmp_path):
    cifar.cifar10()
    (tmp_path / "cache" / "cifar-10-binary.tar.gz").write_bytes(ARCHIVE[:5000])
    assert_frogs_and_cats(*cifar.cifar10((6, 3)))


def test_local_files(tmp_path, monkeypatch):
    (tmp_path / "unzipped.tar").write_bytes(archive(mode="w"))
    np.savez(tmp_path / "column.npz", x=IMAGES, y=LABELS[:, None])
    monkeypatch.setenv(cifar.VARIABLE, str(tmp_path / "column.npz"))
    assert_frogs_and_cats(*cifar.cifar10((6, 3)))
    assert_frogs_and_cats(*cifar.cifar10((6, 3), tmp_path / "unzipped.tar"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ARCHIVE[:-2000], "ended before"),
        (ARCHIVE[:9000] + bytes([ARCHIVE[9000] ^ 1]) + ARCHIVE[9001:], "CRC"),
        (archive(["data_batch_1"]), "binary version"),
        (pickle.dumps({"x": 1}), "neither"),
        (b"", "neither"),
    ],
    ids=["truncated", "one bit wrong", "python version", "pickle", "empty"],
)
def test_bad_archives(tmp_path, content, cause):
    (tmp_path / "bad.tar.gz").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        cifar.cifar10(source=tmp_path / "bad.tar.gz")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": {"a": 1}, "y": LABELS}, "allow_pickle"),
        ({"images": IMAGES}, "called 'y'"),
        ({"x": IMAGES / 255, "y": LABELS}, "uint8"),
        ({"x": IMAGES.transpose(0, 3, 1, 2), "y": LABELS}, "shape"),
        ({"x": IMAGES, "y": LABELS * 0}, "no images of class 1"),
    ],
)
def test_bad_arrays(tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        cifar.cifar10(source=tmp_path / "bad.npz")


@pytest.mark.parametrize("classes", [(0, 0), (0, 10), ("cat", "lion"), (1, 2, 3)])
def test_bad_classes(classes):
    with pytest.raises(InputError, match="two different"):
        cifar.cifar10(classes)


def test_the_embedded_summary_is_that_of_the_images(real_images):
    """Eigenvectors have no fixed sign, so the coordinates are compared through the resolvent."""

    def invariants(arrays):
        vectors = np.array([arrays["mean"], arrays["trigger"]])
        return [vectors / (arrays["eigenvalues"] + shift) @ vectors.T for shift in (1e-3, 1)]

    fresh = summary(*real_images)
    with np.load(CIFAR10) as embedded:
        assert embedded["sample"].tolist() == fresh["sample"].tolist() == [6000, 6000]
        assert np.array_equal(embedded["multiplicities"], fresh["multiplicities"])
        np.testing.assert_allclose(embedded["eigenvalues"], fresh["eigenvalues"], rtol=1e-7)
        np.testing.assert_allclose(invariants(embedded), invariants(fresh), rtol=1e-7)
