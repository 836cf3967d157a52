"""AdamW, by torch's own fused update.

torch's class gives the same numbers. But it imports torch's compiler, which takes longer than a
small fit, and it cannot take gradients by rows.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from pyro_scholar.core.rows import RowGradients, row_gradients


class AdamW:
    """As much of `torch.optim.Optimizer` as training and checkpoints use."""

    def __init__(self, groups: list[dict[str, Any]], betas: tuple[float, float]) -> None:
        self.param_groups, self.betas = groups, betas
        self.parameters: list[Tensor] = [p for group in groups for p in group["params"]]
        self.state: dict[Tensor, dict[str, Tensor]] = {}

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            whole = []
            for weights in group["params"]:
                rows = row_gradients(weights)
                if rows or "visits" in self.state.get(weights, ()):
                    self._step_rows(weights, rows or {}, group)
                elif weights.grad is not None:
                    whole.append((weights, weights.grad, *self._moments(weights).values()))
            if whole:
                self._update(whole, group["lr"], group["weight_decay"])

    def zero_grad(self) -> None:
        for weights in self.parameters:
            weights.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {
            "state": {i: self.state[p] for i, p in enumerate(self.parameters) if p in self.state}
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for place, moments in saved["state"].items():
            weights = self.parameters[place]
            self.state[weights] = {
                name: moments[name].to(weights.device) for name in sorted(moments)
            }

    def _moments(self, weights: Tensor) -> dict[str, Tensor]:
        if weights not in self.state:
            first, second = (torch.zeros_like(weights) for _ in range(2))
            step = torch.zeros((), dtype=torch.float32, device=weights.device)
            self.state[weights] = {"first": first, "second": second, "step": step}
        return self.state[weights]

    def _step_rows(self, weights: Tensor, rows: RowGradients | dict[int, Any], group: Any) -> None:
        """A row that has a gradient in a share p of the steps takes the rate over the root of p.

        That is how far Adam would carry it if it were given zeros in the other steps.
        """
        state = self._moments(weights)
        if "visits" not in state:
            state["visits"] = state["step"].repeat(len(weights))
        steps, visits = float(state["step"].add_(1)), state["visits"].tolist()
        gradient = torch.empty_like(weights[0])
        for row in rows if weights.grad is None else range(len(weights)):
            gradient.zero_() if weights.grad is None else gradient.copy_(weights.grad[row])
            for add_to in rows.get(row, ()):
                add_to(gradient)
            own = (state[name][row] for name in ("first", "second", "visits"))
            rate = group["lr"] * (steps / (visits[row] + 1)) ** 0.5
            self._update([(weights[row], gradient, *own)], rate, group["weight_decay"])
        rows.clear()

    def _update(self, each: list[tuple[Tensor, ...]], rate: float, decay: float) -> None:
        weights, gradients, first, second, steps = map(list, zip(*each, strict=True))
        options: Any = {"lr": rate, "weight_decay": decay, "eps": 1e-8, "fused": True}
        options |= {"beta1": self.betas[0], "beta2": self.betas[1]}
        adamw(
            weights, gradients, first, second, [], steps, amsgrad=False, maximize=False, **options
        )
