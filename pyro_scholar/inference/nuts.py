"""Pyro's NUTS on a model's own joint density, started from the guide.

It runs in coordinates in which the posterior is nearly round, found from the joint's own curvature.
A guide cannot give them: it has no scale for a point estimate, and none for the ridges along which
a global latent moves together with every document's.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from pyro.infer import NUTS
from torch import Tensor
from tqdm.auto import tqdm

from pyro_scholar.data.batch import Batch
from pyro_scholar.errors import InputError
from pyro_scholar.inference.joint import Joint
from pyro_scholar.inference.pair import Pair, reseed

# Warm-up's stages before the last: its share, the depth of its trees, and whether the coordinates
# that it leaves have correlations. Pyro adapts only the step size.
STAGES = ((0.1, 5, False), (0.15, 5, False), (0.35, 6, True))
DEPTH = 7
LEAST_STAGE = 5  # draws from which to learn coordinates
MAX_DENSE = 1000  # global numbers with a full covariance
MAX_CROSS = 2**21  # those, times the numbers of all documents
MAX_WIDTH = 100  # numbers of one document with a full covariance
POINTS = 16  # over which curvature is averaged
STEP = 0.05  # of finite differences, as a share of an axis's scale
FLATTEST = 0.01  # the least curvature to believe, as a share of that along one axis


class Schedule(NamedTuple):
    chains: int
    warmup: int
    draws: int  # in each chain
    target_accept: float
    seed: int
    verbose: bool


def sample(
    pair: Pair, batch: Batch, names: Collection[str], kept: Collection[str], schedule: Schedule
) -> tuple[dict[str, np.ndarray], int]:
    """{site: chains x draws x ...}, and how many of those draws diverged. `kept` is `Joint`'s."""
    found: dict[str, np.ndarray] = {}
    divergences = 0
    total = schedule.chains * (schedule.warmup + schedule.draws)
    interval = 0.2 if sys.stderr.isatty() else 2.0
    bar = tqdm(
        total=total, desc="NUTS", unit="draw", disable=not schedule.verbose, mininterval=interval
    )
    with bar, pair.isolated(), torch.enable_grad():
        joint = Joint(pair.model, batch, pair.read(batch)[0], kept)
        for number, seed in enumerate(
            np.random.SeedSequence(schedule.seed).generate_state(schedule.chains)
        ):
            reseed(int(seed))
            with torch.no_grad():
                chain = _Chain(joint, joint.flatten(pair.run(batch)[0]), schedule, bar)
            for draw, z in enumerate(chain.run()):
                with torch.no_grad():
                    joint.potential(z)
                for name in names:
                    value = joint.values[name].numpy(force=True)
                    if name not in found:
                        found[name] = np.empty(
                            (schedule.chains, schedule.draws, *value.shape), value.dtype
                        )
                    found[name][number, draw] = value
            divergences += chain.divergences
    return found, divergences


