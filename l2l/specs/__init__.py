"""The settings that users write for a training or an evaluation, and the tasks and nets that they stand for."""

from l2l._support.importing import shadowing_problems_module
from l2l.errors import UserError

_shadowing = shadowing_problems_module()
if _shadowing:
    raise UserError(f'{_shadowing} hides the package "problems", which comes with l2l; rename it')
