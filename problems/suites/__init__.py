"""The PyTorch tasks that optimizers are benchmarked on. They need the extra `benchmark`."""

from problems.suites.development import DEVELOPMENT
from problems.suites.held_out import HELD_OUT, Task

__all__ = ["DEVELOPMENT", "HELD_OUT", "Task"]
