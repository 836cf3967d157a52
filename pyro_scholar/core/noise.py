"""Runs whose noise is fixed, so that a document scores the same in any batch."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import LowRankMultivariateNormal, MultivariateNormal, Normal

from pyro_scholar.core.sites import Sites, is_latent, is_per_document, unwrap

NORMALS = Normal, MultivariateNormal, LowRankMultivariateNormal


class FixedNoise(Messenger):
    """Give each latent the value that its posterior makes of given noise.

    `noise_of(site)` gives standard normal noise in the shape of one value, which all documents
    share, or None for the posterior's centre. A site in `given` has that value.
    """

    def __init__(
        self, noise_of: Callable[[Any], Tensor | None], given: Mapping[str, Tensor] | None = None
    ) -> None:
        super().__init__()
        self.given = given or {}
        self.noise_of = noise_of

    def _pyro_sample(self, msg: Any) -> None:
        if not is_latent(msg) or msg["value"] is not None:
            return
        if msg["name"] in self.given:
            msg["value"] = self.given[msg["name"]]
            return
        posterior = msg["fn"]
        if isinstance(unwrap(posterior), dist.Delta):
            return
        value = _from_noise(posterior, self.noise_of(msg))
        if value is not None:
            msg["value"] = value.expand(posterior.shape())


def fixed_draw(draw: int | None, device: torch.device | str = "cpu") -> FixedNoise:
    """Global latents at their centres, and the documents' at that draw of a fixed series.

    With no `draw`, the documents' latents are at their centres too.
    """

    def noise_of(site: Any) -> Tensor | None:
        if draw is None or not is_per_document(site):
            return None
        # Draws come in opposite pairs, which halves the noise of an average over them.
        seed = zlib.crc32(f"{site['name']} {draw // 2}".encode())
        noise = torch.randn(site["fn"].event_shape, generator=torch.Generator().manual_seed(seed))
        return (-noise if draw % 2 else noise).to(device)

    return FixedNoise(noise_of)


def _from_noise(posterior: Any, noise: Tensor | None) -> Tensor | None:
    """None, for a posterior that is no map of a Normal, leaves Pyro to draw as usual."""
    posterior = unwrap(posterior)
    if hasattr(posterior, "from_noise"):
        return posterior.from_noise(noise)
    if isinstance(posterior, torch.distributions.TransformedDistribution):
        onto = torch.distributions.ComposeTransform(posterior.transforms)
        if noise is not None:
            shape = onto.inverse_shape(noise.shape)
            noise = noise.flatten()[: shape.numel()].reshape(shape)
        value = _from_noise(posterior.base_dist, noise)
        return None if value is None else onto(value)
    if noise is None or isinstance(posterior, dist.Delta):
        return posterior.mean
    if isinstance(posterior, Normal):
        return posterior.loc + posterior.scale * noise
    if isinstance(posterior, MultivariateNormal | LowRankMultivariateNormal):
        return posterior.loc + (posterior.scale_tril @ noise[..., None])[..., 0]
    return None


class _Enough(BaseException):
    """Ends a run. A model's own `except Exception` does not catch it."""


class Until(Messenger):
    """End the run inside this block once it has passed the sites of these names."""

    def __init__(self, names: Collection[str]) -> None:
        super().__init__()
        self.names = names
        self.sites: Sites = {}

    def _pyro_post_sample(self, msg: Any) -> None:
        if msg["name"] in self.names:
            self.sites.setdefault(msg["name"], msg)
            if len(self.sites) == len(self.names):
                raise _Enough

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        super().__exit__(kind, error, traceback)
        return kind is _Enough
