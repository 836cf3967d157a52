"""The estimator: settings in, a fitted model out, and the list of what can be asked of it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from copy import deepcopy
from functools import wraps
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from pyro_scholar.analysis import comparison, likelihood, metrics, results, scoring
from pyro_scholar.analysis.checking import diagram, draws, latents, objective, posterior, simulation
from pyro_scholar.analysis.checking import predictive_checks as checks
from pyro_scholar.analysis.effects import estimates as effects
from pyro_scholar.analysis.effects import outcomes, wording
from pyro_scholar.analysis.effects.robustness import Search
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.labels import explanations, predictions
from pyro_scholar.analysis.state import FitState, RecipeChoice
from pyro_scholar.analysis.topics import documents as topic_documents
from pyro_scholar.analysis.topics import names, pairing, shares, sides
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.analysis.topics.topic_count import TopicCount
from pyro_scholar.data.corpus import as_corpus
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.distributed.run import prepare_together
from pyro_scholar.distributed.team import is_launched
from pyro_scholar.errors import InputError, must_be
from pyro_scholar.fitting import evaluation, recovery, scikit, storage, update
from pyro_scholar.fitting.build import build_for_prior
from pyro_scholar.fitting.run import Run, announce, prepare
from pyro_scholar.fitting.search import run_search
from pyro_scholar.fitting.settings import Settings
from pyro_scholar.parts.labels import family_names
from pyro_scholar.report import page, paper
from pyro_scholar.validation import folder as tasks


class Scholar(Settings, Fitted, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A topic model for documents with metadata.

    In its methods, `data` is a `Corpus`, a DataFrame, texts, token lists or a matrix of counts.
    None means the training corpus, which a loaded model does not have. Topics are numbered from 0.
    A bare matrix is matched by position, and counts with a vocabulary by word.

    After a fit, `set_params` can change `cluster`, `weights`, `refine_steps`, `device`,
    `unseen_levels` and `missing_covariates`, though not to "latent". Threads may share a fit, but
    take turns by one lock for the whole process, so use processes for speed.

    Args:
        n_topics: K, the number of topics, or "auto" for as many as the corpus supports.
        labels: Columns to predict: a name, a list, or {column: family name or object}.
        label_covariates: A formula for covariates that labels depend on, beside the topics.
        label_weight: The weight of each label's log likelihood. Under the fast recipe the default
            is
            the mean document length, over the square root of the share of documents that have the
            label. Under the others it is 1.
        prevalence: A formula for who talks about what, such as "party + s(year) + (1|speaker)".
        content: A formula for which words they use.
        interactions: A formula for which words they use within each topic.
        sparsity: "laplace", "horseshoe", or a dict that gives one of them for any of "topics",
            "content" and "interactions".
        embeddings: A column of vectors, or a sentence-transformers model's name. Topics then
            follow the documents' meaning as well as their words.
        background: Whether topics are deviations from the corpus's word frequencies. Without it,
            common words have the largest weights, so keep the default ranking of words.
        word_vectors: A word2vec, GloVe or fastText file, gzipped or not, a mapping from word to
            vector, or a sentence-transformers model's name. The vectors feed the encoder, and are
            saved with the model. A word without one gets zeros.
        tune_word_vectors: Whether training may change those vectors.
        model, guide: A built-in's name, the path of a .py file, or a class.
        model_options, guide_options: More arguments for that model and guide.
        recipe: "fast", "exact", "paper" or a `Recipe`. "auto" is exact for a model that pools or
            adds latents, and otherwise fast. So is a dict, which changes some of the settings.
        preprocessing: A `Preprocessing`. The default is the paper's.
        missing_covariates: "error", "drop" to leave such rows out, "fill", or "latent".
        unseen_levels: "error", or "average" to give such rows no effect of that column.
        refine_steps: SVI steps on each document's own posterior, whenever one is scored. That
            tightens the perplexity bound, but reads the words alone, so labels may be predicted
            worse. The result is diagonal, unless the posterior is the exact recipe's.
        cluster: A column of the units that were sampled or assigned, such as speakers, or False.
            It is the default of every finding, and is saved. It has no part in training.
        weights: A column of survey weights, in the same way.
        random_state: The seed. It gives the same fit on one machine's CPU with one number of
            threads.
        verbose: Whether to print `account_` and show progress.
        device: Where to fit and score: "cpu" or "cuda".

    Attributes:
        components_, background_, vocabulary_: K x V deviations, V log frequencies, V words.
        account_: What was read and left out, the columns in use and the stop words. Print it.
        history_: The loss and its terms at each step, in nats per token.
        topic_count_: With "auto", the `n_topics` chosen, its `range` and a `table` of evidence.
        recipe_: The `name` of the recipe that was used, and the `reason`.
        objective_: What training minimised, term by term, with each weight.
        verdict_: Whether the fit converged, and any dead or duplicate topics.
        classes_: The levels of the one label, as `predict_proba` has them.
        families_: The name of each label's family.
        word_vector_coverage_: The share of the vocabulary that had a vector, or None.
        topic_names_: The topics' names, which are the columns of `transform`.
        movement_: After `update`, how far each topic moved.
        model_, guide_, schema_: The Pyro pair, and what they were told of the corpus.
        corpus_: The training documents. It is None in a loaded, unpickled or updated model.
    """

    def fit(
        self, data: Any, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None
    ) -> Self:
        """Fit to a `Corpus`, a DataFrame, texts, token lists or a matrix of counts.

        `y` gives the values of the one column in `labels`, if the data lacks it. Otherwise it is
        ignored, so that the estimator can be a step of a pipeline. With `y`, `predict_proba` has
        the levels in sorted order, as scikit-learn's measures need.

        `checkpoint` is a file that training writes now and then, and on Ctrl-C. If it exists,
        training goes on from it, and ends with the same model as an unbroken run.
        """
        run = self.prepare(data, y)
        run.train(checkpoint)
        self.state_ = run.finish().state_
        return self

    def prepare(self, data: Any, y: Any = None) -> Run:
        """The first step of `fit`: count the documents, and build and start the model and guide.

        Train the run with any loop, and its `finish` gives a fitted copy of this estimator:

            run = Scholar(20).prepare(corpus)
            svi = SVI(run.model, run.guide, Adam({"lr": 0.02}), Trace_ELBO())
            for batch in run.batches(400):
                svi.step(batch)
            fit = run.finish()
        """
        corpus = scikit.attach_target(as_corpus(data), self.labels, y)
        for column in (self.cluster, self.weights):  # a slip is refused now, not after training
            if isinstance(column, str):
                find_column(corpus.metadata, column)
        answers = {} if y is None else {scikit.SORTED: True}
        run = (prepare_together if is_launched() else prepare)(self, corpus, answers)
        if self.verbose:
            announce(run)
        return run

    update = update.update

    # Documents
    shares = shares.shares
    documents = results.documents
    predict_words = scoring.predict_words
    top_documents = topic_documents.top_documents

    # Labels
    predict = predictions.predict
    classes_ = property(scikit.classes)
    predict_interval = predictions.predict_interval
    topic_labels = explanations.topic_labels
    explain = explanations.explain

    # Words
    components_ = property(topics.components)
    covariate_words = topics.covariate_words
    interaction_words = sides.interaction_words
    covariate_embeddings = topics.covariate_embeddings
    topics = topics.topics
    name_topics = names.name_topics
    match = pairing.match
    movement_ = property(pairing.movement)
    merge_topics = names.merge_topics

    # Findings
    effects = effects.effects
    outcome_effects = outcomes.outcome_effects
    wording = wording.wording
    topic_correlations = topic_documents.topic_correlations
    posterior_summary = posterior.posterior_summary
    draws = draws.draws
    latents = latents.latents

    # Any model's own story
    objective_ = property(objective.objective)
    predictive_check = checks.predictive_check
    diagram = diagram.diagram
    recover = recovery.recover

    # Measures
    evaluate = evaluation.evaluate
    score = metrics.score
    log_scores = comparison.log_scores
    log_likelihood = likelihood.log_likelihood

    report = page.report
    publish = paper.publish
    make_tasks = tasks.make_tasks
    save = storage.save

    @wraps(scoring.transform)
    def transform(self, data: Any = None) -> pd.DataFrame:
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform")
        return scikit.as_output(scoring.transform(self, data), data, wanted)

    @wraps(predictions.predict_proba)
    def predict_proba(self, data: Any = None, label: str | None = None) -> pd.DataFrame:
        return scikit.as_probabilities(self, predictions.predict_proba(self, data, label))

    @wraps(simulation.simulate)
    def simulate(self, data: Any = None, **options: Any) -> simulation.Simulation:
        if hasattr(self, "state_"):
            return simulation.simulate(self, data, **options)
        options["prior"] = True
        return simulation.simulate(Fitted(build_for_prior(self, data)), data, **options)

    @property
    def recipe_(self) -> RecipeChoice:
        return self.state_.origin.choice

    @property
    def topic_count_(self) -> TopicCount | None:
        return self.state_.topic_count

    @property
    def n_features_in_(self) -> int:
        if self.state_.vectorizer.source != "matrix":
            raise AttributeError("Only a fit to a bare matrix has n_features_in_.")
        return self.schema_.n_words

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
        """With "pandas", `transform` has its input's index in place of the ids. Or "polars"."""
        if transform not in (None, "default", "pandas", "polars"):
            raise must_be("transform", '"default", "pandas" or "polars"', transform)
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # which `clone` keeps
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickle is often passed on, so it holds what `save` does, and no document."""
        attributes = dict(super().__getstate__())
        if "state_" in attributes:
            attributes["state_"] = storage.without_documents(self)
        return attributes

    def __copy__(self) -> Self:
        other: Any = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other: Any = object.__new__(type(self))
        vars(other).update(deepcopy(vars(self), memo))
        return other

    def __sklearn_tags__(self) -> Any:
        return scikit.describe(super().__sklearn_tags__(), self)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The topics' names, which are the columns of `transform`."""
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
    return as_estimator(storage.restore(folder, model, guide, families or {}, tokenizer, device))


