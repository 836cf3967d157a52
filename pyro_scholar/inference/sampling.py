"""Many draws from a guide, from few runs that each stop once they have what is wanted."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

from pyro_scholar.core.noise import NORMALS, FixedNoise, Until
from pyro_scholar.core.sites import Sites, is_per_document, unwrap
from pyro_scholar.data.batch import Batch
from pyro_scholar.inference.pair import Pair, reseed

MAX_SERIES = 2**19  # numbers of a site's noise, for all draws, that are made at once
MAX_SOBOL = 32  # dimensions, beyond which they come in correlated pairs
MAX_CELLS = 2**23  # that a vectorised run may be expected to hold


def base_of(posterior: Any) -> tuple[Any, list[Any]]:
    """The innermost distribution, and the maps that carry it to this one."""
    base = unwrap(posterior)
    maps: list[Any] = []
    while hasattr(base, "transforms"):
        maps = [*base.transforms, *maps]
        base = unwrap(base.base_dist)
    return base, maps


class Noise:
    """The noise of `n` draws, which depends on a site's name and the draw's number alone.

    So a draw is the same wherever its run stops, and a document gets the same draws in any batch.

    Args:
        even: Use a Sobol sequence, whose quantiles are steadier than those of independent draws.
        given: {site: rows x ...} of joint draws, which those sites take in place of the guide's.
            Each row is used once before any is used again.
    """

    def __init__(
        self, n: int, seed: int = 0, even: bool = False, given: Mapping[str, Tensor] | None = None
    ) -> None:
        self.given = given or {}
        n_rows = max(map(len, self.given.values()), default=1)
        self.rows = torch.from_numpy(np.resize(np.random.default_rng(seed).permutation(n_rows), n))
        self.n = n
        self.seed = seed
        self.even = even
        self.series: dict[str, Tensor] = {}

    def run(
        self, pair: Pair, batch: Batch, names: Collection[str], draws: range, at: Any = 0
    ) -> Sites:
        """These sites in the draw `draws[at]`. A latent's `fn` is its posterior."""

        def noise_of(site: Any) -> Tensor:
            name, posterior = site["name"], site["fn"]
            shape = posterior.event_shape if is_per_document(site) else posterior.shape()
            if isinstance(base_of(posterior)[0], NORMALS) or hasattr(posterior, "from_noise"):
                noise = self._noise(name, shape.numel(), draws)[at]
                return noise.reshape(shape).to(batch.rows.device)
            # It takes no noise. Pyro draws it, which a vectorised run refuses to do.
            draw = draws[at if isinstance(at, int) else 0]
            reseed(int(self._generator(name, draw).integers(2**32)))
            return torch.zeros(shape)

        rows = self.rows[draws.start : draws.stop]
        given = {name: values[rows % len(values)][at] for name, values in self.given.items()}
        with Until(names) as run, FixedNoise(noise_of, given):
            pair.run(batch)
        return run.sites

    def _generator(self, name: str, draw: int = -1) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(name.encode()), draw + 1, self.seed])

    def _noise(self, name: str, width: int, draws: range) -> Tensor:
        dtype = torch.get_default_dtype()
        if self.n * width > MAX_SERIES:
            rows = [self._generator(name, draw).standard_normal(width) for draw in draws]
            return torch.from_numpy(np.stack(rows)).to(dtype)
        if name not in self.series:
            self.series[name] = self._series(self._generator(name), width).to(dtype)
        return self.series[name][draws.start : draws.stop]

    def _series(self, generator: np.random.Generator, width: int) -> Tensor:
        if not self.even or not width:
            return torch.from_numpy(generator.standard_normal((self.n, width)))
        # Sites take the sequence's dimensions in turn. Later dimensions come in correlated pairs,
        # so beyond those each number is only spread evenly by itself.
        used = sum(series.shape[1] for series in self.series.values())
        if used + width <= MAX_SOBOL:
            engine = SobolEngine(MAX_SOBOL, scramble=True, seed=self.seed)
            slices = (
                engine.draw(self.n, dtype=torch.float64)[:, used:][:, :width] * self.n
            ).floor()
        else:
            slices = torch.from_numpy(generator.random((self.n, width)).argsort(0)).double()
        return torch.special.ndtri((slices + 0.5) / self.n)


def joint_draws(
    pair: Pair, batch: Batch, names: Collection[str], noise: Noise, reach: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """{site: draws x ...}. A run costs mostly Python's time, so `vmap` makes many draws in each.

    A pair that `vmap` cannot follow, say for a branch on a latent's value, runs once for each draw.
    The two ways round differently, so calls that must agree choose by the same sites, `reach`.
    """

    def values(wanted: Collection[str], draws: range, at: Any = 0) -> dict[str, Tensor]:
        return {n: s["value"] for n, s in noise.run(pair, batch, wanted, draws, at).items()}

    def together(wanted: Collection[str], draws: range) -> dict[str, Tensor]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            return torch.vmap(lambda at: values(wanted, draws, at))(torch.arange(len(draws)))

    with pair.isolated(), torch.no_grad():
        first = values(reach or names, range(1))
        cells = sum(value.numel() for value in first.values()) + np.prod(batch.counts.shape)
        step = max(1, int(MAX_CELLS // cells))
        try:
            together(first, range(1))
        except Exception:  # the ordinary run has passed, so this is no fault of the pair
            step = 1
        found = {
            n: np.empty((noise.n, *first[n].shape), first[n].numpy(force=True).dtype) for n in names
        }
        try:
            for start in range(0, noise.n, step):
                draws = range(start, min(start + step, noise.n))
                for name, value in (values if step == 1 else together)(names, draws).items():
                    found[name][start : draws.stop] = value.numpy(force=True)
        finally:
            values(first, range(1))  # so that the pair holds no tensor of a finished `vmap`
    return found
