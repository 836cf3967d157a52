"""Draws that are the same in every run, so that a document scores the same in any batch."""

from __future__ import annotations

import zlib
from typing import Any

import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyro_scholar.core.sites import is_latent, is_per_document, unwrap


class FixedNoise(Messenger):
    """Give each latent a value that depends on its posterior and the draw's number alone."""

    def __init__(self, draw: int | None, device: torch.device | str = "cpu") -> None:
        super().__init__()
        self.draw, self.device = draw, device

    def _pyro_sample(self, msg: Any) -> None:
        if not is_latent(msg) or msg["value"] is not None:
            return
        noise = None
        if self.draw is not None and is_per_document(msg):
            # Draws come in opposite pairs, which halves the noise of an average over them.
            seed = zlib.crc32(f"{msg['name']} {self.draw // 2}".encode())
            generator = torch.Generator().manual_seed(seed)
            noise = torch.randn(msg["fn"].event_shape, generator=generator) * (-1) ** self.draw
            noise = noise.to(self.device)
        value = from_noise(msg["fn"], noise)
        msg["value"] = None if value is None else value.expand(msg["fn"].shape())


def from_noise(posterior: Any, noise: Tensor | None) -> Tensor | None:
    """Push standard normal noise through a posterior. None leaves Pyro to draw as usual."""
    posterior = unwrap(posterior)
    if hasattr(posterior, "choose"):
        return posterior.choose(noise)
    if isinstance(posterior, torch.distributions.TransformedDistribution):
        transforms = torch.distributions.ComposeTransform(posterior.transforms)
        if noise is not None:
            noise = noise.flatten()[: transforms.inverse_shape(noise.shape).numel()].reshape(
                transforms.inverse_shape(noise.shape)
            )
        value = from_noise(posterior.base_dist, noise)
        return None if value is None else transforms(value)
    if noise is None or isinstance(posterior, dist.Delta):
        return posterior.mean
    if hasattr(posterior, "from_noise"):
        return posterior.from_noise(
            noise.flatten()[: posterior.loc.numel()].view(-1, posterior.loc.shape[1])
        )
    if isinstance(posterior, torch.distributions.Normal):
        return posterior.loc + posterior.scale * noise
    if hasattr(posterior, "scale_tril"):
        return posterior.loc + (posterior.scale_tril @ noise[..., None])[..., 0]
    return None
