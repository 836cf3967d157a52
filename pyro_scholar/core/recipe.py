"""The training tricks, each a named setting."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pyro_scholar.core.arguments import is_whole
from pyro_scholar.errors import InputError, must_be


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a model is trained. The defaults are the fast recipe, and `Recipe.paper()` the paper's.

    Settings of the model, which change its priors and likelihoods:
        alpha: The Dirichlet concentration that the logistic-normal prior approximates.
        deviation_scale: The prior standard deviation of a topic's weight for a common word.
        rare_word_shrinkage: Narrows that prior for rare words. It is halved for a word that is
            in this many documents, divided by the corpus's number of tokens.
        sparse_scale: The width of sparse priors. Smaller gives more zeros.
        label_network: "linear" in theta and its log, or the paper's "softplus" hidden layer.

    Of the objective, which move the loss away from the ELBO (see `core/objective.py`):
        kl_weight: The weight of each document's KL term.
        label_share: A label's default weight, as a share of the mean document length. With None
            the weight is 1.
        weight_decay: AdamW's decay of network weights is this over (documents + 500).
        anneal_logits: The share of training over which batch norm on the word logits fades out.

    Of the guide:
        encoder: "topics" reads a document through the current topics. "embedding" is the
            paper's, which reads raw counts and covariates through embeddings of its own.
        label_regressions: Whether the "topics" encoder also reads what ridge regressions from
            tf-idf predict of each label.
        hidden_size: The encoder's width.
        word_dropout: The share of a document's words that the encoder does not see in training.
        dropout: Dropout in the paper's encoder. The model has it too, on r.
        batch_norm: Batch norm on the posterior's mean and log variance.

    Of the optimiser:
        steps, epochs: The length of training. With neither, it grows with the corpus.
        batch_size: Documents in a step.
        learning_rate: Adam's rate for quantities in the story, such as topics.
        network_learning_rate: Its rate for the weights of networks, such as the encoder.
        betas: Adam's two decay rates.
        warm_up, decay: The shares of training over which the rates rise from 0 and fall to 0.
        start: "nmf" starts topics from a factorisation of the corpus, "random" near zero.
        start_scale, start_smoothing: The size of that start, and its damping of rare words.
    """

    # The model
    alpha: float = 0.4
    deviation_scale: float = 6.0
    rare_word_shrinkage: float = 1e5
    sparse_scale: float = 0.8
    label_network: str = "linear"
    # The objective
    kl_weight: float = 0.3
    label_share: float | None = 1.0
    weight_decay: float = 900.0
    anneal_logits: float = 0.0
    # The guide
    encoder: str = "topics"
    label_regressions: bool = True
    hidden_size: int = 128
    word_dropout: float = 0.4
    dropout: float = 0.0
    batch_norm: bool = False
    # The optimiser
    steps: int | None = None
    epochs: int | None = None
    batch_size: int = 128
    learning_rate: float = 0.03
    network_learning_rate: float = 0.015
    betas: tuple[float, float] = (0.9, 0.99)
    warm_up: float = 0.05
    decay: float = 0.6
    start: str = "nmf"
    start_scale: float = 5.0
    start_smoothing: float = 0.3

    @classmethod
    def paper(cls, **changes: Any) -> Recipe:
        """The recipe of Card, Tan and Smith (2018), with any settings changed."""
        published: dict[str, Any] = {
            "epochs": None if changes.get("steps") else 200,
            "batch_size": 200,
            "learning_rate": 0.002,
            "network_learning_rate": 0.002,
            "betas": (0.99, 0.999),
            "weight_decay": 0.0,
            "warm_up": 0.0,
            "decay": 0.0,
            "kl_weight": 1.0,
            "alpha": 1.0,
            "deviation_scale": 100.0,
            "rare_word_shrinkage": 0.0,
            "label_share": None,
            "label_network": "softplus",
            "start": "random",
            "encoder": "embedding",
            "hidden_size": 300,
            "word_dropout": 0.0,
            "dropout": 0.2,
            "batch_norm": True,
            "anneal_logits": 0.75,
        }
        return cls(**published | changes)

    def __post_init__(self) -> None:
        object.__setattr__(self, "betas", tuple(self.betas))
        for names, expected, accepts in _RULES:
            for name in names.split():
                value = getattr(self, name)
                if not accepts(value):
                    raise InputError(f"The recipe's {name} must be {expected}, not {value!r}.")
        if self.encoder != "topics":  # no other reads them
            object.__setattr__(self, "label_regressions", False)
        if self.steps and self.epochs:
            raise InputError("Give the recipe steps or epochs, not both.")

    def count_steps(self, n_documents: int) -> int:
        if self.epochs:
            return self.epochs * max(1, n_documents // self.batch_size)
        return self.steps or min(max(400, round(4 * math.sqrt(n_documents))), 6000)

    def rate_factor(self, step: int, steps: int) -> float:
        rising = (step + 1) / (self.warm_up * steps) if self.warm_up else 1.0
        falling = (1 - step / steps) / self.decay if self.decay else 1.0
        return min(rising, falling, 1.0)


def as_recipe(recipe: object) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    if recipe not in ("fast", "paper"):
        raise must_be("recipe", '"fast", "paper" or a Recipe', recipe)
    return Recipe() if recipe == "fast" else Recipe.paper()


def _within(value: Any, high: float) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < high


_RULES: list[tuple[str, str, Any]] = [
    ("steps epochs", "a whole number above 0, or None", lambda v: v is None or is_whole(v, 1)),
    ("batch_size hidden_size", "a whole number above 1", lambda v: is_whole(v, 2)),
    (
        "learning_rate network_learning_rate kl_weight alpha deviation_scale start_scale",
        "a number above 0",
        lambda v: _within(v, math.inf) and v > 0,
    ),
    ("sparse_scale", "a number above 0", lambda v: _within(v, math.inf) and v > 0),
    ("label_share", "0 or more, or None", lambda v: v is None or _within(v, math.inf)),
    (
        "weight_decay rare_word_shrinkage start_smoothing",
        "0 or more",
        lambda v: _within(v, math.inf),
    ),
    ("warm_up decay anneal_logits", "from 0 to 1", lambda v: v == 1 or _within(v, 1)),
    ("word_dropout dropout", "at least 0 and below 1", lambda v: _within(v, 1)),
    ("betas", "two numbers below 1", lambda v: len(v) == 2 and all(_within(b, 1) for b in v)),
    ("start", '"nmf" or "random"', lambda v: v in ("nmf", "random")),
    ("label_network", '"linear" or "softplus"', lambda v: v in ("linear", "softplus")),
    ("encoder", '"topics" or "embedding"', lambda v: v in ("topics", "embedding")),
    ("batch_norm label_regressions", "True or False", lambda v: isinstance(v, bool)),
]
