import hashlib
import http.server
import os
import pickle
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from parameterized import parameterized

import problems
from problems import ProblemError
from problems.data import arrays
from problems.data.cifar import CIFAR10
from problems.data.mnist import FASHION_MNIST, MNIST
from problems.data.sources import load
from tests.checkpoint.test_files import MakesAFolder
from tests.helpers import real_data
from tests.problems.datasets import (
    DIGITS,
    LABELS,
    PLANES,
    cifar_files,
    write_archive,
    write_files,
    write_idx,
    write_npz,
)


@parameterized.expand(
    [
        (lambda: write_idx("my data"),),
        (lambda: write_idx("my data/mnist", ".gz", zipped=True),),
        (lambda: write_idx("my data/mnist", ".gz"),),
        (lambda: write_npz("my data"),),
    ]
)
def test_mnist_as_people_keep_it(write):
    write()
    for split in load(MNIST, "my data").values():
        assert (split.inputs == DIGITS).all()
        assert (split.targets == LABELS).all()


@parameterized.expand([(kind, packed) for kind in ("binary", "python") for packed in (False, True)])
def test_cifar_as_people_keep_it(kind, packed):
    if packed:
        write_archive(f"data/cifar10/cifar-10-{kind}.tar.gz", cifar_files(kind) | {"../../escaped": b"x"})
    else:
        write_files("data", cifar_files(kind))
    splits = load(CIFAR10, "data")
    assert [len(split.inputs) for split in splits.values()] == [100, 20]
    assert splits["test"].inputs[3, 1, 2].tolist() == PLANES[3, 34::1024].tolist()
    assert not list(Path().rglob("escaped"))


@parameterized.expand(
    [
        (MNIST, lambda: write_idx("data"), "train-images-idx3-ubyte"),
        (MNIST, lambda: write_idx("data", ".gz", zipped=True), "t10k-labels-idx1-ubyte.gz"),
        (MNIST, lambda: write_npz("data"), "mnist.npz"),
        (CIFAR10, lambda: write_files("data", cifar_files("binary")), "data_batch_2.bin"),
        (CIFAR10, lambda: write_files("data", cifar_files("python")), "test_batch"),
        (
            CIFAR10,
            lambda: write_archive("data/cifar-10-binary.tar.gz", cifar_files("binary")),
            "cifar-10-binary.tar.gz",
        ),
    ]
)
def test_damaged_files_are_named(source, write, name):
    write()
    (path,) = Path("data").rglob(name)
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 2 + 7], b"<html>Not found</html>", b""):
        path.write_bytes(content)
        with pytest.raises(ProblemError, match=name):
            load(source, "data")


@parameterized.expand(
    [
        (MNIST, lambda: None, "does not exist"),
        (MNIST, lambda: Path("data").mkdir(), "has no mnist data; put mnist.npz, or train-images"),
        (MNIST, lambda: write_idx("data", labels=LABELS[:5]), "20 images but 5 labels"),
        (MNIST, lambda: write_idx("data", labels=LABELS + 5), "0 to 9"),
        (
            FASHION_MNIST,
            lambda: write_idx("data", labels=np.uint8([5, 0, 4, 1, 9, 2, 1, 3, 1, 4] * 2)),
            "has no fashion",
        ),
        (CIFAR10, lambda: write_files("data", {"data_batch_1": pickle.dumps(MakesAFolder())}), "names posix.mkdir"),
        (CIFAR10, lambda: write_files("data", dict(list(cifar_files("binary").items())[1:])), "lacks data_batch_1"),
    ]
)
def test_missing_and_mismatched_data(source, write, message):
    write()
    with pytest.raises(ProblemError, match=message):
        load(source, "data")
    assert not Path("ran").exists()


@contextmanager
def serving_mnist():
    write_npz("site")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *details):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        checksum = hashlib.sha256(Path("site/mnist.npz").read_bytes()).hexdigest()
        yield (
            MNIST._replace(address=f"http://127.0.0.1:{server.server_port}/site/", checksums={"mnist.npz": checksum}),
            requests,
        )
        server.shutdown()


def test_it_downloads_once_and_checks_what_came(monkeypatch):
    monkeypatch.delenv("L2L_DATA_DIR")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving_mnist() as (source, requests):
        with pytest.raises(ProblemError, match="checksum is wrong"):
            load(source._replace(checksums=MNIST.checksums))
        assert not list(Path("cache").rglob("*.npz"))
        for _ in range(2):
            assert (load(source)["test"].inputs == DIGITS).all()
    assert len(requests) == 2
    Path("cache/l2l/mnist/mnist.npz").unlink()
    with pytest.raises(ProblemError, match=f"put mnist.npz, .* in {os.environ['XDG_CACHE_HOME']}/l2l/mnist"):
        load(source)


@parameterized.expand([(MNIST, [60_000, 10_000], 33.3), (CIFAR10, None, 121)])
def test_real_data(source, sizes, brightness):
    splits = load(source, real_data(source.name))
    assert sizes in (None, [len(split.targets) for split in splits.values()])
    assert splits["train"].inputs.mean() == pytest.approx(brightness, rel=0.02)


def test_own_data_gets_classes_and_a_held_out_share():
    splits = arrays.own((np.arange(10).reshape(10, 1), ["cat", "dog"] * 5), 0.2, has_classes=True)
    assert [len(split.inputs) for split in splits.values()] == [8, 2]
    assert sorted(np.concatenate([split.inputs[:, 0] for split in splits.values()])) == list(range(10))
    assert all((split.inputs[:, 0] % 2 == split.targets).all() for split in splits.values())


@parameterized.expand(
    [
        ({"x": np.ones((3, 2)), "y": np.ones(2)}, "3 inputs but 2 targets"),
        ({"x": np.full((3, 2), np.nan), "y": np.ones(3)}, "finite"),
        ({"x": np.ones((2, 2)), "y": np.array([0.5, 1])}, "use regression"),
        ({"images": np.ones(3)}, "should hold x and y.*it has images"),
        ({"x": np.array([MakesAFolder()]), "y": np.ones(1)}, "array of Python objects"),
    ]
)
def test_bad_own_data(content, message):
    np.savez("data.npz", **content)
    with pytest.raises(ProblemError, match=message):
        problems.classification("data.npz")
    assert not Path("ran").exists()


@parameterized.expand([("data.txt", "not an .npz file"), ("data.npy", "not an .npz file"), (".", "is a folder")])
def test_a_sound_file_of_another_kind_is_not_called_damaged(name, message):
    Path("data.txt").write_text("a,b,y\n1,2,0\n")
    np.save("data.npy", np.ones((2, 3)))
    with pytest.raises(problems.ProblemError, match=f"{message}.*np.savez"):
        problems.classification(name)
