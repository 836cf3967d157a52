"""The model that remains: the sampled latents' own priors, and a quadratic for the documents."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyro_scholar.data.batch import Batch
from pyro_scholar.inference.reduced.coordinates import Unchanged, coordinates_for
from pyro_scholar.inference.reduced.quadratic import Point, Quadratic
from pyro_scholar.inference.reduced.split import Split, global_terms
from pyro_scholar.inference.reduced.story import log_term

NUDGE = 0.02  # the step of finite differences


class Small:
    """Its methods take a row for each chain. `noise` is a position in the sites' coordinates.

    Args:
        batch: One document for each row of the split.
    """

    def __init__(self, split: Split, batch: Batch, start: Tensor) -> None:
        self.split = split
        self.story = split.story
        self.batch = batch
        sites = self.story.origin(batch, split.values(start)).sites
        self.coordinates = {name: coordinates_for(sites[name]["fn"]) for name in split.shapes}
        self.terms = global_terms(split, sites)
        self.needed = {*self.terms, *(site for site, _ in self.story.inputs)}
        self.is_vectorised = True
        try:
            self.points(self.to_noise(start.expand(2, -1)))
        except Exception:  # the ordinary run has passed, so this is no fault of the model
            self.is_vectorised = False

    def to_noise(self, free: Tensor) -> Tensor:
        def of_one(row: Tensor) -> tuple[Tensor]:
            sites = self.story.origin(self.batch, self.split.values(row), self.terms).sites
            parts = self.split.by_site(row).items()
            noise = [self.coordinates[name].to_noise(sites[name]["fn"], x) for name, x in parts]
            return (torch.cat([part.flatten() for part in noise]),)

        return self._each(of_one, free)[0]

    def points(self, noise: Tensor) -> Point:
        _, free, inputs = self._each(self._run, noise)
        return Point(free, inputs)

    def density(
        self, quadratic: Quadratic, noise: Tensor, nudge: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The log density, and its gradient: by the `nudge` if there is one, or by the noise."""
        leaves = [each.detach() for each in (noise, nudge) if each is not None]
        leaves[-1].requires_grad_()
        try:
            with torch.enable_grad():
                prior, free, inputs = self._each(self._run, *leaves)
        except torch.linalg.LinAlgError:  # a wild step has left a covariance with no root
            return torch.full([len(noise)], -torch.inf).double(), torch.zeros_like(noise)
        likelihood, slope, direct_slope = quadratic.at(Point(free.detach(), inputs.detach()))
        with torch.enable_grad():
            total = prior.sum() + (slope * inputs).sum()
            total = total + (direct_slope * free[:, quadratic.direct]).sum()
        return prior.detach() + likelihood, torch.autograd.grad(total, leaves[-1])[0]

    def learn_evidence(self, quadratic: Quadratic, free: Tensor) -> None:
        """Give each site's coordinates the curvature of all that lies below it, near `free`.

        Later sites go first, as evidence passes through them to their parents.
        """
        places = self.split.by_site(torch.arange(free.shape[1]))
        for name, coordinates in reversed(self.coordinates.items()):
            if not coordinates.width:
                continue
            noise = self.to_noise(free)
            rows = places[name].reshape(-1, coordinates.width)
            slope = self.density(quadratic, noise, torch.zeros_like(noise))[1][:, rows]
            columns = []
            for column in rows.T:
                # One step serves all rows. What they do to each other cancels, by random signs.
                signs = torch.randn(len(noise), len(column)).sign()
                nudge = torch.zeros_like(noise).index_copy(1, column, NUDGE * signs)
                moved = self.density(quadratic, noise, nudge)[1][:, rows]
                columns.append(((slope - moved) * signs[..., None]).mean(0) / NUDGE)
            precision = torch.stack(columns, -1).nan_to_num(0.0, 0.0, 0.0)
            slope = slope.mean(0).nan_to_num(0.0, 0.0, 0.0)
            coordinates.learn((precision + precision.mT) / 2, slope, free[:, rows].mean(0))

    def _run(self, noise: Tensor, nudge: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """For one chain: the log prior of the noise, the latents, and the inputs."""
        nudges = None if nudge is None else self.split.by_site(nudge)
        draw = _FromNoise(self.split, self.coordinates, self.split.by_site(noise), nudges)
        run = self.story.origin(self.batch, {}, self.needed, draw)
        terms = [*draw.terms]
        terms += [log_term(run.sites[name]) for name in self.terms if name not in draw.free]
        prior = torch.stack([term.sum(dtype=torch.float64) for term in terms]).sum()
        free = torch.cat([draw.free[name].flatten() for name in self.split.shapes])
        return prior, free, self.story.inputs_of(run, len(self.batch))

    def _each(self, function: Callable[..., tuple[Tensor, ...]], *rows: Tensor) -> list[Tensor]:
        if self.is_vectorised:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")
                return list(torch.vmap(function)(*rows))
        results = [function(*each) for each in zip(*rows, strict=True)]
        return [torch.stack(parts) for parts in zip(*results, strict=True)]


class _FromNoise(Messenger):
    """Gives the sampled sites their values. A nudge is felt only by what lies below its site."""

    def __init__(
        self,
        split: Split,
        coordinates: dict[str, Unchanged],
        noise: dict[str, Tensor],
        nudges: dict[str, Tensor] | None,
    ) -> None:
        super().__init__()
        self.transforms = split.transforms
        self.coordinates = coordinates
        self.noise = noise
        self.nudges = nudges
        self.free: dict[str, Tensor] = {}
        self.terms: list[Tensor] = []

    def _pyro_sample(self, msg: Any) -> None:
        name = msg["name"]
        if name not in self.noise:
            return
        free, log_jacobian = self.coordinates[name].from_noise(msg["fn"], self.noise[name])
        transform = self.transforms[name]
        msg["value"] = transform(free)
        self.terms += [log_term(msg), torch.as_tensor(log_jacobian)]
        if msg["value"] is not free:
            self.terms.append(transform.log_abs_det_jacobian(free, msg["value"]))
        if self.nudges:
            free = free + self.nudges[name]
            msg["value"] = transform(free)
        self.free[name] = free
