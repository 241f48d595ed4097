"""Runs as each of the tests' processes starts, and spares a short one about half of its time."""

import atexit
import gc
import os
import sys

# TensorFlow and Keras load these as they start if they are installed, for features that l2l doesn't use.
UNUSED_BY_TENSORFLOW = {"jax", "matplotlib", "pandas", "scipy", "sklearn"}


class HidingUnusedPackages:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in UNUSED_BY_TENSORFLOW and any(map(is_loading, ("tensorflow", "keras"))):
            raise ModuleNotFoundError(name, name=name)


def is_loading(package):
    return package in sys.modules and sys.modules[package] and sys.modules[package].__spec__._initializing


if "KERAS_BACKEND" not in os.environ and "AS_A_USER_HAS_IT" not in os.environ:
    sys.meta_path.insert(0, HidingUnusedPackages)
gc.set_threshold(50_000)
atexit.register(gc.freeze)
