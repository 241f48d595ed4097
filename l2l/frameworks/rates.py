"""The relation of the optimizers' rate and weight decay to AdamW's, whose values users bring along."""

from l2l.errors import UserError

ADAMW_RATE = 1e-3  # its default. `weight_decay` takes off what it would in AdamW at this rate.

_LEAST_SHARE = 0.02  # of the rate that was asked for. AdamW's usual rates are all below this.
_LEAST_RATE = 1e-4  # for the default optimizer


class RateCheck:
    """Refuses a schedule that was written for AdamW, under which a net's steps would hardly train.

    A warm-up starts as low, so a schedule is refused only once it has stopped rising without ever getting high.

    Args:
        patience: How many rates in a row may fail to rise.
        is_default: Whether the nets are the default optimizer's. A user's own may need any rate.
        is_over: Whether the rates have passed the check.
    """

    def __init__(self, patience: int, is_default: bool, is_over: bool = False) -> None:
        self.is_over = is_over
        self._patience = patience
        self._least_rate = _LEAST_RATE if is_default else 0.0
        self._peak = 0.0
        self._rates_since_peak = 0

    def see(self, rates: list[float], asked: list[float]) -> None:
        """Takes the present rate of each group of parameters, and the rate that the group was made with."""
        pairs = zip(rates, asked, strict=True)
        self.is_over |= any(rate > _LEAST_SHARE * asked_rate and rate >= self._least_rate for rate, asked_rate in pairs)
        highest = max(rates)
        if self.is_over or not highest:
            return
        self._rates_since_peak = 0 if highest > self._peak else self._rates_since_peak + 1
        self._peak = max(self._peak, highest)
        if self._rates_since_peak >= self._patience:
            raise UserError(
                f"the learning rate has peaked at {self._peak:.3g}, which suits AdamW but would hardly train here: it "
                "multiplies the learned step, whose full size is 1, and which has its own schedule. Leave the rate "
                "(lr) at 1. If you mean it, give that rate and the optimizer's name when you make the optimizer"
            )
