"""TorchOptimizer: a learned optimizer wherever PyTorch takes one."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.optim.optimizer import ParamsT

from l2l._support.naming import unique_name
from l2l._support.validation import NonNegative, check
from l2l.checkpoint.legacy.torch_states import upgraded_group, upgraded_pickle
from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.frameworks.rates import RateCheck
from l2l.frameworks.torch import layouts
from l2l.frameworks.torch.arrays import TORCH, full_precision
from l2l.frameworks.torch.parameters import (
    ROUNDING,
    STEP,
    Group,
    ParameterStep,
    RowsStep,
    Slot,
    by_rows_if_sparse,
    suits_a_kernel,
)
from l2l.frameworks.torch.validation import Feedback, ValidationLoss, feedback_of, models_of
from l2l.nets.assignments import Assignments
from l2l.nets.built_in.feedback_mlp import FeedbackMLP
from l2l.nets.built_in.horizon_mlp import HorizonMLP
from l2l.nets.rule import REVIEW_PERIOD, Rule
from l2l.nets.stepper import Chosen, States, Stepper, StepSettings, Totals, VariableInputs

if TYPE_CHECKING:
    from l2l.frameworks.torch.fused_feedback import FusedFeedback

FORMAT_VERSION = 2

StateDict = dict[str, Any]

_STEPS_LEFT = "steps_left"  # It is in each group, since distributed checkpoints keep only groups and states.
_CPU = torch.device("cpu")
_RATE_PATIENCE = 3  # steps
_OLDEST_NUMBA = (0, 62)
_NEWEST_NUMBA = (0, 68)
_PICKLED = ("_patterns", "_kinds", "_names", "_slots", "_rate_check", "_asked_rates")


class TorchOptimizer(torch.optim.Optimizer):
    """A PyTorch optimizer that takes a net's steps: parameter += lr · step.

    Args:
        params: A module, parameters, named parameters or groups.
        optimizer: A pretrained name, a folder of nets or of a sweep, or a MetaOptimizer, whose nets are copied.
            By default `general-3`.
        lr: Multiplies the step, so 1 is its full size. Groups and schedulers may set it.
        weight_decay: As in AdamW at its default rate: each step multiplies a parameter by 1 − lr · weight_decay / 1000.
        steps: How many steps the run will have. The nets plan for that many, and the run may go on past them.
        validation: Returns the loss on a fresh validation batch, of about a training batch's size. Every seventh step
            calls it with the model in evaluation mode. Nets get a few numbers from it, and never its gradient.
        net_assignments: Which net steps which parameters, by their names, or by their numbers if they have none. By
            default, those that the nets were saved or last bound with.
        module: The model, if `params` is something else, for its parameters' names.

    Raises:
        UserError: If there are no such nets, one is written in TensorFlow, or a parameter is complex or has no net.

    Examples:
        >>> model = nn.Linear(4, 1)
        >>> optimizer = TorchOptimizer(model)
        >>> model(torch.ones(4)).backward()
        >>> optimizer.step()
    """

    most_at_once: float = 2**22  # numbers. It bounds the memory that a step takes besides its state.
    validation: ValidationLoss | None = None  # Copies and pickles lack it, since it is bound to one model.
    _module: nn.Module | None = None
    _has_stepped = False
    _models: list[nn.Module] | None = None  # whose modes `validation` needs set, once they are known

    def __init__(
        self,
        params: nn.Module | ParamsT,
        optimizer: "nets.Source | None" = None,
        lr: float | torch.Tensor = 1.0,
        weight_decay: float = 0.0,
        *,
        steps: int | None = None,
        validation: ValidationLoss | None = None,
        net_assignments: Assignments | None = None,
        module: nn.Module | None = None,
    ) -> None:
        if isinstance(params, nn.Module):
            module = params
            params = list(params.parameters())
        if validation is not None and (not callable(validation) or isinstance(validation, nn.Module)):
            message = "should be a function without arguments that returns the loss on a fresh validation batch"
            raise UserError(f"{message}; got a {type(validation).__name__}", "validation")
        self.validation = validation
        self._module = module
        self._use(nets.load(optimizer))
        self._patterns = nets.patterns_for(self._nets, net_assignments)
        self._kinds = layouts.in_layers(module.modules()) if module is not None else {}
        self._names = {parameter: name for name, parameter in module.named_parameters()} if module is not None else {}
        self._slots: dict[torch.Tensor, Slot] = {}
        self._rate_check = RateCheck(_RATE_PATIENCE, is_default=optimizer is None)
        self._asked_rates: list[float] = []  # one for each group
        defaults = {
            "lr": lr if isinstance(lr, torch.Tensor) else check(NonNegative, lr, "lr"),
            "weight_decay": check(NonNegative, weight_decay, "weight_decay"),
            _STEPS_LEFT: nets.checked_steps(steps),
        }
        super().__init__(params, defaults)
        self._find_kinds()
        if net_assignments is not None:  # Saved ones may yet be replaced by a state_dict's.
            self._assign()

    def add_param_group(self, param_group: Group) -> None:
        """Adds parameters, which end their run with the others."""
        super().add_param_group(param_group)
        param_group[_STEPS_LEFT] = self.param_groups[0][_STEPS_LEFT]
        self._asked_rates.append(_number_or_zero(param_group["lr"]))

    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Steps each parameter that has a gradient.

        Args:
            closure: Computes the gradients, and returns the loss.

        Returns:
            What the closure returned.

        Raises:
            UserError: If the rate follows a schedule that was written for AdamW.
            RuntimeError: While a CUDA graph is being captured.
        """
        with torch.enable_grad():
            loss = closure() if closure else None
        self._step()
        return loss

    # Dynamo mistakes one parameter's bookkeeping for another's, and compiling the step would gain nothing.
    @torch.compiler.disable
    def _step(self) -> None:
        if torch.cuda.is_available() and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("TorchOptimizer is not capturable: a CUDA graph would freeze its count of steps")
        self._check_rates()
        self._assign()
        self._has_stepped = True
        stepped = self._stepped()
        is_due = self._stepper.has_reviews and stepped and max(map(self._count_of, stepped)) % REVIEW_PERIOD == 0
        feedback = self._feedback(list(stepped)) if is_due else None
        with torch.no_grad():
            if self._fused and all(suits_a_kernel(parameter.grad, parameter) for parameter in stepped):
                self._step_fused(self._fused, stepped, feedback)
            else:
                self._step_plainly(stepped, feedback)
        for group in self.param_groups:
            if group[_STEPS_LEFT] is not None:
                group[_STEPS_LEFT] -= 1

    @torch.no_grad()
    def hyperparameters(self) -> Chosen:
        """Reads what the nets have chosen for each parameter's next step, to log it. It changes nothing.

        Returns:
            By name, for each parameter that has taken a step: its `step_size`, `weight_decay`, `momentum` and
            `validation_signal`, as far as its net has them. Under FSDP, every process must call it.
        """
        return self._stepper.hyperparameters(*self._read())

    def state_dict(self) -> StateDict:
        """Gives PyTorch's usual state, with the nets and their layouts as plain values under the key `l2l`."""
        self._assign()
        slots = map(self._slots.get, self._parameters())
        stored = {
            "format_version": FORMAT_VERSION,
            "nets": [list(pair) for pair in nets.packed(self._nets)],
            "net_assignments": self._patterns,
            "layout": [slot and [slot.order, list(slot.net_ids)] for slot in slots],
            _STEPS_LEFT: self.param_groups[0][_STEPS_LEFT],
        }
        with self.register_state_dict_post_hook(lambda _, usual: usual | {"l2l": stored}, prepend=True):
            return super().state_dict()

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Takes the saved nets in place of its own, and goes on exactly."""
        checked: StateDict = {}
        # These two run next to PyTorch's own loading, within any hooks of the user's.
        with (
            self.register_load_state_dict_pre_hook(lambda _, given: checked.update(self._checked(given)) or checked),
            self.register_load_state_dict_post_hook(lambda _: self._finish_loading(checked), prepend=True),
        ):
            super().load_state_dict(state_dict)

    def __getstate__(self) -> StateDict:
        """Adds the nets and layouts to copies and pickles, which PyTorch would make of its own attributes alone."""
        extra = {name: getattr(self, name) for name in _PICKLED}
        return super().__getstate__() | extra | {"_packed": nets.packed(self._nets)}

    def __setstate__(self, state: StateDict) -> None:
        state = upgraded_pickle(state, RateCheck(_RATE_PATIENCE, is_default=False, is_over=True))
        super().__setstate__({name: value for name, value in state.items() if name != "_packed"})
        if "_packed" in state:
            self._use(nets.unpacked(state["_packed"]))

    def _checked(self, state_dict: StateDict) -> StateDict:
        """Checks a `state_dict`, brings it into the present format, and unpacks its nets."""
        stored = state_dict.get("l2l")
        if stored and stored["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"the optimizer was saved in format {stored['format_version']}, by a newer l2l; upgrade l2l"
            )
        loaded = nets.unpacked(stored["nets"]) if stored else self._nets
        for state in state_dict["state"].values():
            if not all(key in (STEP, ROUNDING) or key.rpartition("/")[0] in loaded for key in state):
                raise UserError(f"the state_dict is another optimizer's: its state has {list(state)}")
        steps_left = stored.get(_STEPS_LEFT) if stored else self._steps_left_after(state_dict)
        groups = [upgraded_group(group, steps_left) for group in state_dict["param_groups"]]
        return state_dict | {"param_groups": groups, "nets": loaded}

    def _steps_left_after(self, state_dict: StateDict) -> int | None:
        """Works out the steps left after a `state_dict` of version 1 that has lost its key `l2l`."""
        taken = [int(state[STEP]) for state in state_dict["state"].values() if STEP in state]
        steps = self.defaults.get(_STEPS_LEFT)
        return steps and steps - max(taken, default=0)

    def _finish_loading(self, checked: StateDict) -> None:
        stored = checked.get("l2l")
        if stored:
            self._use(checked["nets"])
            self._patterns = stored["net_assignments"]
            pairs = zip(self._parameters(), stored["layout"], strict=True)
            self._slots = {parameter: Slot(list(slot[0]), tuple(slot[1])) for parameter, slot in pairs if slot}
        # PyTorch has rounded the states to their parameters' types.
        keys = [key for group in checked["param_groups"] for key in group["params"]]
        for parameter, key in zip(self._parameters(), keys, strict=True):
            for name, tensor in checked["state"].get(key, {}).items():
                self.state[parameter][name] = tensor.to(parameter.device, copy=True)
                self._rate_check.is_over = True  # A resumed run may be at the low end of its schedule.

    def _use(self, loaded: nets.Nets) -> None:
        self._nets = loaded
        self._stepper = _stepper_for({net_id: net.rule for net_id, net in loaded.items()})
        self._fused = fused_feedback_for(loaded)
        self._counts: dict[torch.Tensor, tuple[torch.Tensor, int]] = {}  # of parameters on devices, with their tensors
        self._weights: dict[torch.device, dict[str, dict[str, torch.Tensor]]] = {}

    def _parameters(self) -> list[torch.Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def _named(self) -> dict[str, torch.Tensor]:
        given_names = [name for group in self.param_groups for name in group.get("param_names", [])]
        named: dict[str, torch.Tensor] = {}
        for number, parameter in enumerate(self._parameters()):
            name = given_names[number] if given_names else self._names.get(parameter, str(number))
            named[unique_name(name, named)] = parameter
        return named

    def _read(self) -> tuple[StepSettings, dict[str, VariableInputs], list[States]]:
        """Reads the parameters that have taken a step, by name, and their states, on the CPU. It gives no totals."""
        started = {name: each for name, each in self._named().items() if STEP in self.state.get(each, {})}
        read = {name: self._parameter_step(parameter).read() for name, parameter in started.items()}
        settings = StepSettings(self._weights_on(_CPU), self.param_groups[0][_STEPS_LEFT], totals={})
        variables = {name: variable for name, (variable, _) in read.items()}
        return settings, variables, [states for _, states in read.values()]

    def _check_rates(self) -> None:
        if self._rate_check.is_over:
            return
        is_resumed = not self._has_stepped and any(self.state.values())  # as ZeroRedundancyOptimizer does it
        self._rate_check.is_over = is_resumed
        self._rate_check.see([_number_or_zero(group["lr"]) for group in self.param_groups], self._asked_rates)

    def _find_kinds(self) -> None:
        unknown = [parameter for parameter in self._parameters() if parameter not in self._kinds]
        self._kinds |= layouts.without_module(unknown)

    def _assign(self) -> None:
        """Finds the layouts and nets of any parameters that are new, or that a lazy layer has now made."""
        parameters = self._parameters()
        trained = [parameter for parameter in parameters if parameter.requires_grad or parameter.grad is not None]
        if self._slots and all(parameter in self._slots for parameter in trained):
            return
        self._find_kinds()
        named = self._named()
        for name, parameter in named.items():
            if parameter.is_complex():
                raise UserError(f'the parameter "{name}" is complex, but nets step real ones; keep it as two')

        lazy = [name for name, parameter in named.items() if nn.parameter.is_lazy(parameter)]
        if lazy and all(parameter.grad is None for parameter in parameters):
            return
        made = {name: parameter for name, parameter in named.items() if name not in lazy}
        orders = {name: layouts.order_of(parameter, self._kinds[parameter]) for name, parameter in made.items()}
        shapes = {name: tuple(made[name].shape[axis] for axis in order) for name, order in orders.items()}
        exempt = {name for name, parameter in made.items() if not parameter.requires_grad or parameter in self._slots}
        for name, net_ids in zip(made, self._stepper.net_ids(self._patterns, shapes, exempt), strict=True):
            if net_ids or made[name].requires_grad:  # Any other is looked at again if it is unfrozen.
                self._slots.setdefault(made[name], Slot(orders[name], net_ids))

    def _stepped(self) -> dict[torch.Tensor, Group]:
        """Lists the parameters that have a gradient and a net, with their groups."""
        return {
            parameter: group
            for group in self.param_groups
            for parameter in group["params"]
            if parameter.grad is not None and (slot := self._slots.get(parameter)) and slot.net_ids
        }

    def _count_of(self, parameter: torch.Tensor) -> int:
        """Gives a parameter's steps so far. On a device it is read only once, since reading waits for the device."""
        tensor = self.state[parameter].get(STEP)
        known_tensor, count = self._counts.get(parameter, (None, 0))
        return count if tensor is known_tensor else 0 if tensor is None else int(tensor)

    def _feedback(self, parameters: list[torch.Tensor]) -> Feedback:
        if self.validation is None:
            return Feedback()
        if self._models is None:  # A wrapper such as DDP may be around the module that was given.
            self._models = models_of(self._parameters()) or ([] if self._module is None else [self._module])
        return feedback_of(self.validation, [each for each in parameters if each.requires_grad], self._models)

    def _step_fused(
        self, fused: "FusedFeedback", stepped: dict[torch.Tensor, Group], feedback: Feedback | None
    ) -> None:
        for parameter in stepped:
            if not fused.has_views(parameter, self.state[parameter]):
                fused.make_views(self._parameter_step(parameter), self._stepper)
        fused.step(stepped, self.param_groups[0][_STEPS_LEFT], feedback)

    def _step_plainly(self, stepped: dict[torch.Tensor, Group], feedback: Feedback | None) -> None:
        counts = list(map(self._count_of, stepped)) if self._stepper.has_reviews else []
        parameter_steps = [self._parameter_step(parameter, group) for parameter, group in stepped.items()]
        for pending in parameter_steps:
            pending.start(self._stepper)
        totals = self._stepper.totals(
            [pending.outline() for pending in parameter_steps], [pending.states for pending in parameter_steps]
        )
        parts = list(_in_parts([by_rows_if_sparse(each, self._stepper) for each in parameter_steps], self.most_at_once))
        parameter_steps.clear()
        while parts:  # so that each part's copies are freed before the next is stepped
            self._step_together(parts.pop(), totals, feedback)
        for parameter, count in zip(stepped, counts, strict=False):
            if not parameter.is_cpu:
                self._counts[parameter] = self.state[parameter][STEP], count + 1

    def _parameter_step(self, parameter: torch.Tensor, group: Group | None = None) -> ParameterStep:
        return ParameterStep(parameter, group or self.param_groups[0], self._slots[parameter], self.state[parameter])

    def _step_together(self, part: list[ParameterStep], totals: Totals, feedback: Feedback | None) -> None:
        device = part[0].parameter.device
        gradients = feedback.gradients if feedback else {}
        begun = [pending.begin(gradients.get(pending.parameter)) for pending in part]
        inputs, states = map(list, zip(*begun, strict=True))
        settings = StepSettings(self._weights_on(device), self.param_groups[0][_STEPS_LEFT], totals)
        with full_precision(device):
            if feedback:
                states = self._stepper.review(settings._replace(validation_loss=feedback.loss), inputs, states)
            steps, next_states = self._stepper.step(settings, inputs, states)
        for pending, step, net_states in zip(part, steps, next_states, strict=True):
            pending.finish(step, net_states)

    def _weights_on(self, device: torch.device) -> dict[str, dict[str, torch.Tensor]]:
        if device not in self._weights:
            self._weights[device] = {
                net_id: {name: torch.tensor(weight, device=device) for name, weight in net.weights.items()}
                for net_id, net in self._nets.items()
            }
        return self._weights[device]


