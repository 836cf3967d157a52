"""Tables of the words of topics and of covariates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pyro_scholar.analysis.fitted import Fitted, all_names, global_sites, shown_topics, with_names
from pyro_scholar.analysis.intervention import halfway
from pyro_scholar.analysis.topics.profiles import typicality
from pyro_scholar.core.arguments import check_whole, is_whole
from pyro_scholar.core.sites import word_probs
from pyro_scholar.errors import InputError, listing, must_be

RANKINGS = ("typical", "weight", "probability", "frex", "lift")

Terms = dict[str, tuple[dict[str, Any], np.ndarray]]


def components(fit: Fitted) -> np.ndarray:
    """K x V: each topic's deviations from the background's log frequencies."""
    return global_sites(fit)[0]["topics"]["value"].detach().numpy().copy()


def topics(fit: Fitted, n_words: int = 10, by: str | None = None) -> pd.DataFrame:
    """Each topic's top words: `topic`, `rank`, `word` and `weight`, which is the score ranked by.

    `by` is one of these scores:
        typical: The default. It is the word's rate p in the documents that the topic leads, times
            (1 - f / p) ** 1.5, where f is its rate in all documents. A word is marked down if
            `content` or `interactions` takes it for the wording of some levels only.
        weight: The topic's deviation from the background's log frequency (`components_`).
        probability: The word's probability in a document that is half this topic and half an even
            mix of all. Topics mix before the softmax, so a pure topic is an extreme that no
            document reaches.
        frex: The harmonic mean of the word's percentiles, within the topic, in that probability and
            in exclusivity (that probability over its sum across topics).
        lift: That probability over the word's frequency in the corpus. It gives much the same words
            as weight, so it is no independent check.
    """
    shown, scores = list(shown_topics(fit)), merged_scores(fit, choose_ranking(fit, by, "by"))
    return word_table(fit, scores[shown], {"topic": shown}, n_words)


def top_words(fit: Fitted, n_words: int, ranking: str | None = None) -> list[list[str]]:
    """A list for each of `all_names`."""
    check_whole("n_words", n_words, 1)
    scores = merged_scores(fit, choose_ranking(fit, ranking))
    return np.array(fit.schema_.vocabulary, object)[top_indices(scores, n_words)].tolist()


def covariate_words(fit: Fitted, n_words: int = 10) -> pd.DataFrame:
    """The words that each level of a content term favours.

    The columns are `term`, `level`, `rank`, `word` and `weight`. A number's weights are for one
    standard deviation more of it.
    """
    return term_table(fit, required_terms(fit, "content"), n_words)


def covariate_embeddings(fit: Fitted) -> pd.DataFrame:
    """The vectors learned for `embed(column, n)`: `role`, `term`, `level`, `dimension`, `value`."""
    tables = []
    for name, site in global_sites(fit)[0].items():
        axes = site["infer"].get("axes", {})
        if list(axes) == ["level", "dimension"]:
            role, term = name.removesuffix(".embedding").split(".", 1)
            rows = [(role, term, *place) for place in product(*axes.values())]
            table = pd.DataFrame(rows, columns=["role", "term", *axes])
            tables.append(table.assign(value=site["value"].detach().flatten().numpy()))
    if not tables:
        raise InputError("The model has no term such as embed(year, 2).")
    return pd.concat(tables, ignore_index=True)


def choose_ranking(fit: Fitted, ranking: str | None, option: str = "ranking") -> str:
    if ranking is None:
        return fit.state_.ranking
    if ranking not in RANKINGS:
        raise must_be(option, f"one of {listing(RANKINGS)}", ranking)
    return ranking


def topic_numbers(fit: Fitted, chosen: Any, merged: bool = False) -> list[int]:
    """A topic's number or name, or several of them, as numbers. None means all.

    With `merged`, merged topics may be named too, and all means those that have shares.
    """
    names = all_names(fit) if merged else fit.topic_names_
    if chosen is None:
        return list(shown_topics(fit) if merged else range(len(names)))
    # A merged topic comes last, so it wins over a member whose name it has taken.
    by_name = {name: number for number, name in enumerate(names)}
    numbers = []
    for topic in chosen if pd.api.types.is_list_like(chosen) else [chosen]:
        if isinstance(topic, str) and topic in by_name:
            topic = by_name[topic]
        if not is_whole(topic):
            raise InputError(
                f"There is no topic {topic!r}. Give a number, or one of {listing(names)}."
            )
        if not 0 <= int(topic) < len(names):
            raise InputError(f"There is no topic {topic}. They run from 0 to {len(names) - 1}.")
        numbers.append(int(topic))
    if not numbers:
        raise InputError("The list of topics is empty. Give None for all of them.")
    return numbers


def top_indices(weights: np.ndarray, n: int) -> np.ndarray:
    return np.argsort(-weights, axis=-1, kind="stable")[..., :n]


def word_table(
    fit: Fitted, weights: np.ndarray, axes: Mapping[str, Sequence[Any]], n_words: int
) -> pd.DataFrame:
    """The top words of each row of weights, whose leading dimensions `axes` names."""
    check_whole("n_words", n_words, 1)
    weights = weights.reshape(-1, weights.shape[-1])
    top = top_indices(weights, n_words)
    places = product(*axes.values(), range(1, top.shape[1] + 1))
    table = pd.DataFrame(places, columns=[*axes, "rank"])
    table["word"] = np.array(fit.schema_.vocabulary, object)[top.ravel()]
    table["weight"] = np.take_along_axis(weights, top, -1).ravel().astype(float)
    return with_names(fit, table)


def term_weights(fit: Fitted, role: str) -> Terms:
    """For each term of "content" or "interactions": its axes but for words, and its weights."""
    sites, terms = global_sites(fit)[0], {}
    for name, site in sites.items():
        axes = dict(site["infer"].get("axes", {}))
        if not name.startswith(f"{role}.") or axes.pop("word", None) is None:
            continue
        weights = site["value"].detach().numpy()
        if axes.pop("dimension", None) is not None:  # a level's weights are its vector's
            vectors = sites[f"{name}.embedding"]
            weights = np.tensordot(vectors["value"].detach().numpy(), weights, 1)
            axes = {"level": vectors["infer"]["axes"]["level"], **axes}
        terms[name.removeprefix(f"{role}.")] = axes, weights
    return terms


def required_terms(fit: Fitted, role: str) -> Terms:
    terms = term_weights(fit, role)
    if not terms:
        raise InputError(f"The model was fitted without {role}=.")
    return terms


def term_table(fit: Fitted, terms: Terms, n_words: int) -> pd.DataFrame:
    """The top words of each row of each term's weights."""
    tables = []
    for term, (axes, weights) in terms.items():
        table = word_table(fit, weights, axes, n_words)
        table.insert(0, "term", term)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def merged_scores(fit: Fitted, by: str) -> np.ndarray:
    """What `topics` ranks by: a row for each of `all_names`."""
    if by != "typical":
        return _with_merged(fit, word_scores(fit, by), np.mean)
    profiles = fit.state_.profiles
    rates = profiles.rates.astype(float)
    scores = typicality(_with_merged(fit, rates, np.sum), rates.sum(axis=0))
    ceilings = np.broadcast_to(profiles.ceilings, rates.shape)
    return np.minimum(scores, _with_merged(fit, ceilings, np.max))


def _with_merged(fit: Fitted, rows: np.ndarray, combine: Any) -> np.ndarray:
    merged = [combine(rows[members], axis=0) for members in fit.state_.merged.values()]
    return np.vstack([rows, *merged])


def predicted_words(fit: Fitted) -> np.ndarray:
    """K x V: each word's probability in a document that is half the topic and half an even mix."""
    parts = [word_probs(sites).cpu().numpy() for _, sites in halfway(fit)]
    return np.concatenate(parts).astype(float).clip(min=1e-45)


def word_scores(fit: Fitted, by: str) -> np.ndarray:
    """K x V: the scores that are read from the model itself."""
    if by == "weight":
        return components(fit)
    probability = predicted_words(fit)
    if np.allclose(probability, probability[0], rtol=1e-6, atol=0):
        raise InputError(
            f"This model's words do not change with theta, so it has no {by} for each topic. "
            'Use by="weight".'
        )
    if by == "frex":
        scores = probability, probability / probability.sum(axis=0)
        return stats.hmean([stats.rankdata(s, axis=1) / s.shape[1] for s in scores])
    return probability / fit.schema_.frequencies.cpu().numpy() if by == "lift" else probability
