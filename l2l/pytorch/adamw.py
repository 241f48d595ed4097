"""The baselines AdamW, AdamW+average and Muon on PyTorch's fused AdamW, which is far faster than their rules."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from l2l.baselines.adamw import AdamW, AveragedAdamW, Muon
from l2l.baselines.base import NET_ID
from l2l.frameworks.torch import layouts
from l2l.frameworks.torch.arrays import TORCH
from l2l.nets.maths import corrected_share
from l2l.pytorch.models import restoring, trained_parameters
from l2l.pytorch.optimizers import Closure
from l2l.tasks.base import NetWeights


class FusedAdamW:
    """Takes the steps of AdamW's rule, or of a rule that extends it. It meets `ModelOptimizer`.

    Args:
        model: An episode's model.
        rule: The baseline.
        names: The parameters that the rule was assigned. Muon leaves the rest to AdamW.
    """

    def __init__(self, model: nn.Module, rule: AdamW, names: list[str]) -> None:
        parameters = trained_parameters(model)
        hidden = [parameters[name] for name in names if name in parameters] if isinstance(rule, Muon) else []
        kinds = layouts.in_layers(model.modules())
        self._rule = rule
        self._parameters = list(parameters.values())
        self._orders = {matrix: layouts.order_of(matrix, kinds[matrix]) for matrix in hidden}
        self._momenta = {
            matrix: rule.initial_state(TORCH, matrix.permute(order)) for matrix, order in self._orders.items()
        }
        rest = [parameter for parameter in self._parameters if parameter not in self._orders]
        self._adamw = torch.optim.AdamW([{"params": rest}], fused=True)
        self.averages = isinstance(rule, AveragedAdamW)
        self._averages = [parameter.detach().clone() for parameter in self._parameters if self.averages]
        self._rate = 0.0
        self._decay = 0.0
        self._step = 0

    def use_weights(self, weights: NetWeights) -> None:
        self._rate, self._decay = map(float, weights[NET_ID])

    def take_step(self, closure: Closure) -> torch.Tensor:
        loss = closure()
        for parameter in self._parameters:
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = parameter.grad.to_dense()
        rate = self._rate * float(self._rule.schedule(TORCH, torch.tensor(self._step, dtype=torch.float64)))
        self._adamw.param_groups[0].update(lr=rate, weight_decay=self._decay)
        self._adamw.step()
        self._step += 1
        with torch.no_grad():
            self._step_hidden_matrices(rate)
            self._update_averages()
        return loss

    @contextmanager
    def at_averages(self) -> Iterator[None]:
        averaged = self._parameters if self.averages else []
        with restoring(averaged):
            for parameter, average in zip(averaged, self._averages, strict=True):
                parameter.data.copy_(average)
            yield

    def _step_hidden_matrices(self, rate: float) -> None:
        if not isinstance(self._rule, Muon):
            return
        for matrix, order in self._orders.items():
            if matrix.grad is not None:
                gradient = matrix.grad.permute(order)
                direction, self._momenta[matrix] = self._rule.orthogonal_direction(
                    TORCH, gradient, self._momenta[matrix]
                )
                matrix.permute(order).mul_(1 - rate * self._decay).add_(direction, alpha=rate)

    def _update_averages(self) -> None:
        if not isinstance(self._rule, AveragedAdamW):
            return
        share = corrected_share(self._rule.average_decay, self._step)
        for average, parameter in zip(self._averages, self._parameters, strict=True):
            average.lerp_(parameter, share)
