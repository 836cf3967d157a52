"""The one training loop: Pyro's SVI, for any model and guide."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.infer import SVI
from tqdm.auto import tqdm

from pyro_scholar.core.objective import parameter_kinds
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.team import join_team
from pyro_scholar.data.batch import Batch, Dataset, hide_outcomes
from pyro_scholar.errors import InputError, Option, TrainingError, listing
from pyro_scholar.inference.checkpoint import Checkpoint
from pyro_scholar.inference.convergence import Convergence
from pyro_scholar.inference.optimiser import Optimiser, make_elbo
from pyro_scholar.inference.pair import CPU, Pair, reseed
from pyro_scholar.inference.parallel import Exchange, Share, agree, shuffled

FOLLOWED = 64  # documents whose theta shows whether training has converged
REHEARSAL = 100  # steps, which are enough as only the guide's networks learn
REHEARSAL_WARM_UP = 10  # steps, for the new optimiser to find its scale
REHEARSAL_RATE = 0.5  # of the recipe's, so that what was learned is amended and not lost


def optimise(
    pair: Pair,
    data: Dataset,
    recipe: Recipe,
    seed: int,
    verbose: bool = False,
    checkpoint: Checkpoint | None = None,
    device: torch.device = CPU,
    part: Dataset | None = None,
) -> tuple[pd.DataFrame, list[str] | None]:
    """Fit the pair in place.

    If each process trains on its own `part` of a corpus, `data` is a sample that they all have.

    Returns:
        Each step's loss and its terms, in nats per token, and the sites that were still moving,
        or None if that was not looked into.
    """
    team = join_team(device)
    share = Share.of(team, data if part is None else part, recipe.batch_size, seed)
    size = share.data.size
    steps = recipe.count_steps(size)
    weigh = pair.weigh(recipe, data.batch([0, 1]))
    convergence = Convergence(pair, data.spread(FOLLOWED).batch(), recipe, steps, device)
    modules = pair.modules.to(device).train()
    optimiser = Optimiser(parameter_kinds(modules), recipe, size)
    n_tokens = float(share.data.matrix.data.sum())
    elbo = make_elbo(recipe, n_tokens if part is None else sum(team.gather(n_tokens)))
    if team.size > 1 and not hasattr(elbo, "differentiable_loss"):
        raise InputError(f"{recipe.elbo} cannot be shared among processes. Use one.")
    kept = torch.nn.ModuleDict({**modules, "convergence": convergence})
    history = checkpoint.restore(kept, optimiser.inner) if checkpoint else []
    if len(set(team.gather(len(history)))) > 1:
        raise InputError(
            "Only some processes find the checkpoint. Put it on a disk that all share."
        )
    agree(team, modules.parameters())  # machines may round the start values in different ways
    if team.size > 1:  # only now, or it would take every restored buffer for an updated one
        optimiser.exchange = Exchange(team, modules, share.weight)
    svi = SVI(pair.model, pair.guide, optimiser, elbo)
    copies = recipe.particles if recipe.vectorize_particles else 1
    zeros = None
    with (
        pair.isolated(device=device),
        torch.enable_grad(),
        checkpoint.holding_signals() if checkpoint else nullcontext(),
        _progress_bar(len(history), convergence.end, verbose and team.rank == 0) as bar,
    ):
        for step, rows in islice(enumerate(share.batches), len(history), None):
            if step >= convergence.end:
                break
            reseed(hash((seed, step, team.rank)), device)
            batch = share.data.batch(np.tile(rows, copies), step / steps, zeros)
            optimiser.set_rates(recipe.rate_factor(step, steps, convergence.end))
            with weigh:
                loss = svi.step(batch.to(device))
            zeros = _cleared(batch)
            history.append(elbo.per_token(batch))
            if not math.isfinite(loss):
                raise TrainingError(*_advice(step, history[-1]))
            if convergence.note(step, elbo.sites):
                agree(team, convergence.buffers())
                bar.total = convergence.end
            bar.set_postfix_str(f"loss {history[-1]['loss']:.3f}", refresh=False)
            bar.update()
            if checkpoint and checkpoint.is_due and team.rank == 0:
                checkpoint.write(kept, optimiser.inner, history)
                if checkpoint.interrupted:
                    break
    agree(team, modules.buffers())  # any that were replaced and not updated in place
    if getattr(pair.guide, "reads_outcomes", False):
        with pair.isolated(seed, device), torch.enable_grad(), weigh:
            batches = shuffled(len(data), min(recipe.batch_size, len(data)), seed)
            _rehearse(pair, replace(data, corpus_size=size), recipe, batches, device)
    if not all(parameter.isfinite().all() for parameter in modules.cpu().eval().parameters()):
        raise TrainingError(*_advice(len(history), {}))
    return pd.DataFrame(history).rename_axis("step"), convergence.moving()


def _rehearse(
    pair: Pair, data: Dataset, recipe: Recipe, batches: Iterator[np.ndarray], device: torch.device
) -> None:
    """Teach a guide that has always seen the outcomes to do without them, as it must in scoring.

    The loss is the same, with the outcomes of half of the documents hidden. Only the guide's
    networks learn, so the model and its global latents stay as they were fitted.
    """
    networks = {p: kind for p, kind in parameter_kinds(pair.guide).items() if kind != "story"}
    optimiser = Optimiser(networks, recipe, data.size)
    svi = SVI(pair.model.eval(), pair.guide, optimiser, make_elbo(recipe, 0))
    steps = min(REHEARSAL, recipe.count_steps(data.size))
    for step, rows in enumerate(islice(batches, steps)):
        optimiser.set_rates(REHEARSAL_RATE * min((step + 1) / REHEARSAL_WARM_UP, 1 - step / steps))
        svi.step(hide_outcomes(data.batch(rows), 0.5).to(device))
    pair.modules.zero_grad()


def _cleared(batch: Batch) -> torch.Tensor:
    """Its dense words, for the next batch. With a large vocabulary, new ones would slow a step."""
    assert batch.words is not None
    batch.words.view(-1).scatter_(0, batch.counts.cells, 0)
    return batch.words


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


def _advice(step: int, terms: dict[str, float]) -> tuple[object, ...]:
    broken = [name for name, value in terms.items() if name != "loss" and not math.isfinite(value)]
    where = f", at the sites {listing(broken)}" if broken else ""
    if not step:
        return (
            f"The loss is not finite at the start{where}, before any step. Check that scales are "
            "positive, that observed values lie in their distribution's support, and that a "
            "site's start does.",
        )
    return (
        f"The loss is not finite at step {step}{where}. Lower ",
        Option("recipe_options", "learning_rate", "the recipe's learning_rate"),
        " and network_learning_rate. In your own model, check that scales stay positive and that "
        "observed values lie in their distribution's support.",
    )
