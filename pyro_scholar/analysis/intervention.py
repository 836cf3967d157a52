"""What any model says of documents whose topic shares or covariates are set by hand."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pyro import poutine
from scipy import sparse
from torch import Tensor

from pyro_scholar.analysis.fitted import FEW_DRAWS, Fitted, Scorer
from pyro_scholar.analysis.labels.predictive import Predictive
from pyro_scholar.core.sites import Sites, is_latent, is_per_document, unwrap
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.errors import InputError

PROBES = 16  # documents


def with_shares(scorer: Scorer, sites: Sites, theta: Tensor) -> Sites:
    """Run the model again with other shares. Every other latent keeps its value in `sites`."""
    values = {name: site["value"] for name, site in sites.items() if is_latent(site)}
    values |= _behind(sites, theta) | {"theta": theta}
    with scorer.pair.isolated(device=theta.device), torch.no_grad():
        model = poutine.condition(scorer.pair.model, values)
        return dict(poutine.trace(model).get_trace(scorer.batch).nodes)


def halfway(fit: Fitted) -> Iterator[tuple[Scorer, Sites]]:
    """One document for each topic, in batches: half that topic, and half an even mix of all.

    A pure topic is an extreme that no document reaches, so a model has learned nothing about it.
    These shares are near those of a topic's top documents. The documents have no metadata.
    """
    n_topics = fit.schema_.n_topics
    for batch in fit.schema_.blank(sparse.csr_matrix((n_topics, fit.schema_.n_words))).batches():
        scorer = Scorer(batch, fit.state_.pair)
        sites = scorer.centre()
        pure = torch.eye(n_topics).to(sites["theta"]["value"])[batch.rows]
        yield scorer, with_shares(scorer, sites, (pure + 1 / n_topics) / 2)


def columns_read(fit: Fitted, site: str) -> dict[str, list[str]]:
    """The covariates that move a site's distribution while theta and every latent stay as they are.

    Each key of a batch's columns that does so comes with the metadata columns that are to blame.
    """
    schema, found = fit.schema_, dict[str, list[str]]()
    if not (covariates := [c for c in schema.columns.values() if isinstance(c, Covariates)]):
        return found
    counts = np.random.default_rng(0).integers(1, 4, (PROBES, schema.n_words))
    data = schema.blank(sparse.csr_matrix(counts))
    sites = Scorer(data.batch(), fit.state_.pair).centre()

    def density(changes: dict[str, Any]) -> Tensor:
        scorer = Scorer(replace(data, columns={**data.columns, **changes}).batch(), fit.state_.pair)
        run = with_shares(scorer, sites, sites["theta"]["value"])[site]
        return unwrap(run["fn"]).log_prob(run["value"]).nan_to_num()

    before = density({})
    for each in covariates:
        for term, changed in zip(each.design.terms, each.probes(PROBES), strict=True):
            if not torch.equal(density({each.key: changed}), before):
                found.setdefault(each.key, []).extend(Design([term]).columns)
    return found


def check_reads_theta(fit: Fitted, outcome: Outcome) -> None:
    predictions = np.concatenate([_predicted(*run, outcome) for run in halfway(fit)])
    if np.ptp(predictions, axis=0).max() <= 1e-6 * min(outcome.sd, abs(predictions).max()):
        raise InputError(
            f"In this model the label {outcome.name!r} does not change with theta, so no topic "
            "can be credited with a prediction."
        )


def drivers(
    scorer: Scorer, outcome: Outcome, levels: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Documents x levels x n: the topics with the largest effects, and those effects."""
    sites, levels = scorer.centre(), levels[scorer.batch.rows.cpu().numpy()]
    theta = sites["theta"]["value"]
    actual, effects = _predicted(scorer, sites, outcome), []
    for topic in range(theta.shape[1]):
        supposed = _predicted(scorer, with_shares(scorer, sites, _muted(theta, topic)), outcome)
        effects.append(np.take_along_axis(actual - supposed, levels, 1))
    effect = np.stack(effects, -1)
    top = np.argsort(-np.abs(effect), kind="stable")[..., :n].copy()
    return top, np.take_along_axis(effect, top, -1)


def _behind(sites: Sites, theta: Tensor) -> dict[str, Tensor]:
    """Move the latent that theta comes from too, because some models read that one instead."""
    old = sites["theta"]["value"]
    for name, site in sites.items():
        value = site["value"]
        if is_latent(site) and is_per_document(site) and value.shape == old.shape:
            total, is_signed = value.sum(-1, keepdim=True), site["fn"].support.check(-value).any()
            if not is_signed and torch.allclose(value / total, old):
                return {name: total * theta}
            if torch.allclose(value.softmax(-1), old):
                logits = theta.clamp(min=1e-30).log()
                return {name: logits + (value - logits).mean(-1, keepdim=True)}
    return {}


def _muted(theta: Tensor, topic: int) -> Tensor:
    """Give a topic the geometric mean of the other shares. Zero would be beyond all training."""
    logits = theta.clamp(min=1e-30).log()
    logits[:, topic] = (logits.sum(-1) - logits[:, topic]) / (theta.shape[1] - 1)
    return logits.softmax(-1)


class _Held(Scorer):
    """A scorer whose every draw is the one run of the model that is in `sites`."""

    sites: Sites

    def distributions(self, name: str) -> list[Any]:
        return [self.sites[name]["fn"]] * FEW_DRAWS


def _predicted(scorer: Scorer, sites: Sites, outcome: Outcome) -> np.ndarray:
    """Documents x levels of probabilities, or documents x 1 of means, in one run of the model."""
    held = _Held(*scorer)
    held.sites = sites
    predictive = Predictive(held, outcome)
    values = predictive.probabilities() if outcome.levels else predictive.summary()
    return outcome.to_units(values.cpu().numpy().astype(float))
