"""What users write for a training or an evaluation, and the tasks and nets that it stands for."""

from l2l._support.importing import stranger_named_problems
from l2l.errors import UserError

_stranger = stranger_named_problems()
if _stranger:
    raise UserError(f'{_stranger} hides the package "problems", which comes with l2l; rename it')
