"""Losses to optimize. Each function here returns a problem.

A TensorFlow problem is a callable that returns a scalar loss. `from_torch` makes a PyTorch one.

A sweep knows a problem in its config by the problem's code and attributes, or by what its `__known_as__` returns. So
changing the body of an inner function here, or renaming a class or attributes, makes stored trials look new. A test
pins them.

Problems on data take `validation`. At None they train on their whole split, and at False on all but a part of it.
"""

import lazy_loader

# `problems.algorithmic` generates data without TensorFlow, so the names in `__init__.pyi` load when they are needed.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("algorithmic", "data")]
