"""The suites of PyTorch tasks that `l2l benchmark` scores optimizers on."""

from problems.suites.development import DEVELOPMENT, QUICK
from problems.suites.held_out import HELD_OUT
from problems.suites.task import Task

SUITES: dict[str, dict[str, Task]] = {"quick": QUICK, "development": DEVELOPMENT, "held-out": HELD_OUT}
"""Each suite's tasks, by their names. The suites are `quick`, `development` and `held-out`."""

__all__ = ["SUITES", "Task"]
