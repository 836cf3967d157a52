"""Improve each document's posterior beyond the encoder's, with a few more SVI steps."""

from __future__ import annotations

import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.nn import PyroModule
from pyro.optim import Adam
from torch import Tensor, nn

from pyro_scholar.core.noise import fixed_draw
from pyro_scholar.core.sites import Sites, is_discrete, is_latent, is_per_document
from pyro_scholar.data.batch import Batch
from pyro_scholar.errors import InputError, Option, listing
from pyro_scholar.inference.pair import Pair
from pyro_scholar.inference.sampling import base_of

RATE = 0.1  # in standard deviations of the encoder's posterior
FIRST_DRAW = 10**6  # apart from the draws that results are read from


def refine(pair: Pair, batch: Batch, steps: int) -> Pair:
    """The same model with a guide for this batch alone. The model's weights stay as they are.

    Adam treats each number apart and all documents share their noise, so a document's result
    does not depend on its batch.
    """
    with pair.isolated(device=batch.rows.device), torch.enable_grad():
        guide = _LocalGuide(pair.read(batch)[1])
        model = pyro.poutine.block(pair.model, hide_types=["param"])
        svi = SVI(model, guide, Adam({"lr": RATE}), Trace_ELBO())
        for step in range(steps):
            with fixed_draw(FIRST_DRAW + step, batch.rows.device):
                svi.step(batch)
        pair.model.zero_grad()
    return Pair(pair.model, guide)


class _LocalGuide(PyroModule):
    """Global latents at their centres, and a free posterior for each latent of each document."""

    def __init__(self, sites: Sites) -> None:
        super().__init__(name="refined")
        latents = {name: site for name, site in sites.items() if is_latent(site)}
        if discrete := [name for name, site in latents.items() if is_discrete(site)]:
            problem = f"A posterior that sums over {listing(discrete)} cannot be refined. Set "
            raise InputError(problem, Option("refine_steps", 0), ".")
        self.fixed = {n: s for n, s in latents.items() if not is_per_document(s)}
        self.names = [name for name in latents if name not in self.fixed]
        self.posteriors = PyroModule[nn.ModuleList](_Local(latents[n]["fn"]) for n in self.names)

    def forward(self, batch: Batch) -> None:
        for name, site in self.fixed.items():
            value = site["value"].detach()
            pyro.sample(name, dist.Delta(value, event_dim=site["fn"].event_dim))
        with batch.plate:
            for name, posterior in zip(self.names, self.posteriors, strict=True):
                pyro.sample(name, posterior())


class _Local(PyroModule):
    """A Normal that starts at the encoder's posterior. It is diagonal, unless that has a `root`."""

    def __init__(self, posterior: dist.Distribution) -> None:
        super().__init__()
        base, self.transforms = base_of(posterior)
        self.loc: Tensor = base.mean.detach()
        self.scale: Tensor = base.stddev.detach()
        self.root = posterior.root.detach() if hasattr(posterior, "root") else None
        self.shift = nn.Parameter(torch.zeros_like(self.loc))
        self.stretch = nn.Parameter(torch.zeros_like(self.loc))

    def forward(self) -> dist.Distribution:
        if self.root is None or self.loc.dim() != 2:
            loc, scale = self.loc + self.scale * self.shift, self.scale * self.stretch.exp()
            normal = dist.Normal(loc, scale).to_event(self.loc.dim() - 1)
        else:
            lower = torch.linalg.cholesky_ex(self.root @ self.root.mT).L
            loc = self.loc + (lower @ self.shift[..., None])[..., 0]
            normal = dist.MultivariateNormal(loc, scale_tril=lower * self.stretch.exp()[:, None])
        return dist.TransformedDistribution(normal, self.transforms) if self.transforms else normal
