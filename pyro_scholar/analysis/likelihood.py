"""How well the model explains documents' words."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.distributions.util import scale_and_mask
from torch import Tensor

from pyro_scholar.analysis.fitted import Fitted, Scorer, prepare, scorers
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.core.sites import is_latent, is_per_document
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.text.blocks import document_lengths
from pyro_scholar.errors import Option, warn
from pyro_scholar.inference.importance import integrate

FEW_DRAWS = 10


def log_weights(scorer: Scorer, draws: int) -> Tensor:
    """Draws x documents: log p(words, z) - log q(z), for each document's own latents z.

    Their mean is the ELBO, and the log of their exponentials' mean is an importance-sampled
    likelihood. Global latents stay at their centres, and labels have no part.
    """
    rows = []
    for model, guide in scorer.draws(draws):
        total = _log_prob(model["words"])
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

    Use it to compare models of one vocabulary, on documents that none was trained on. It is
    estimated by importance sampling, from a proposal fitted to each document, so it does not
    reward the better guide as the ELBO does. Global latents stay at their centres, and labels
    have no part.

    Returns:
        A row for each input row, by id: `n_tokens`, `log_likelihood` in nats, its Monte Carlo
        `std_error`, and `ess`, the effective number of draws. Where `ess` is below 10, the
        estimate tends to be too low and its error too small. Rows with no known word are NaN.
    """
    check_whole("draws", draws, 2)
    check_whole("random_state", random_state, 0)
    documents, pair = prepare(fit, data).with_words(), fit.state_.pair
    with pair.isolated(random_state):
        estimate, ess = integrate(pair, documents.data, draws)
    if (few := ~(ess >= FEW_DRAWS)).mean() > 0.05:
        warn(
            f"{few.sum():,} of {len(few):,} documents have fewer than {FEW_DRAWS} effective draws, "
            "so their log likelihoods are probably too low. Raise ",
            Option("draws"),
            ".",
        )
    n_tokens = document_lengths(documents.data.matrix)
    error = np.sqrt((1 / ess - 1 / draws).clip(min=0))
    values = np.column_stack([n_tokens, estimate, error, ess])
    return documents.frame(values, ["n_tokens", "log_likelihood", "std_error", "ess"])
