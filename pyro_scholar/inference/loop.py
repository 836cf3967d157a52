"""The one training loop: Pyro's SVI with Trace_ELBO, for any model and guide."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.optim import PyroOptim
from tqdm.auto import tqdm

from pyro_scholar.core.objective import decay_rate, parameter_kinds
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import is_deterministic, is_per_document
from pyro_scholar.data.batch import Batch, Dataset
from pyro_scholar.errors import TrainingError, listing
from pyro_scholar.inference.checkpoint import Checkpoint
from pyro_scholar.inference.pair import CPU, Pair, reseed
from pyro_scholar.inference.parallel import join_team


def optimise(
    pair: Pair,
    data: Dataset,
    recipe: Recipe,
    seed: int,
    verbose: bool = False,
    checkpoint: Checkpoint | None = None,
    device: torch.device = CPU,
) -> pd.DataFrame:
    """Fit the pair in place. Return each step's loss and its terms, in nats per token."""
    steps, batch_size = recipe.count_steps(len(data)), min(recipe.batch_size, len(data))
    weigh = pair.weigh(recipe, data.batch([0, 1]))
    team, modules = join_team(device), pair.modules.to(device).train()
    optimizer, elbo = _Adam(pair, recipe, len(data)), _ItemizedELBO(float(data.matrix.data.sum()))
    history = checkpoint.restore(modules, optimizer.adam) if checkpoint else []
    svi = SVI(pair.model, pair.guide, optimizer, team.loss(pair, elbo, batch_size))
    batches = islice(enumerate(_shuffled(len(data), batch_size, seed)), len(history), steps)
    with (
        pair.isolated(device=device),
        torch.enable_grad(),
        checkpoint.holding_signals() if checkpoint else nullcontext(),
        _progress_bar(len(history), steps, verbose and team.rank == 0) as bar,
    ):
        for step, rows in batches:
            reseed(hash((seed, step, team.rank)), device)
            batch = data.batch(team.share(rows), progress=step / steps)
            optimizer.set_rates(recipe.rate_factor(step, steps))
            with weigh:
                loss = svi.step(batch.to(device))
            history.append(elbo.per_token(batch))
            if not math.isfinite(loss):
                raise TrainingError(_advice(step, history[-1]))
            bar.set_postfix_str(f"loss {history[-1]['loss']:.3f}", refresh=False)
            bar.update()
            if checkpoint and checkpoint.is_due and team.rank == 0:
                checkpoint.write(modules, optimizer.adam, history)
                if checkpoint.interrupted:
                    break
    team.agree(modules)
    if not all(parameter.isfinite().all() for parameter in modules.cpu().eval().parameters()):
        raise TrainingError(_advice(steps, {}))
    return pd.DataFrame(history).rename_axis("step")


def _shuffled(size: int, batch_size: int, seed: int) -> Iterator[np.ndarray]:
    """Full batches from one shuffle after another, so that none is ever a lone document."""
    generator = np.random.default_rng(seed)
    order = np.empty(0, np.int64)
    while True:
        if len(order) < batch_size:
            order = np.concatenate([order, generator.permutation(size)])
        yield order[:batch_size]
        order = order[batch_size:]


def _progress_bar(done: int, steps: int, verbose: bool) -> Any:
    interval = 0.2 if sys.stderr.isatty() else 2.0
    return tqdm(
        initial=done,
        total=steps,
        desc="Fitting",
        unit="step",
        disable=not verbose,
        mininterval=interval,
    )


def _advice(step: int, terms: dict[str, float]) -> str:
    broken = [name for name, value in terms.items() if name != "loss" and not math.isfinite(value)]
    where = f", at the sites {listing(broken)}" if broken else ""
    return (
        f"The loss is not finite at step {step}{where}. Lower the recipe's learning_rate and "
        "network_learning_rate. In your own model, check that scales stay positive and that "
        "observed values lie in their distribution's support."
    )


class _ItemizedELBO(Trace_ELBO):
    """Trace_ELBO, unchanged, that notes each site's part of the last loss."""

    def __init__(self, n_tokens: float) -> None:
        super().__init__()
        self.n_tokens = n_tokens

    def per_token(self, batch: Batch) -> dict[str, float]:
        # Over the batch's own tokens, so that the history does not jump with document lengths.
        tokens = float(batch.lengths.sum()) * batch.corpus_size / len(batch)
        values = torch.stack([value for value, _ in self.terms.values()]).tolist()
        sizes = [tokens if local else self.n_tokens for _, local in self.terms.values()]
        terms = {n: value / size for n, value, size in zip(self.terms, values, sizes, strict=True)}
        return {"loss": sum(terms.values())} | terms

    def _get_trace(self, *args: Any, **kwargs: Any) -> Any:
        model, guide = super()._get_trace(*args, **kwargs)
        self.terms: dict[str, tuple[torch.Tensor, bool]] = {}
        for name, site in model.nodes.items():
            if site["type"] == "sample" and not is_deterministic(site):
                entropy = guide.nodes[name]["log_prob_sum"] if name in guide else 0.0
                self.terms[name] = (entropy - site["log_prob_sum"]).detach(), is_per_document(site)
        return model, guide


class _Adam(PyroOptim):
    """One fused Adam for all parameters, where Pyro's own makes an optimiser for each.

    Quantities in the story have far to move. The weights of networks take the smaller rate.
    """

    def __init__(self, pair: Pair, recipe: Recipe, n_documents: int) -> None:
        super().__init__(torch.optim.AdamW, {})
        kinds = parameter_kinds(pair.modules)
        decays = {"story": 0.0, "matrix": decay_rate(recipe, n_documents), "bias": 0.0}
        groups = [
            {"params": [p for p in kinds if kinds[p] == kind], "weight_decay": decay}
            for kind, decay in decays.items()
        ]
        self.rates = recipe.learning_rate, *[recipe.network_learning_rate] * 2
        self.adam = torch.optim.AdamW(groups, betas=recipe.betas, fused=True)

    def set_rates(self, factor: float) -> None:
        for group, rate in zip(self.adam.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor

    def __call__(self, params: Any, *args: Any, **kwargs: Any) -> None:
        self.adam.step()
        self.adam.zero_grad()
