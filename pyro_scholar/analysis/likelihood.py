"""How well the model explains documents' words."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_scholar.analysis.fitted import Fitted, Reading, readings
from pyro_scholar.data.batch import Dataset
from pyro_scholar.sites import is_latent, is_per_document


def log_weights(reading: Reading, draws: int) -> Tensor:
    """Draws x documents: log p(words, z) - log q(z), for each document's own latents z.

    Their mean is the ELBO, and the log of their exponentials' mean is an importance-sampled
    likelihood. Global latents stay at their centres, and labels have no part.
    """
    rows = []
    for model, guide in reading.draws(draws):
        total = _log_prob(model["words"])
        for name, site in model.items():
            if is_latent(site) and is_per_document(site):
                total = total + _log_prob(site) - _log_prob(guide[name])
        rows.append(total)
    return torch.stack(rows).double()


def elbo(fit: Fitted, data: Dataset, draws: int) -> np.ndarray:
    parts = [log_weights(reading, draws).mean(0).numpy() for reading in readings(fit, data)]
    return np.concatenate([np.empty(0), *parts])


def to_perplexity(log_likelihood: float, n_tokens: float) -> float:
    return math.exp(min(-log_likelihood / n_tokens, 700)) if n_tokens else math.nan


def _log_prob(site: Any) -> Tensor:
    return site["fn"].log_prob(site["value"])
