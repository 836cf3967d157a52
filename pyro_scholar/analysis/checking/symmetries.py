"""What documents cannot decide about a model's latents, found by changing them and looking."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import chain, combinations, islice
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import constraints

from pyro_scholar.analysis.checking.simulation import Simulation, run_model
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.core.sites import (
    Sites,
    is_deterministic,
    is_discrete,
    is_latent,
    is_per_document,
    is_real,
    support_of,
    word_probs,
)
from pyro_scholar.inference.pair import isolated, reseed

DOCUMENTS = 100  # that a change is tried on
TRIALS = 256  # the most subsets that a search tries
Values = dict[str, Tensor]


@dataclass
class Symmetry:
    """How one site is to be compared. Axes count from 0, documents included.

    Attributes:
        topic_axes: The axes that follow the order of the topics.
        centred: The axes, with their names, along which a constant changes nothing.
        partner: A site that can change sign with this one.
        scaled: Whether the two can also trade their scale.
        left_out: Why it cannot be compared.
    """

    per_document: bool = False
    topic_axes: list[int] = field(default_factory=list)
    centred: dict[int, str] = field(default_factory=dict)
    partner: str | None = None
    scaled: bool = False
    left_out: str = ""


def find_symmetries(fit: Fitted, truth: Simulation) -> dict[str, Symmetry]:
    """For every global site, each latent of the documents, and theta."""
    with isolated(dtype=torch.float64), torch.no_grad():
        probe = _Probe(fit, truth)
        found = {name: Symmetry(is_per_document(probe.base[name])) for name in probe.values}
        for name in probe.latents:
            if is_discrete(probe.base[name]):
                found[name].left_out = "it is discrete"
        _find_topic_axes(probe, found)
        _find_shifts(probe, found)
        _find_products(probe, found)
    return found


def used_rows(fit: Fitted, truth: Simulation) -> dict[str, np.ndarray]:
    """For global sites with rows that no document reads, such as unseen groups', the other rows."""
    with isolated(dtype=torch.float64), torch.enable_grad():
        probe = _Probe(fit, truth)
        given = {n: probe.values[n].requires_grad_() for n in probe.shared if probe.values[n].dim()}
        used = {name: np.zeros(len(value), bool) for name, value in given.items()}
        for batch in probe.data.batches() if given else ():
            probe.batch = batch
            sites = filter(is_per_document, probe.run(given).values())
            total: Any = sum(s["fn"].log_prob(s["value"]).sum() for s in sites)
            slopes = torch.autograd.grad(total, list(given.values()), allow_unused=True)
            for name, slope in zip(given, slopes, strict=True):
                if slope is not None:
                    used[name] |= (slope != 0).reshape(len(slope), -1).any(1).numpy()
    return {name: rows for name, rows in used.items() if rows.any() and not rows.all()}


class _Probe(Messenger):
    """The model in double precision, at the truth, with the same noise in every run."""

    def __init__(self, fit: Fitted, truth: Simulation) -> None:
        super().__init__()
        self.model, self.n_topics = deepcopy(fit.model_).double(), fit.schema_.n_topics
        data = fit.schema_.encode(truth.corpus, truth.corpus.counts, observe=True)
        self.data = replace(data, dtype=torch.float64)
        self.batch = self.data.spread(DOCUMENTS).batch()
        self.truth, self.first_draws = truth.latents, dict[str, Tensor]()
        self.base = self.run({})
        self.latents = [name for name, site in self.base.items() if is_latent(site)]
        self.shared = [name for name in self.latents if not is_per_document(self.base[name])]
        self.values = {
            name: site["value"]
            for name, site in self.base.items()
            if is_latent(site)
            or name == "theta"
            or (is_deterministic(site) and not is_per_document(site))
        }
        self.seen = _observable(self.base)

    def run(self, given: Mapping[str, Tensor]) -> Sites:
        """Set some sites. A latent whose prior moves with them moves too."""
        self.given = given
        with self:
            return run_model(self.model, self.batch)

    def _pyro_sample(self, msg: Any) -> None:
        name = msg["name"]
        if name in self.given:
            msg["value"] = self.given[name]
        elif is_latent(msg):
            reseed(zlib.crc32(name.encode()))
            msg["value"] = drawn = msg["fn"].sample()
            if not is_per_document(msg):
                moved = (
                    drawn - self.first_draws.setdefault(name, drawn) if is_real(msg["fn"]) else 0
                )
                msg["value"] = torch.tensor(self.truth[name]).double() + moved

    def is_hidden(self, given: Values) -> bool:
        """Whether the words and the labels are as likely as they were."""
        return all(map(_same, _observable(self.run(given)), self.seen))

    def noise(self, shape: Sequence[int]) -> Tensor:
        return 0.3 * torch.randn(tuple(shape), generator=torch.Generator().manual_seed(0))


def _observable(sites: Sites) -> list[Tensor]:
    """The words' log probabilities, less what a background could hold, and the labels' density."""
    logs = word_probs(sites).clamp(min=1e-300).log()
    logs = logs - logs.mean(0)
    observed = (s for n, s in sites.items() if n != "words" and s["is_observed"])
    rest = [_density(s) for s in observed if is_per_document(s) and not is_deterministic(s)]
    return [logs - logs.mean(1, keepdim=True), *rest]


def _density(site: Any) -> Tensor:
    return site["fn"].log_prob(site["value"])


def _same(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-7, atol=1e-6, equal_nan=True)


