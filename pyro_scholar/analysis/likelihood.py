"""How well the model explains documents' words."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.distributions.util import scale_and_mask
from torch import Tensor

from pyro_scholar.analysis.fitted import Fitted, Scorer, scorers, to_score
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.core.sites import is_latent, is_per_document, word_probs
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.metadata.covariates import Embeddings
from pyro_scholar.data.text.blocks import document_lengths
from pyro_scholar.errors import InputError, Option, warn
from pyro_scholar.inference.importance import integrate
from pyro_scholar.inference.word_likelihood import WordLikelihood

FEW_DRAWS = 10
MORE = 5  # times the draws, for the few documents that need it
SLACK = 0.01  # by which a distribution's probabilities may miss a sum of 1


def word_likelihood(scorer: Scorer) -> WordLikelihood:
    """How to score this model's words. One that gives no distribution over tokens is refused."""
    centre = scorer.centre()
    totals = word_probs(centre).sum(-1)
    if ((totals - 1).abs() > SLACK).any():
        raise InputError(
            "This model's words cannot be scored: their `probs` must be each document's "
            f"distribution over the vocabulary, but one adds up to {float(totals[0]):.3g}. For "
            "counts that vary more than a multinomial's, use Pyro's DirichletMultinomial."
        )
    with scorer.pair.isolated(device=scorer.batch.rows.device):
        return WordLikelihood.of(centre)


def without_embeddings(fit: Fitted, data: Dataset) -> Dataset:
    """An embedding has read the very words that are to be predicted."""
    embeddings = (c for c in fit.schema_.columns.values() if isinstance(c, Embeddings))
    blanks = {column.key: column.blank(len(data)) for column in embeddings}
    return replace(data, columns={**data.columns, **blanks})


def log_weights(scorer: Scorer, draws: int) -> Tensor:
    """Draws x documents: log p(words, z) - log q(z), for each document's own latents z.

    Their mean is the ELBO, and the log of their exponentials' mean is an importance-sampled
    likelihood. Global latents stay at their centres, and labels have no part.
    """
    rows = []
    words = word_likelihood(scorer)
    for model, guide in scorer.draws(draws):
        with scorer.pair.isolated(device=scorer.batch.rows.device):
            total = words.log_prob(model["words"], scorer.batch.words)
        for name, site in model.items():
            if is_latent(site) and is_per_document(site):
                total = total + _log_prob(site) - _log_prob(guide[name])
        rows.append(total)
    return torch.stack(rows).double()


def elbo(fit: Fitted, data: Dataset, draws: int) -> np.ndarray:
    parts = [
        log_weights(scorer, draws).mean(0).numpy(force=True)
        for scorer in scorers(fit, data, on_device=True)
    ]
    return np.concatenate([np.empty(0), *parts])


def to_perplexity(log_likelihood: float, n_tokens: float) -> float:
    return math.exp(min(-log_likelihood / n_tokens, 700)) if n_tokens else math.nan


def _log_prob(site: Any) -> Tensor:
    return scale_and_mask(site["fn"].log_prob(site["value"]), mask=site["mask"])


def log_likelihood(
    fit: Fitted, data: Any = None, draws: int = 500, random_state: int = 0
) -> pd.DataFrame:
    """Each document's log p(words | metadata), with its own latents integrated out.

    `log_scores` and `compare` rest on it, and also refuse training documents. It is
    estimated by importance sampling, from a proposal fitted to each document, so it does not
    reward the better guide as the ELBO does. Global latents stay at their centres, and labels
    have no part.

    Returns:
        A row for each input row, by id, with `n_tokens`, `log_likelihood` in nats, its Monte Carlo
        `std_error`, and `ess`, the effective number of draws. Where `ess` is below 10, the
        estimate tends to be too low and its error too small. Rows with no known word are NaN.
    """
    check_whole("draws", draws, 2)
    check_whole("random_state", random_state, 0)
    documents = to_score(fit, data).with_words()
    estimate, ess = _integrate(fit, documents.data, draws, random_state)
    _warn_of_few_draws(ess)
    n_tokens = document_lengths(documents.data.matrix)
    error = np.sqrt((1 / ess - 1 / draws).clip(min=0))
    values = np.column_stack([n_tokens, estimate, error, ess])
    return documents.frame(values, ["n_tokens", "log_likelihood", "std_error", "ess"])


def word_log_scores(fit: Fitted, data: Dataset, draws: int) -> np.ndarray:
    """Each document's log p(words). One that had too few effective draws is given more."""
    estimate, ess = _integrate(fit, data, draws, seed=0)
    hard = np.flatnonzero(~(ess >= FEW_DRAWS))
    if len(hard):
        estimate[hard], ess[hard] = _integrate(fit, data.take(hard), MORE * draws, seed=1)
    _warn_of_few_draws(ess)
    return estimate


def _integrate(fit: Fitted, data: Dataset, draws: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each document's log p(words), and the effective number of draws behind it."""
    pair = fit.state_.pair
    data = without_embeddings(fit, data)
    word_likelihood(Scorer(data.batch([0]), pair))  # for its refusal
    with pair.isolated(seed):
        return integrate(pair, data, draws)


def _warn_of_few_draws(ess: np.ndarray) -> None:
    few = ~(ess >= FEW_DRAWS)
    if few.mean() > 0.05:
        warn(
            f"{few.sum():,} of {len(few):,} documents have fewer than {FEW_DRAWS} effective draws, "
            "so their log likelihoods are probably too low. Raise ",
            Option("draws"),
            ".",
        )