class _Chain:
    def __init__(self, joint: Joint, z: Tensor, schedule: Schedule, bar: Any) -> None:
        if not joint.potential(z).isfinite():
            raise InputError("NUTS cannot start: the model's density at the fit is not finite.")
        self.joint, self.z, self.schedule, self.bar = joint, z, schedule, bar
        self.step_size, self.divergences = 0.25, 0

    def run(self) -> Iterator[Tensor]:
        """Warm up, and then yield the draws."""
        whitening = by_axis(self.joint, self.z[None], torch.full_like(self.z, 0.1))
        left = self.schedule.warmup
        for share, depth, full in STAGES:
            if (steps := int(share * self.schedule.warmup)) >= LEAST_STAGE:
                draws = torch.stack(list(self._stage(whitening, depth, steps, 0)))[steps // 4 :]
                whitening = by_axis(self.joint, draws, whitening.scale)
                if full:
                    whitening = with_correlations(self.joint, draws, whitening.scale)
                left -= steps
        for step, z in enumerate(self._stage(whitening, DEPTH, left, self.schedule.draws)):
            if step >= left:
                yield z

    def _stage(self, whitening: Whitening, depth: int, warmup: int, draws: int) -> Iterator[Tensor]:
        origin = self.z
        kernel = NUTS(
            potential_fn=lambda at: self.joint.potential(origin + whitening(at["u"])),
            step_size=self.step_size,
            adapt_mass_matrix=False,
            target_accept_prob=self.schedule.target_accept,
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


@dataclass
class Whitening:
    """A linear map from round coordinates to steps in a `Joint`'s.

    Attributes:
        scale: For each number. It is applied last.
        dense, root: The places of some global numbers, and a root of their covariance.
        roots: For each document, a root of its covariance given the global latents.
        cross: How the documents' numbers follow the round coordinates at `dense`.
    """

    scale: Tensor
    dense: Tensor | None = None
    root: Tensor | None = None
    roots: Tensor | None = None
    cross: Tensor | None = None

    def __call__(self, u: Tensor) -> Tensor:
        if self.dense is None or self.root is None or self.roots is None or self.cross is None:
            return self.scale * u
        shared, own = u.to(self.root).split([len(u) - len(self.cross), len(self.cross)])
        chosen = shared[self.dense]
        own = (self.roots * own.view(len(self.roots), 1, -1)).sum(-1).flatten()
        parts = shared.index_copy(0, self.dense, self.root @ chosen), own + self.cross @ chosen
        return self.scale * torch.cat(parts)


def by_axis(joint: Joint, points: Tensor, scale: Tensor) -> Whitening:
    """Scales at which each row of the curvature has a length near 1, over these points."""
    points = _some(points)
    slopes = [joint.gradient(z) for z in points]
    for _ in range(3):
        squares = torch.zeros_like(scale)
        for probe in range(POINTS):
            at, step = probe % len(points), scale * (torch.randint(2, scale.shape) - 0.5)
            squares += (2 * scale * (joint.gradient(points[at] + step) - slopes[at])).square()
        scale = scale * (squares / POINTS).pow(-0.25).clamp(0.01, 4)
    return Whitening(scale)


def with_correlations(joint: Joint, points: Tensor, scale: Tensor) -> Whitening:
    """Invert the curvature, whose only large block is that of the global latents."""
    if not 0 < joint.width <= MAX_WIDTH:
        return Whitening(scale)
    n_shared, size, centre = joint.n_shared, len(joint.batch), points.mean(0)

    def curvature(z: Tensor, slope: Tensor, places: Tensor | slice) -> Tensor:
        moved = z.clone()
        moved[places] += STEP * scale[places]
        return (scale * (joint.gradient(moved) - slope) / STEP).float()

    def blocks(z: Tensor) -> Tensor:
        """Documents are independent given the rest, so one step serves them all."""
        slope = joint.gradient(z)
        axes = [slice(n_shared + axis, None, joint.width) for axis in range(joint.width)]
        return torch.stack([curvature(z, slope, a)[n_shared:].view(size, -1) for a in axes], -1)

    # A document's curvature varies much over its posterior, so it is averaged.
    some = _some(points)
    roots = _root(sum(map(blocks, some[1:]), blocks(some[0])) / len(some))
    dense, slope = _smallest_sites(joint), joint.gradient(centre)
    rows = torch.empty(len(dense), len(scale), dtype=torch.float32)
    for row, place in enumerate(dense):
        rows[row] = curvature(centre, slope, place)
    pull = roots.mT @ rows[:, n_shared:].T.reshape(size, joint.width, len(dense))
    root = _root(rows[:, dense] - pull.flatten(0, 1).T @ pull.flatten(0, 1))
    return Whitening(scale, dense, root, roots, -(roots @ pull).flatten(0, 1) @ root)


def _some(points: Tensor) -> Tensor:
    return points[:: -(-len(points) // POINTS)]


def _smallest_sites(joint: Joint) -> Tensor:
    room = min(MAX_DENSE, MAX_CROSS // (len(joint.batch) * joint.width))
    places = [torch.arange(0)]
    for site in sorted(torch.arange(joint.n_shared).split(list(joint.shared.values())), key=len):
        if (room := room - len(site)) >= 0:
            places.append(site)
    return torch.cat(places)


def _root(curvature: Tensor) -> Tensor:
    values, axes = torch.linalg.eigh((curvature + curvature.mT).double() / 2)
    return (axes * values.abs().clamp(min=FLATTEST).rsqrt()[..., None, :]).float()