def _subsets(items: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """The largest first."""
    sizes = range(len(items), -1, -1)
    return islice(chain.from_iterable(combinations(items, size) for size in sizes), TRIALS)


def _find_topic_axes(probe: _Probe, found: dict[str, Symmetry]) -> None:
    """Of unnamed axes of size K, those that keep the most densities when the topics are turned."""
    unnamed: dict[str, list[int]] = {}
    for name, value in probe.values.items():
        site, start = probe.base[name], int(found[name].per_document)
        named = [] if start else list(site["infer"].get("axes") or ())
        sized = [axis for axis in range(start, value.dim()) if value.shape[axis] == probe.n_topics]
        if (
            support_of(site["fn"]) in (constraints.corr_cholesky, constraints.lower_cholesky)
            and sized
        ):
            found[name].left_out = "a Cholesky factor cannot be reordered"
        elif name in ("topics", "theta"):
            found[name].topic_axes = [start]
        else:
            found[name].topic_axes = [axis for axis in sized if named and named[axis] == "topic"]
            unnamed[name] = [axis for axis in sized if axis not in found[name].topic_axes]

    def turn(name: str, axes: Sequence[int]) -> Tensor:
        axes = [*found[name].topic_axes, *axes]
        return probe.values[name].roll([1] * len(axes), axes) if axes else probe.values[name]

    trials = []
    for chosen in _subsets([(n, axis) for n in probe.latents for axis in unnamed.get(n, ())]):
        sites = probe.run({n: turn(n, [a for m, a in chosen if m == n]) for n in probe.latents})
        changed = [n for n, s in sites.items() if not _same(_density(s), _density(probe.base[n]))]
        trials.append((len(changed), chosen, sites))
        trials = [min(trials, key=lambda trial: trial[0])]
        if not changed:
            break
    _, chosen, sites = trials[0]
    for name, axes in unnamed.items():
        if name in probe.latents:
            found[name].topic_axes += [axis for other, axis in chosen if other == name]
        else:
            fitting = (a for a in _subsets(axes) if _same(turn(name, a), sites[name]["value"]))
            found[name].topic_axes += next(fitting, axes)


def _find_shifts(probe: _Probe, found: dict[str, Symmetry]) -> None:
    for name, value in probe.values.items():
        site, own = probe.base[name], found[name]
        if own.left_out or name == "theta" or not is_real(site["fn"]):
            continue
        noise = probe.noise(value.shape)
        names = [] if own.per_document else list(site["infer"].get("axes") or ())
        if name == "topics":  # a refit has a background of its own
            own.centred = {0: "topic", 1: "word"}
        elif probe.is_hidden({name: value + noise}):
            continue  # nothing here reads it, so a change would tell nothing
        elif not own.per_document and (other := _absorber(probe, name, noise, noise)):
            own.left_out = f"{other} can stand in for it"
        for axis in range(own.per_document, 0 if own.left_out or own.centred else value.dim()):
            shift = noise.narrow(axis, 0, 1)
            if value.shape[axis] > 1 and (
                probe.is_hidden({name: value + shift})
                or _absorber(probe, name, shift, shift.squeeze(axis))
            ):
                is_word = value.shape[axis] == probe.data.matrix.shape[1]
                plain = "topic" if axis in own.topic_axes else "word" if is_word else f"axis {axis}"
                own.centred[axis] = names[axis] if names else plain


def _absorber(probe: _Probe, name: str, shift: Tensor, core: Tensor) -> str | None:
    """Another global latent that undoes a shift, by taking it from itself or from all its rows."""
    for other in probe.shared:
        value = probe.values[other]
        if other == name or not is_real(probe.base[other]["fn"]):
            continue
        for undo in (core, *(core.unsqueeze(axis) for axis in range(core.dim() + 1))):
            fits = undo.dim() == value.dim()
            fits = fits and all(a in (1, b) for a, b in zip(undo.shape, value.shape, strict=True))
            if fits and probe.is_hidden({name: probe.values[name] + shift, other: value - undo}):
                return other
    return None


def _find_products(probe: _Probe, found: dict[str, Symmetry]) -> None:
    """Pairs of latents that act only through their product."""
    real = [n for n in probe.latents if is_real(probe.base[n]["fn"]) and not found[n].left_out]
    real = [name for name in real if not probe.is_hidden({name: -probe.values[name]})]
    for first, second in combinations(real, 2):
        a, b, pair = probe.values[first], probe.values[second], (found[first], found[second])
        if any(own.partner for own in pair) or not probe.is_hidden({first: -a, second: -b}):
            continue
        pair[0].partner, pair[1].partner = second, first
        # Where one is a single number or has a value for each document, the priors fix the scale.
        if min(a.numel(), b.numel()) > 1 and not any(own.per_document for own in pair):
            pair[0].scaled = pair[1].scaled = probe.is_hidden({first: 2 * a, second: b / 2})
        for i, j in np.ndindex(a.dim(), b.dim()):
            if a.shape[i] == b.shape[j] > 1 and a.dim() + b.dim() > 2:
                size = a.shape[i]
                rotation = torch.linalg.qr(probe.noise([size, size]))[0]
                c, d = ((v.movedim(k, -1) @ rotation).movedim(-1, k) for v, k in [(a, i), (b, j)])
                if probe.is_hidden({first: c, second: d}):
                    for own in pair:
                        own.left_out = f"it can rotate with {own.partner}"
