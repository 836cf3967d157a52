"""Pyro's NUTS on a model's own joint density, started from the guide."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from pyro.infer import NUTS
from pyro.ops.stats import effective_sample_size, split_gelman_rubin
from scipy import stats
from torch import Tensor
from tqdm.auto import tqdm

from pyro_scholar.data.batch import Batch
from pyro_scholar.errors import InputError
from pyro_scholar.inference.joint import Joint
from pyro_scholar.inference.pair import Pair, reseed
from pyro_scholar.inference.whitening import Whitening, by_axis, with_correlations

# Warm-up's stages before the last: its share, the depth of its trees, and whether the coordinates
# that it leaves have correlations. Pyro adapts only the step size.
STAGES = ((0.1, 5, False), (0.15, 5, False), (0.35, 6, True))
DEPTH = 7
LEAST_STAGE = 5  # draws from which to learn coordinates


class Plan(NamedTuple):
    chains: int
    warmup: int
    draws: int  # in each chain
    target_accept: float
    seed: int
    verbose: bool


def sample(
    pair: Pair, batch: Batch, names: Collection[str], kept: Collection[str], plan: Plan
) -> tuple[dict[str, np.ndarray], int]:
    """{site: chains x draws x ...}, and how many of those draws diverged. `kept` is `Joint`'s."""
    found: dict[str, np.ndarray] = {}
    divergences = 0
    total, interval = plan.chains * (plan.warmup + plan.draws), 0.2 if sys.stderr.isatty() else 2.0
    bar = tqdm(
        total=total, desc="NUTS", unit="draw", disable=not plan.verbose, mininterval=interval
    )
    with bar, pair.isolated(), torch.enable_grad():
        joint = Joint(pair.model, batch, pair.read(batch)[0], kept)
        for number, seed in enumerate(
            np.random.SeedSequence(plan.seed).generate_state(plan.chains)
        ):
            reseed(int(seed))
            with torch.no_grad():
                chain = _Chain(joint, joint.flatten(pair.run(batch)[0]), plan, bar)
            for draw, z in enumerate(chain.run()):
                with torch.no_grad():
                    joint.potential(z)
                for name in names:
                    value = joint.values[name].numpy(force=True)
                    if name not in found:
                        found[name] = np.empty((plan.chains, plan.draws, *value.shape), value.dtype)
                    found[name][number, draw] = value
            divergences += chain.divergences
    return found, divergences


class _Chain:
    def __init__(self, joint: Joint, z: Tensor, plan: Plan, bar: Any) -> None:
        if not joint.potential(z).isfinite():
            raise InputError("NUTS cannot start: the model's density at the fit is not finite.")
        self.joint, self.z, self.plan, self.bar = joint, z, plan, bar
        self.step_size, self.divergences = 0.25, 0

    def run(self) -> Iterator[Tensor]:
        """Warm up, and then yield the draws."""
        whitening = by_axis(self.joint, self.z[None], torch.full_like(self.z, 0.1))
        left = self.plan.warmup
        for share, depth, full in STAGES:
            if (steps := int(share * self.plan.warmup)) >= LEAST_STAGE:
                draws = torch.stack(list(self._stage(whitening, depth, steps, 0)))[steps // 4 :]
                whitening = by_axis(self.joint, draws, whitening.scale)
                if full:
                    whitening = with_correlations(self.joint, draws, whitening.scale)
                left -= steps
        for step, z in enumerate(self._stage(whitening, DEPTH, left, self.plan.draws)):
            if step >= left:
                yield z

    def _stage(self, whitening: Whitening, depth: int, warmup: int, draws: int) -> Iterator[Tensor]:
        origin = self.z
        kernel = NUTS(
            potential_fn=lambda at: self.joint.potential(origin + whitening(at["u"])),
            step_size=self.step_size,
            adapt_mass_matrix=False,
            target_accept_prob=self.plan.target_accept,
            max_tree_depth=depth,
        )
        kernel.initial_params = at = {"u": torch.zeros_like(origin)}
        kernel.setup(warmup)
        for _ in range(warmup + draws):
            at = kernel.sample(at)
            self.z = origin + whitening(at["u"].detach())
            self.bar.update()
            yield self.z
        self.step_size = kernel.step_size
        if draws:
            self.divergences = len(kernel.diagnostics()["divergences"])


def diagnose(draws: np.ndarray) -> tuple[float, float]:
    """The worst split R-hat and effective size of a site's numbers, from their normalised ranks.

    Numbers that never move are left out. If none does, both are NaN.
    """
    chains, length = draws.shape[:2]
    size = chains * length
    flat = draws.reshape(size, -1)
    flat = flat[:, (flat != flat[0]).any(0)]
    if not flat.size:
        return np.nan, np.nan
    r_hats, sizes = [], []
    for part in np.array_split(flat, 1 + flat.shape[1] // 500, axis=1):
        ranks = torch.from_numpy((stats.rankdata(part, axis=0) - 3 / 8) / (size + 1 / 4))
        scores = torch.special.ndtri(ranks).reshape(chains, length, -1)
        r_hats.append(split_gelman_rubin(scores))
        sizes.append(effective_sample_size(scores))
    # Draws that alternate can give an estimate of any size or sign. This is Stan's cap.
    most = size * np.log10(size)
    ess = torch.cat(sizes).nan_to_num(1.0)
    return float(torch.cat(r_hats).max()), float(ess.where(ess > 0, most).clamp(max=most).min())
