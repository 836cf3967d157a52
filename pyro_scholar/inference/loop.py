"""The one training loop: Pyro's SVI, for any model and guide."""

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
from pyro.infer import SVI
from tqdm.auto import tqdm

from pyro_scholar.core.objective import parameter_kinds
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.data.batch import Batch, Dataset, hide_outcomes
from pyro_scholar.errors import Option, TrainingError, listing
from pyro_scholar.inference.checkpoint import Checkpoint
from pyro_scholar.inference.convergence import Convergence
from pyro_scholar.inference.feed import Feed, shuffled
from pyro_scholar.inference.optimiser import Optimiser, make_elbo
from pyro_scholar.inference.pair import CPU, Pair, reseed

FOLLOWED = 64  # documents whose theta shows whether training has converged
REHEARSAL = 100  # steps, which are enough as only the guide's networks learn
REHEARSAL_WARM_UP = 10  # steps, for the new optimiser to find its scale
REHEARSAL_RATE = 0.5  # of the recipe's, so that what was learned is amended and not lost
_LOWER_RATES = (
    "Lower ",
    Option("recipe_options", "learning_rate", "the recipe's learning_rate"),
    " and network_learning_rate. In your own model, check that scales stay positive and that "
    "observed values lie in their distribution's support.",
)


@torch.inference_mode(False)
def optimise(
    pair: Pair,
    feed: Feed,
    sample: Dataset,
    recipe: Recipe,
    verbose: bool = False,
    checkpoint: Checkpoint | None = None,
    device: torch.device = CPU,
) -> tuple[pd.DataFrame, list[str] | None]:
    """Fit the pair in place to the feed's batches. Convergence is followed on some of `sample`.

    Returns:
        Each step's loss and its terms, in nats per token, and the sites that were still moving,
        or None if that was not looked into.
    """
    size = feed.data.size
    steps = recipe.count_steps(size)
    modules = pair.modules.cpu().eval()
    weigh = pair.weigh(recipe, sample.batch([0, 1]))
    convergence = Convergence(pair, sample.spread(FOLLOWED).batch(), recipe, steps, device)
    modules.to(device).train()
    optimiser = Optimiser(parameter_kinds(modules), recipe, size)
    elbo = make_elbo(recipe, feed.count_tokens())
    kept = torch.nn.ModuleDict({**modules, "convergence": convergence})
    history = checkpoint.restore(kept, optimiser.inner) if checkpoint else []
    feed.begin(modules, optimiser, elbo, len(history))
    svi = SVI(pair.model, pair.guide, optimiser, elbo)
    copies = recipe.particles if recipe.vectorize_particles else 1
    zeros = None
    with (
        pair.isolated(device=device),
        torch.enable_grad(),
        checkpoint.holding_signals() if checkpoint else nullcontext(),
        _progress_bar(len(history), convergence.end, verbose and feed.is_leader) as bar,
    ):
        for step, rows in islice(enumerate(feed.rows), len(history), None):
            if step >= convergence.end:
                break
            reseed(feed.noise_seed(step), device)
            batch = feed.data.batch(np.tile(rows, copies), step / steps, zeros)
            optimiser.set_rates(recipe.rate_factor(step, steps, convergence.end))
            with weigh:
                loss = svi.step(batch.to(device))
            zeros = _cleared(batch)
            history.append(elbo.per_token(batch))
            if not math.isfinite(loss):
                raise TrainingError(*_advice(step, history[-1]))
            if convergence.note(step, elbo.sites):
                feed.agree(convergence.buffers())
                bar.total = convergence.end
            bar.set_postfix_str(f"loss {history[-1]['loss']:.3f}", refresh=False)
            bar.update()
            if checkpoint and checkpoint.is_due and feed.is_leader:
                checkpoint.write(kept, optimiser.inner, history)
                if checkpoint.interrupted:
                    break
    feed.agree(modules.buffers())  # any that were replaced and not updated in place
    return pd.DataFrame(history).rename_axis("step"), convergence.moving()


@torch.inference_mode(False)
def end_training(
    pair: Pair, data: Dataset, recipe: Recipe, seed: int, device: torch.device = CPU
) -> None:
    """Make a pair ready to score documents, whichever loop trained it."""
    modules = pair.modules.cpu().eval()
    if getattr(pair.guide, "reads_outcomes", False):
        weigh = pair.weigh(recipe, data.batch([0, 1]))
        modules.to(device).train()
        with pair.isolated(seed, device), torch.enable_grad(), weigh:
            batches = shuffled(len(data), min(recipe.batch_size, len(data)), seed)
            _rehearse(pair, data, recipe, batches, device)
    modules.zero_grad()
    if not all(parameter.isfinite().all() for parameter in modules.cpu().eval().parameters()):
        raise TrainingError("The weights are not finite after the last step. ", *_LOWER_RATES)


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
    return f"The loss is not finite at step {step}{where}. ", *_LOWER_RATES
