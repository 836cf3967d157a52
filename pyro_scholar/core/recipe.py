"""The training tricks, each a named setting."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pyro_scholar.core.arguments import is_whole
from pyro_scholar.errors import InputError, listing

# The length of training, as chosen on development splits. More steps gained little there.
STEPS_PER_ROOT = 4  # of the number of documents
FEWEST_STEPS = 400
MOST_STEPS = 6000
STEP_CAP = 3000  # with a tolerance, since the topics of real text can creep without end


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a model is trained. The defaults are the fast recipe. See also `exact` and `paper`.

    Settings of the model, which change its priors and likelihoods:
        alpha: The Dirichlet concentration that the logistic-normal prior approximates.
        deviation_scale: The prior standard deviation of a topic's weight for a common word.
        rare_word_shrinkage: Narrows that prior for rare words. It is halved for a word that is
            in this many documents, divided by the corpus's number of tokens.
        sparse_scale: The width of sparse priors. Smaller gives more zeros.
        label_network: "linear" in theta and its log, or the paper's "softplus" hidden layer.
        label_scale: If it is set, a label has a regression in that network's place, whose
            coefficients are latents with priors of this scale (see `parts/regression.py`).

    Settings of the objective, which move the loss away from the ELBO (see `core/objective.py`):
        kl_weight: The weight of each document's KL term.
        label_share: A label's default weight, as a share of the mean document length. With None
            the weight is 1.
        weight_decay: AdamW's decay of network weights is this over (documents + 500).
        anneal_logits: The share of training over which batch norm on the word logits fades out.
        elbo, particles: Pyro's class of loss, or its name, and its number of draws in a step. It
            may be `Trace_ELBO`, `TraceMeanField_ELBO` or `RenyiELBO`, which needs two or more
            particles and weighs whole batches.
        vectorize_particles: Draw the documents' particles in one run of the model, by repeating
            the batch. They then share one draw of the global latents. Unlike Pyro's own option
            of this name, it does not need a model that broadcasts.

    Settings of the guide:
        posterior: "independent" gives each number its own Normal. "structured" keeps the
            dependence within and between latents, and lets the encoder read known labels.
        encoder: "topics" reads a document through the current topics. "embedding" is the
            paper's, which reads raw counts and covariates through embeddings of its own.
        label_regressions: Whether the "topics" encoder also reads what ridge regressions from
            tf-idf predict of each label. With None it does, and the paper's cannot.
        hidden_size: The encoder's width.
        word_dropout: The share of a document's words that the encoder does not see in training.
        dropout: Dropout in the paper's encoder. The model has it too, on r.
        batch_norm: Batch norm on the posterior's mean and log variance.

    Settings of the optimiser:
        steps, epochs: The length of training. With neither, N documents get 4√N steps, and from 400
            to 6,000. With a `tolerance`, the cap is then 3,000.
        tolerance: Above 0, training ends once no latent moves by this many of its posterior's
            standard deviations, and `steps` or `epochs` is only a cap.
        batch_size: Documents in a step.
        learning_rate: The rate for quantities in the story, such as topics.
        network_learning_rate: The rate for the weights of networks, such as the encoder.
        optimizer: AdamW, Adam, Adamax, NAdam, RAdam, RMSprop, Adagrad or SGD, as a class or a name.
        betas: Adam's two decay rates.
        warm_up, decay: The shares of training over which the rates rise from 0 and fall to 0.
        start: "graph" starts topics from groups of neighbouring documents, "nmf" from a
            factorisation of their words alone, and "random" near zero. A model's embeddings are
            read through the graph, so with them "nmf" is "graph".
        start_scale, start_smoothing: The size of that start, and its damping of rare words.

    Settings of the posterior:
        draws: How many draws of the small global latents a sampler makes after training, with the
            topics held (see `inference/reduced`). With 0, only the guide's posterior is left.

    Settings of predictions:
        calibrate: Whether refits set a temperature for the probabilities of a label's levels. With
            None they do if the label weighs over 1 and 100 to 5,000 documents have it.
    """

    # The model
    alpha: float = 0.4
    deviation_scale: float = 6.0
    rare_word_shrinkage: float = 1e5
    sparse_scale: float = 0.8
    label_network: str = "linear"
    label_scale: float | None = None
    # The objective
    kl_weight: float = 0.3
    label_share: float | None = 1.0
    weight_decay: float = 900.0
    anneal_logits: float = 0.0
    elbo: Any = "Trace_ELBO"
    particles: int = 1
    vectorize_particles: bool = False
    # The guide
    posterior: str = "independent"
    encoder: str = "topics"
    label_regressions: bool | None = None
    hidden_size: int = 128
    word_dropout: float = 0.4
    dropout: float = 0.0
    batch_norm: bool = False
    # The optimiser
    steps: int | None = None
    epochs: int | None = None
    tolerance: float = 0.0
    batch_size: int = 128
    learning_rate: float = 0.03
    network_learning_rate: float = 0.015
    optimizer: Any = "AdamW"
    betas: tuple[float, float] = (0.9, 0.99)
    warm_up: float = 0.05
    decay: float = 0.6
    start: str = "graph"
    start_scale: float = 5.0
    start_smoothing: float = 0.3
    # The posterior
    draws: int = 0
    # Predictions
    calibrate: bool | None = None

    @classmethod
    def paper(cls, **changes: Any) -> Recipe:
        """The recipe of Card, Tan and Smith (2018), with any settings changed.

        It departs from the paper in a few ways. Batches are drawn without replacement. Batch norm's
        momentum starts high and falls to 0.001, so that short fits have usable statistics. The
        encoder never sees labels. The sparse prior is the Laplace itself, and not reweighted
        squares. Deviations have a very wide normal prior, where the paper has none.
        """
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

    @classmethod
    def exact(cls, **changes: Any) -> Recipe:
        """The model's own ELBO, until its latents are still, with any settings changed."""
        exact: dict[str, Any] = {
            "label_scale": None if changes.get("label_network") == "softplus" else 2.0,
            "kl_weight": 1.0,
            "label_share": None,
            "weight_decay": 0.0,
            "posterior": "structured",
            "label_regressions": False,
            "hidden_size": 64,
            "word_dropout": 0.0,
            "tolerance": 1.0,
            "batch_size": 256,
            "learning_rate": 0.06,
            "network_learning_rate": 0.012,
            # With a longer memory, the first, huge gradients slow a latent for hundreds of steps.
            "betas": (0.9, 0.95),
            "warm_up": 0.01,
            "decay": 0.5,
            "start": "nmf",
            "draws": 1000,
        }
        return cls(**exact | changes)

    def __post_init__(self) -> None:
        object.__setattr__(self, "betas", tuple(self.betas))
        for name in ("elbo", "optimizer"):  # kept by name, so that a saved model holds no code
            kind = getattr(self, name)
            if isinstance(kind, type) and kind.__module__.startswith(_LIBRARIES):
                object.__setattr__(self, name, kind.__name__)
        for names, expected, accepts in _RULES:
            for name in names.split():
                value = getattr(self, name)
                if not accepts(value):
                    raise InputError(f"The recipe's {name} must be {expected}, not {value!r}.")
        if self.label_regressions is None:
            object.__setattr__(self, "label_regressions", self.encoder == "topics")
        if self.posterior == "structured" and self.encoder != "topics":
            raise InputError('A structured posterior needs the recipe\'s encoder to be "topics".')
        if self.elbo == "RenyiELBO" and (self.particles < 2 or self.vectorize_particles):
            raise InputError("RenyiELBO needs 2 or more particles, without vectorize_particles.")
        if self.tolerance and self.decay == 1:
            raise InputError("With a tolerance, the recipe's decay must be below 1.")
        if self.steps and self.epochs:
            raise InputError("Give the recipe steps or epochs, not both.")

    @property
    def is_exact(self) -> bool:
        """Whether the guide is fitted to the model's own posterior, dependence and all.

        Otherwise a latent can come out at half its size, with intervals that seldom cover.
        """
        is_tempered = self.kl_weight != 1 or self.word_dropout or self.dropout
        return self.posterior == "structured" and not is_tempered

    @property
    def drops_score(self) -> bool:
        """Whether a posterior's score has a mean of zero in the gradient, and may be left out."""
        return self.elbo != "RenyiELBO"

    def idle_settings(self) -> list[str]:
        """A sentence for each setting that was changed, and that another leaves without effect."""
        idle = []
        if self.label_scale and self.label_network != "linear":
            idle.append(
                "label_network does nothing, as label_scale puts a regression in its place."
            )
        if self.label_regressions and self.encoder != "topics":
            idle.append("label_regressions does nothing, as the paper's encoder reads none.")
        if self.batch_norm and self.posterior == "structured":
            idle.append("batch_norm does nothing, as a structured posterior has none.")
        if self.draws not in (0, Recipe.exact().draws) and not self.is_exact:
            idle.append("draws does nothing, as only the exact recipe's latents are sampled.")
        is_usual = self.betas in (Recipe().betas, Recipe.exact().betas, Recipe.paper().betas)
        if not is_usual and "Adam" not in self.optimizer:
            idle.append(f"betas does nothing, as {self.optimizer} has none.")
        return idle

    def count_steps(self, n_documents: int) -> int:
        if self.epochs:
            return self.epochs * max(1, n_documents // self.batch_size)
        if self.tolerance:
            return self.steps or STEP_CAP
        wanted = round(STEPS_PER_ROOT * math.sqrt(n_documents))
        return self.steps or min(max(FEWEST_STEPS, wanted), MOST_STEPS)

    def rate_factor(self, step: int, steps: int, end: int) -> float:
        """The rates rise over a share of the planned `steps`, and fall to zero at `end`."""
        rising = (step + 1) / (self.warm_up * steps) if self.warm_up else 1.0
        falling = (1 - step / end) / self.decay if self.decay else 1.0
        return min(rising, falling, 1.0)


_LIBRARIES = ("pyro.infer.", "torch.optim.")
_ELBOS = ("Trace_ELBO", "TraceMeanField_ELBO", "RenyiELBO")
_OPTIMIZERS = ("AdamW", "Adam", "Adamax", "NAdam", "RAdam", "RMSprop", "Adagrad", "SGD")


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
    ("label_scale", "above 0, or None", lambda v: v is None or (_within(v, math.inf) and v > 0)),
    ("label_share", "0 or more, or None", lambda v: v is None or _within(v, math.inf)),
    (
        "weight_decay rare_word_shrinkage start_smoothing tolerance",
        "0 or more",
        lambda v: _within(v, math.inf),
    ),
    ("warm_up decay anneal_logits", "from 0 to 1", lambda v: v == 1 or _within(v, 1)),
    ("word_dropout dropout", "at least 0 and below 1", lambda v: _within(v, 1)),
    ("betas", "two numbers below 1", lambda v: len(v) == 2 and all(_within(b, 1) for b in v)),
    ("start", '"graph", "nmf" or "random"', lambda v: v in ("graph", "nmf", "random")),
    ("label_network", '"linear" or "softplus"', lambda v: v in ("linear", "softplus")),
    ("encoder", '"topics" or "embedding"', lambda v: v in ("topics", "embedding")),
    ("posterior", '"independent" or "structured"', lambda v: v in ("independent", "structured")),
    ("elbo", f"one of {listing(_ELBOS)}", lambda v: v in _ELBOS),
    ("optimizer", f"one of {listing(_OPTIMIZERS)}", lambda v: v in _OPTIMIZERS),
    (
        "calibrate label_regressions",
        "True, False or None",
        lambda v: v is None or isinstance(v, bool),
    ),
    ("draws", "a whole number, 0 or more", lambda v: is_whole(v, 0)),
    ("particles", "a whole number above 0", lambda v: is_whole(v, 1)),
    ("batch_norm vectorize_particles", "True or False", lambda v: isinstance(v, bool)),
]
