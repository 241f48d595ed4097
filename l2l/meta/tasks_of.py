"""Makes tasks of problems. It loads only the framework that they are written in."""

from collections.abc import Sequence

from l2l.errors import UserError
from l2l.tasks.base import PYTORCH, TENSORFLOW, Task
from l2l.tasks.problems import Problem, framework_of, refuse_model


def task_of(problem: Problem, key: int, validates: bool) -> Task:
    """Makes a problem's task. `key` fixes what the problem draws as it is inspected."""
    refuse_model(problem)
    if framework_of(problem) == PYTORCH:
        from l2l.pytorch.task import TorchTask

        return TorchTask(problem, key, validates)
    from l2l.meta.task import TensorFlowTask

    return TensorFlowTask(problem, key, validates)


def flat_problems(problems: Problem | Sequence[Problem]) -> list[Problem]:
    """Lists a problem, or the problems of a family at any depth."""
    if not isinstance(problems, list | tuple):
        refuse_model(problems)
        return [problems]
    if not problems:
        raise UserError("a family needs at least one problem")
    return [problem for entry in problems for problem in flat_problems(entry)]


def common_framework(problems: Sequence[Problem]) -> str:
    """Names the framework of a run's problems, which must all have the same."""
    frameworks = set(map(framework_of, problems))
    if len(frameworks) > 1:
        raise UserError(f"a run's problems should be all in {TENSORFLOW} or all in {PYTORCH}, but it has both")
    return frameworks.pop()
