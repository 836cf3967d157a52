"""The estimator: settings in, a fitted model out, and the list of what can be asked of it."""

from __future__ import annotations

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from pyro_scholar import storage
from pyro_scholar.analysis import (
    checks,
    diagram,
    effects,
    likelihood,
    metrics,
    posterior,
    predictions,
    reading,
    scoring,
    simulation,
    topics,
    wording,
)
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.data.corpus import as_corpus
from pyro_scholar.data.vectorizer import Preprocessing
from pyro_scholar.fitting import attach_target, fit_estimator
from pyro_scholar.parts.labels import family_names
from pyro_scholar.recipe import Recipe
from pyro_scholar.report import page


class Scholar(Fitted, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A topic model for documents with metadata.

    Args:
        n_topics: K, the number of topics.
        labels: Columns to predict: a name, a list, or {column: family name or object}.
        label_covariates: A formula for covariates that labels depend on, beside the topics.
        label_weight: The weight of each label's log likelihood. The recipe sets the default.
        prevalence: A formula for who talks about what, such as "party + s(year) + (1|speaker)".
        content: A formula for which words they use.
        interactions: A formula for which words they use within each topic.
        sparsity: "laplace", "horseshoe", or a dict that gives one of them for any of "topics",
            "content" and "interactions".
        background: Whether topics are deviations from the corpus's word frequencies.
        word_vectors: A vector file, a mapping, or a sentence-transformers model's name.
        tune_word_vectors: Whether training may change those vectors.
        model, guide: A built-in's name, the path of a .py file, or a class.
        model_options, guide_options: More arguments for that model and guide.
        recipe: "fast", "paper" or a `Recipe`.
        preprocessing: A `Preprocessing`. The default is the paper's.
        missing_covariates: "error", "drop" to leave such rows out, or "fill".
        unseen_levels: "error", or "average" to give such rows no effect of that column.
        refine_steps: SVI steps on each document's own posterior, whenever one is scored.
        random_state: The seed. The same seed gives the same fit.
        verbose: Whether to show progress.
        device: Where to fit and score: "cpu" or "cuda".

    Attributes:
        components_, background_, vocabulary_: K x V deviations, V log frequencies, V words.
        history_: The loss and its terms at each step, in nats per token.
        verdict_: Whether the fit converged, and any dead or duplicate topics.
        families_: The name of each label's family.
        word_vector_coverage_: The share of the vocabulary that had a vector, or None.
        topic_names_: The topics' names, which are the columns of `transform`.
        model_, guide_, schema_: The Pyro pair, and what they were told of the corpus.
        corpus_: The training documents. It is None in a loaded model.
    """

    def __init__(
        self,
        n_topics: int = 20,
        *,
        labels: Any = None,
        label_covariates: Any = None,
        label_weight: float | None = None,
        prevalence: Any = None,
        content: Any = None,
        interactions: Any = None,
        sparsity: Any = None,
        background: bool = True,
        word_vectors: Any = None,
        tune_word_vectors: bool = False,
        model: Any = "scholar",
        guide: Any = "amortized",
        model_options: dict[str, Any] | None = None,
        guide_options: dict[str, Any] | None = None,
        recipe: str | Recipe = "fast",
        preprocessing: Preprocessing | None = None,
        missing_covariates: str = "error",
        unseen_levels: str = "error",
        refine_steps: int = 0,
        random_state: Any = 0,
        verbose: bool = True,
        device: str = "cpu",
    ) -> None:
        self.n_topics = n_topics
        self.labels = labels
        self.label_covariates = label_covariates
        self.label_weight = label_weight
        self.prevalence = prevalence
        self.content = content
        self.interactions = interactions
        self.sparsity = sparsity
        self.background = background
        self.word_vectors = word_vectors
        self.tune_word_vectors = tune_word_vectors
        self.model = model
        self.guide = guide
        self.model_options = model_options
        self.guide_options = guide_options
        self.recipe = recipe
        self.preprocessing = preprocessing
        self.missing_covariates = missing_covariates
        self.unseen_levels = unseen_levels
        self.refine_steps = refine_steps
        self.random_state = random_state
        self.verbose = verbose
        self.device = device

    def fit(
        self, data: Any, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None
    ) -> Self:
        """Fit to a `Corpus`, a DataFrame, texts, token lists or a matrix of counts.

        `y` gives the values of the one column in `labels`, if the data lacks it. Otherwise it is
        ignored, so that the estimator can be a step of a pipeline.

        `checkpoint` is a file that training writes now and then, and on Ctrl-C. If it exists,
        training goes on from it, and ends with the same model as an unbroken run.
        """
        fit_estimator(self, attach_target(as_corpus(data), self.labels, y), checkpoint)
        return self

    # Documents
    transform = scoring.transform
    documents = scoring.documents
    predict_words = scoring.predict_words
    top_documents = reading.top_documents

    # Labels
    predict = predictions.predict
    predict_proba = predictions.predict_proba
    predict_interval = predictions.predict_interval
    topic_labels = reading.topic_labels
    explain = reading.explain

    # Words
    components_ = property(topics.components)
    covariate_words = topics.covariate_words
    interaction_words = topics.interaction_words
    covariate_embeddings = topics.covariate_embeddings
    topics = topics.topics
    name_topics = reading.name_topics

    # Findings
    effects = effects.effects
    wording = wording.wording
    topic_correlations = reading.topic_correlations
    posterior_summary = posterior.posterior_summary

    # Any model's own story
    simulate = simulation.simulate
    predictive_check = checks.predictive_check
    diagram = diagram.diagram

    # Measures
    evaluate = metrics.evaluate
    score = metrics.score
    log_likelihood = likelihood.log_likelihood

    report = page.report
    save = storage.save

    @property
    def vocabulary_(self) -> list[str]:
        return list(self.schema_.vocabulary)

    @property
    def background_(self) -> np.ndarray:
        return self.schema_.background.numpy().copy()

    @property
    def families_(self) -> dict[str, str]:
        return family_names(self.model_)

    @property
    def word_vector_coverage_(self) -> float | None:
        return self.schema_.states.get("word_vectors", {}).get("coverage")

    def set_output(self, *, transform: str | None = None) -> Self:
        """For pipelines. `transform` always gives a pandas DataFrame."""
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.topic_names_, object)


def load(
    folder: str | os.PathLike[str],
    *,
    model: Any = None,
    guide: Any = None,
    families: dict[str, Any] | None = None,
    tokenizer: Any = None,
    device: str = "cpu",
) -> Scholar:
    """Open a saved model. No stored code is run, so name any code of your own that it used.

    Args:
        model, guide: The class or .py file, if it was not a built-in.
        families: {label: family}, for each family that was not a built-in.
        tokenizer: The function, if `Preprocessing` had one.
        device: Where to score, wherever the model was fitted.
    """
    fit = Scholar(device=device)
    storage.restore(fit, folder, model, guide, families or {}, tokenizer)
    return fit
