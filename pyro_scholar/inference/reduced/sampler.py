"""Sample the small global latents of a fitted pair, and say whether the draws can be trusted."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from pyro_scholar.data.batch import Dataset
from pyro_scholar.errors import listing
from pyro_scholar.inference.diagnostics import diagnose
from pyro_scholar.inference.pair import Pair
from pyro_scholar.inference.reduced.chains import Chains
from pyro_scholar.inference.reduced.documents import Reducer
from pyro_scholar.inference.reduced.quadratic import Point, Quadratic
from pyro_scholar.inference.reduced.small import Small
from pyro_scholar.inference.reduced.split import Split, find_sampled, follow_to_documents, obstacle

CHAINS = 16
SHORTEST = 32  # draws in a chain, for its diagnostics to mean something
ROUGH_ROUNDS = 2  # which only find where the posterior lies
ROUGH_DRAWS = 4  # for each document
WARM_UP = 12  # transitions of the chains in each round
ATTEMPTS = 2
# The last round's draws for each document leave an error of up to half a standard deviation in a
# scale. A small corpus can afford more of them.
FEWEST_DRAWS, MOST_DRAWS = 20, 80
AFFORDABLE = 2**25  # draws x documents x words
DIRECT_COST = 50  # of a number that is read directly, in words

WANTED_ESS = 200  # of the worst number. The chains go on until they have it, or have done
MAX_GRADIENTS = 4000  # this much work,
HOPELESS = 2.0  # or still have this R-hat after a second stretch.

# Beyond any of these there are no intervals. Each is for the worst of up to thousands of numbers.
MAX_R_HAT = 1.1
MIN_ESS = 100
MAX_DIVERGED = 0.03
MAX_SHIFT = 8.0  # on real text, a spread's ranges from 0.5 to 6 between runs on one fit


@dataclass
class Sampled:
    """The posterior of the small global latents.

    Attributes:
        draws: {site: draws x ...}, in a random order. With a `problem`, only their centre.
        diagnostics: The worst `r_hat`, `ess` and `shift` of the sites, the share `diverged`, and
            the documents' `dispersion`.
        problem: Why there are no intervals, if there are none.
    """

    draws: dict[str, Tensor] = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)
    problem: str = ""


def sample_posterior(pair: Pair, data: Dataset, n_draws: int, seed: int) -> Sampled:
    """`data` is the whole training corpus."""
    with pair.isolated(seed), torch.no_grad():
        few = data.batch([0, 1])
        split = find_sampled(pair, few)
        if not split.shapes:
            return Sampled()
        start = split.flatten(pair.read(few)[0])
        try:
            follow_to_documents(split, data, start)
            problem = obstacle(split)
            if not problem:
                return _sample(pair, data, split, start, n_draws)
        except RuntimeError as error:  # such as a missing derivative. It must not cost the fit.
            problem = f"the model failed in the sampler ({str(error).splitlines()[0]:.200})"
        return Sampled(_by_site(split, start[None]), problem=problem)


def _sample(pair: Pair, data: Dataset, split: Split, start: Tensor, n_draws: int) -> Sampled:
    small = Small(split, data.batch(split.first_of), start)
    reducer = Reducer(pair, data, split)
    few = data.batch([0, 1])
    chains = Chains(small, torch.stack([split.flatten(pair.run(few)[0]) for _ in range(CHAINS)]))
    about = Point(start, split.story.inputs_at(small.batch, split.values(start)))
    for _ in range(ROUGH_ROUNDS):
        chains.aim_at(reducer.reduce(about, ROUGH_DRAWS))
        about = chains.warm_up(WARM_UP)

    cost = len(data) * (data.matrix.shape[1] + DIRECT_COST * len(split.direct))
    n_each = min(max(AFFORDABLE // cost, FEWEST_DRAWS), MOST_DRAWS)
    for _ in range(ATTEMPTS):
        quadratic = reducer.reduce(about, n_each)
        chains.aim_at(quadratic)
        about = chains.warm_up(WARM_UP)
        noise, free, sampled = _draw(chains, split, n_draws)
        sampled.diagnostics["dispersion"] = quadratic.dispersion
        if sampled.problem:
            break
        last = small.points(noise[-1])
        there = reducer.reduce(Point(last.free[0], last.inputs[0]), n_each // 2, only_slope=True)
        there.temper(quadratic.dispersion)
        shifts = _shifts(small, quadratic, there, noise, free)
        sampled.diagnostics["shift"] = max(shifts.values())
        moved = [name for name, shift in shifts.items() if not shift < MAX_SHIFT]
        if not moved:
            flat = free.flatten(0, 1)
            return replace(
                sampled, draws=_by_site(split, flat[torch.randperm(len(flat))[:n_draws]])
            )
        sampled.problem = f"the documents' likelihood is far from quadratic in {listing(moved)}"
    return replace(sampled, draws=_by_site(split, about.free[None]))


def _draw(chains: Chains, split: Split, n_draws: int) -> tuple[Tensor, Tensor, Sampled]:
    """The noise and the latents, each as draws x chains x numbers, and their diagnostics."""
    length = max(math.ceil(n_draws / CHAINS), SHORTEST)
    noise, free, diverged = [], [], []
    while True:
        for _ in range(length):
            diverged.append(chains.advance())
            noise.append(chains.state.position)
            free.append(chains.free)
        parts = torch.stack(free, 1).split(split.sizes, -1)
        # A site that never moves has NaN, and has not mixed.
        table = np.array([diagnose(part.numpy()) for part in parts])
        r_hats, sizes = np.nan_to_num(table[:, 0], nan=99.0), np.nan_to_num(table[:, 1])
        has_mixed = sizes.min() >= WANTED_ESS and r_hats.max() <= MAX_R_HAT
        is_hopeless = len(noise) > length and r_hats.max() > HOPELESS
        if has_mixed or is_hopeless or chains.n_gradients > MAX_GRADIENTS:
            break
        chains.lengthen_paths()
        length = SHORTEST

    share = float(torch.stack(diverged).float().mean())
    diagnostics = {"r_hat": float(r_hats.max()), "ess": float(sizes.min()), "diverged": share}
    is_poor = (r_hats > MAX_R_HAT) | (sizes < MIN_ESS)
    problem = ""
    if is_poor.any():
        problem = (
            f"the chains did not mix at {listing(np.array([*split.shapes])[is_poor].tolist())}"
        )
    elif share > MAX_DIVERGED:
        problem = f"{share:.0%} of the sampler's paths diverged"
    return torch.stack(noise), torch.stack(free), Sampled({}, diagnostics, problem)


def _shifts(
    small: Small, used: Quadratic, there: Quadratic, noise: Tensor, free: Tensor
) -> dict[str, float]:
    """How far each site would move if the quadratic had the true slope at one of the draws.

    To first order, a number moves by its covariance with the change in the log density. The result
    is the root mean square over a site's numbers, in their standard deviations.
    """
    slope, direct_slope = used.slopes_at(Point(there.about.free[None], there.about.inputs[None]))
    changes = []
    for positions in noise:
        step, direct_step = used.steps_to(small.points(positions))
        change = (step * (there.slope - slope)).sum((1, 2))
        changes.append(change + (direct_step * (there.direct_slope - direct_slope)).sum(1))
    change, flat = torch.cat(changes), free.flatten(0, 1)
    shifts = (change - change.mean()) @ (flat - flat.mean(0)) / (len(flat) * flat.std(0))
    by_site = small.split.by_site(shifts.nan_to_num(99.0))
    return {name: float(part.square().mean().sqrt()) for name, part in by_site.items()}


def _by_site(split: Split, free: Tensor) -> dict[str, Tensor]:
    parts = zip(split.shapes.items(), free.split(split.sizes, 1), strict=True)
    return {n: split.transforms[n](part.reshape(-1, *shape)).clone() for (n, shape), part in parts}