def search(
    estimator: Scholar,
    data: Any,
    n_topics: int | Iterable[int] | str | None = None,
    seeds: int | Iterable[int] = 5,
    *,
    resample: float = 0.5,
    cluster: str | None = None,
    test_size: float = 0.2,
    folder: str | os.PathLike[str] | None = None,
    n_jobs: int = 1,
) -> Search:
    """Fit for each K and seed, to see which topics and effects hold up.

    All runs share one vocabulary and one held-out part. A seed draws the same documents for
    every K. With several values of K, the result also has the number that "auto" would choose.

    Halves are drawn in place of a bootstrap, whose repeated documents could make topics of their
    own. A draw that cannot be fitted, as when it leaves a covariate with one level, is drawn again
    up to ten times. Runs see only counts and metadata, so give the contextual guide its vectors
    with `Corpus.with_embeddings`.

    Args:
        estimator: The settings. It is not changed, and its `random_state` is not used.
        n_topics: The values of K, or "auto". The default is the estimator's.
        seeds: How many seeds, counted from 0, or a list of them.
        resample: The share of the training part that each run draws, without replacement. At 1
            only the seed varies, which hardly moves the fast recipe and so is a weak check.
        cluster: A column, such as speakers, whose levels are held out and drawn whole. The default
            is the estimator's.
        test_size: The held-out share of the documents, or their count.
        folder: Where runs are kept. Those that it already holds are not fitted again. A folder
            with runs of other counts, metadata, settings or model code is refused.
        n_jobs: The number of processes, of one thread each, or -1 for one on every core.
    """
    if not isinstance(estimator, Scholar):
        raise InputError(f"The first argument must be a Scholar, not {type(estimator).__name__}.")
    if cluster is None and isinstance(estimator.cluster, str):
        cluster = estimator.cluster
    options = resample, cluster, test_size, folder, n_jobs
    found = run_search(estimator, data, n_topics, seeds, *options)
    states, scores, corpus, held_out, topic_count = found
    return Search(list(map(as_estimator, states)), scores, corpus, held_out, cluster, topic_count)


def as_estimator(state: FitState) -> Scholar:
    fit = Scholar(**state.origin.settings)
    fit.state_ = state
    return fit