def _stepper_for(rules: dict[str, Rule]) -> Stepper:
    (net_id, rule), *others = rules.items()
    if type(rule) is HorizonMLP and not others and _has_fitting_numba():
        from l2l.frameworks.torch.fused_horizon import FusedStepper

        return FusedStepper(net_id, rule)
    return Stepper(TORCH, rules)


def fused_feedback_for(loaded: nets.Nets) -> "FusedFeedback | None":
    """Makes the fused kernel's stepper, if the nets are one FeedbackMLP and Numba can compile it."""
    net, *others = loaded.values()
    if type(net.rule) is FeedbackMLP and not others and _has_fitting_numba():
        from l2l.frameworks.torch.fused_feedback import FusedFeedback

        return FusedFeedback(net.rule, net.weights)
    return None


def _has_fitting_numba() -> bool:
    """Whether Numba is installed in a version whose internals the kernel knows."""
    try:
        import numba
    except ImportError:
        return False
    major, minor, *_ = numba.__version__.split(".")
    return _OLDEST_NUMBA <= (int(major), int(minor)) <= _NEWEST_NUMBA


def _in_parts(parameter_steps: list[ParameterStep], most_numbers: float) -> Iterator[list[ParameterStep]]:
    """Splits the parameters into parts of bounded size, each on one device. Parameters of one shape stay together."""
    by_device = defaultdict(list)
    for pending in parameter_steps:
        if isinstance(pending, RowsStep):
            yield [pending]
        else:
            by_device[pending.parameter.device].append(pending)
    for on_device in by_device.values():
        part: list[ParameterStep] = []
        size = 0
        for pending in sorted(on_device, key=lambda pending: pending.parameter.numel()):
            if part and size + pending.parameter.numel() > most_numbers:
                yield part
                part = []
                size = 0
            part.append(pending)
            size += pending.parameter.numel()
        yield part


def _number_or_zero(rate: float | torch.Tensor) -> float:
    """Reads a rate, or gives 0 for one on a device, which reading would wait for."""
    return 0.0 if isinstance(rate, torch.Tensor) and not rate.is_cpu else float(rate)


_Slot = Slot  # as pickles of version 1 name it
