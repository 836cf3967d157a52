"""How a fit was made: as a paragraph for a paper, and as the call that repeats it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from pyro_scholar.analysis.fitted import Fitted, all_names
from pyro_scholar.analysis.topics.name_files import is_default_merged_name
from pyro_scholar.analysis.topics.shares import scale_words
from pyro_scholar.core.arguments import is_whole
from pyro_scholar.core.version import __version__
from pyro_scholar.data.account import Account
from pyro_scholar.data.text.segmenters import UNSPACED
from pyro_scholar.data.text.tokenizer import SYLLABLE
from pyro_scholar.data.text.vectorizer import Preprocessing, Vectorizer
from pyro_scholar.errors import counted
from pyro_scholar.families import BY_NAME
from pyro_scholar.fitting.choice import NAMED
from pyro_scholar.fitting.settings import Settings
from pyro_scholar.parts.labels import as_family, as_mapping, family_names
from pyro_scholar.report.statements import joined

CITATION = (
    "Dallas Card, Chenhao Tan and Noah A. Smith. 2018. Neural Models for Documents with Metadata. "
    "In Proceedings of the 56th Annual Meeting of the Association for Computational Linguistics "
    "(Volume 1: Long Papers), pages 2031–2040. Association for Computational Linguistics. "
    "doi:10.18653/v1/P18-1189."
)
ROLES = {
    "prevalence": "Topic prevalence varied with",
    "content": "Wording varied with",
    "interactions": "Wording within topics varied with",
    "label_covariates": "Labels also depended on",
}
_CUTTERS = {"icu": "the dictionaries of ICU", "chinese": "jieba"}
_WIDTHS = {
    "icu": "a Chinese character or a katakana counting as two, and Korean exempt",
    "chinese": "a character of Chinese, Japanese or Korean counting as two",
}
LISTED = 30  # words that the paragraph spells out. The call has all of them.


def paragraph(fit: Fitted, scale: str | None) -> str:
    """`scale` is that of the shares that are reported, if any are."""
    origin, schema = fit.state_.origin, fit.schema_
    settings, (recipe, changes) = origin.settings, _recipe(fit)
    versions = {"pyro-scholar": __version__} | origin.versions
    libraries = [f"{name} {version}" for name, version in versions.items()]
    missing = (origin.read_options or {}).get("missing")
    sentences = [
        f"We fitted a SCHOLAR topic model (Card, Tan and Smith 2018) with {schema.n_topics} topics "
        f"to {schema.n_documents:,} documents, using {libraries[0]} ({', '.join(libraries[1:])}).",
        *(() if fit.state_.updates else _rows(fit.state_.account)),
        *_preprocessing(fit),
        *_missing_codes(missing or []),
        *(f"{role} {_formula(settings[key])}." for key, role in ROLES.items() if settings[key]),
        *(f"The label {name} had the family {text}." for name, text in _families(fit).items()),
    ]
    if fit.state_.topic_count:
        sentences.append(str(fit.state_.topic_count))
    told = ("n_topics", "labels", "model", "guide", "recipe", "preprocessing", "random_state")
    if others := {k: v for k, v in _arguments(fit).items() if k not in (*ROLES, *told)}:
        sentences.append(f"Other settings were {_assignments(others)}.")
    changed = f" (with {_assignments(changes)})" if changes else ""
    training = f"under the {recipe} recipe{changed}, for {len(fit.history_):,} steps"
    if fit.state_.updates:
        training = f"under the {recipe} recipe{changed}"
    if fit.history_.empty:
        training = "in a loop of our own"
    sentences.append(
        f"The model was {_definition(origin.model)}, with the guide {_definition(origin.guide)}. "
        f"It was fitted by stochastic variational inference {training} "
        f"from the seed {settings['random_state']}."
    )
    sampler = fit.verdict_.sampler
    if sampler and not fit.verdict_.withheld:
        sentences.append(
            "With the topics held, the small global latents were then sampled by Hamiltonian Monte "
            "Carlo, under a quadratic approximation to the documents’ likelihood (R-hat at most "
            f"{sampler['r_hat']:.2f}, effective size at least {sampler['ess']:.0f})."
        )
    sentences += map(_update, fit.state_.updates)
    for name, members in fit.state_.merged.items():
        named = "" if is_default_merged_name(name) else f" as “{name}”"
        sentences.append(f"Topics {joined(members)} were merged{named}.")
    if junk := fit.state_.junk:
        aside = joined([f"{k} ({all_names(fit)[k]})".replace(f" (topic_{k})", "") for k in junk])
        topics = "topics" if len(junk) > 1 else "topic"
        sentences.append(f"We set aside {topics} {aside}.")
    if scale is not None:
        sentences.append(f"Shares are on the scale “{scale}”: {scale_words(fit, scale)[1]}.")
    return " ".join(sentences)


def call(fit: Fitted) -> str:
    """Python that gives the same fit. Every value is a literal, or the name of the user's code."""
    origin = fit.state_.origin
    columns = {"text": origin.text_column, "id": origin.id_column}
    options = {name: column for name, column in columns.items() if column}
    options |= origin.read_options or {}
    read = "".join(f", {name}={_literal(value)}" for name, value in options.items())
    source = f"corpus = ps.Corpus.read(FILE{read})\n" if origin.text_column else ""
    added = [record["n_topics"] for record in fit.state_.updates]
    arguments = _arguments(fit) | {"n_topics": str(fit.schema_.n_topics - sum(added))}
    lines = "".join(f"    {name}={text},\n" for name, text in arguments.items())
    fitting = f"fit = ps.Scholar(\n{lines}).fit(corpus)"
    if fit.history_.empty:
        fitting = (
            f"run = ps.Scholar(\n{lines}).prepare(corpus)\n...  # our loop\nfit = run.finish()"
        )
    for number, n_topics in enumerate(added, start=1):
        fitting += f"\nfit = fit.update(more_{number}, new_topics={n_topics})"
    return f"import pyro_scholar as ps\n\n{source}{fitting}"


def _arguments(fit: Fitted) -> dict[str, str]:
    """Those that differ from the defaults, as they would be typed."""
    origin, (recipe, changes) = fit.state_.origin, _recipe(fit)
    settings = origin.settings | {"refine_steps": fit.refine_steps, "verbose": True}
    settings |= {
        kind: getattr(origin, kind).get("name", settings[kind]) for kind in ("model", "guide")
    }
    typed = {name: _literal(settings[name]) for name in ("n_topics", "random_state")}
    typed |= _changed(settings | {"labels": None, "preprocessing": None}, Settings())
    maker = "ps.Recipe" if recipe == "fast" else f"ps.Recipe.{recipe}"
    typed["recipe"] = f"{maker}({_assignments(changes)})" if changes else repr(recipe)
    if families := _families(fit, "ps.families."):
        typed["labels"] = "{" + ", ".join(f"{k!r}: {text}" for k, text in families.items()) + "}"
    if options := _changed(vars(settings["preprocessing"] or Preprocessing()), Preprocessing()):
        typed["preprocessing"] = f"ps.Preprocessing({_assignments(options)})"
    return typed


def _recipe(fit: Fitted) -> tuple[str, dict[str, str]]:
    """The nearest named recipe, and the settings in which the fit's own differs."""
    changes = {name: _changed(vars(fit.schema_.recipe), make()) for name, make in NAMED.items()}
    nearest = min(changes, key=lambda name: len(changes[name]))
    return nearest, changes[nearest]


def _families(fit: Fitted, prefix: str = "") -> dict[str, str]:
    given, written = as_mapping(fit.state_.origin.settings["labels"]), {}
    found = {name.strip().casefold(): each for name, each in family_names(fit.model_).items()}
    for name, family in given.items():
        if (family := family or found.get(name.strip().casefold())) is None:
            written[name] = "None"
            continue
        kind, options = type(family := as_family(family)), vars(family)
        typed = {key: _literal(value) for key, value in options.items() if value is not None}
        start = prefix + kind.__name__ if kind in BY_NAME.values() else kind.__name__
        written[name] = f"{start}({_assignments(typed)})" if typed or prefix else start
    return written


def _preprocessing(fit: Fitted) -> list[str]:
    vectorizer, size = fit.state_.vectorizer, fit.schema_.n_words
    options = fit.state_.origin.settings["preprocessing"] or Preprocessing()
    if vectorizer.source not in ("texts", "tokens"):
        return [f"Documents were given as counts of {size:,} words."]
    stems = [f"Words were reduced to their {options.stem} Snowball stems."] if options.stem else []
    if vectorizer.source == "tokens":
        return ["Documents were given as lists of tokens.", *stems, _kept_words(options, size)]
    split = "lower-cased and split into words, without markup, links, or words with digits"
    if options.tokenizer:
        split = f"split into words by the function {_literal(options.tokenizer)}"
    sentences = [f"Texts were {split}."]
    if removed := _removed_words(vectorizer, options):
        sentences.append(f"We removed {joined(removed)}.")
    segmenter = vectorizer.rules["segmenter"]
    if segmenter in _CUTTERS and any(map(UNSPACED.search, vectorizer.vocabulary)):
        sentences.append(f"Text with no spaces was cut into words by {_CUTTERS[segmenter]}.")
    elif options.segmenter:
        sentences.append(f"The segmenter was “{options.segmenter}”.")
    if options.keep:
        sentences.append(f"We kept {joined(options.keep)} as tokens.")
    if phrases := [" ".join(phrase) for phrase in vectorizer.rules["phrases"]]:
        which = f"{len(phrases):,} learned phrases" if options.phrases is True else _quoted(phrases)
        sentences.append(f"We counted {which} as single words.")
    return [*sentences, *stems, _kept_words(options, size)]


def _removed_words(vectorizer: Vectorizer, options: Preprocessing) -> list[str]:
    rules = vectorizer.rules
    removed = []
    if options.min_length > 1:
        short = f"words of under {options.min_length} characters"
        if any(map(SYLLABLE.search, vectorizer.vocabulary)):
            short += f" ({_WIDTHS.get(rules['segmenter'], 'Chinese, Japanese and Korean exempt')})"
        removed.append(short)
    removed += [f"the {name.title()} stop list" for name in rules["stop_lists"]]
    if learned := rules["learned_stop_words"]:
        removed.append(f"{len(learned)} function words that were found by their use in these texts")
    listed: Any = () if isinstance(options.stop_words, str) else options.stop_words or ()
    if words := [*listed, *options.extra_stop_words]:
        noun = "stop words" if len(words) > 1 else "stop word"
        removed.append(f"the {noun} {_quoted(words)}")
    return removed


def _kept_words(options: Preprocessing, size: int) -> str:
    low, high = (
        counted(int(limit), "document") if is_whole(limit) else f"{100 * limit:g}% of the documents"
        for limit in (options.min_df, options.max_df)
    )
    limits = f"at least {low}"
    if not high.startswith("100%"):
        limits += f" and at most {high}"
    if options.max_words:
        limits += f", up to the {options.max_words:,} in most documents"
    return f"We kept the words in {limits}, which gave a vocabulary of {size:,} words."


def _update(record: Mapping[str, Any]) -> str:
    added = f"{counted(record['n_topics'], 'topic')} and {counted(record['n_words'], 'word')}"
    return (
        f"Of those documents, {record['n_documents']:,} came in a later update, which added "
        f"{added}, with the fitted model standing in for the earlier documents."
    )


def _rows(account: Account) -> list[str]:
    if not (account.rows_read and account.left_out):
        return []
    parts = [f"{counted(each.count, each.unit)} {each.reason}" for each in account.left_out]
    return [f"We read {counted(account.rows_read, 'row')}, and left out {joined(parts)}."]


def _changed(values: Mapping[str, Any], defaults: Any) -> dict[str, str]:
    typed = {field.name: _literal(values[field.name]) for field in fields(defaults)}
    return {name: text for name, text in typed.items() if text != _literal(getattr(defaults, name))}


def _literal(value: Any) -> str:
    if isinstance(value, Mapping) and len(value) <= 1000:
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ", ".join(map(_literal, value)) + "]"
    if isinstance(value, os.PathLike | np.generic):
        value = value.item() if isinstance(value, np.generic) else os.fspath(value)
    if isinstance(value, str | int | float | None):
        return repr(value)
    name = getattr(value, "__name__", "")
    return name if name.isidentifier() else f"YOUR_{type(value).__name__.upper()}"


def _definition(found: Mapping[str, Any]) -> str:
    if "name" in found:
        return f"“{found['name']}”"
    return f"our own {found['class']} (its source’s SHA-256 starts {found['sha256'][:12]})"


def _formula(formula: Any) -> str:
    return f"“{formula if isinstance(formula, str) else ' + '.join(formula)}”"


def _assignments(typed: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={text}" for name, text in typed.items())


def _missing_codes(missing: list[Any]) -> list[str]:
    places = {"the metadata": [entry for entry in missing if isinstance(entry, str)]}
    for entry in (entry for entry in missing if isinstance(entry, dict)):
        for column, codes in entry.items():
            places.setdefault(f"the column {column}", []).extend(codes)
    given = {place: codes for place, codes in places.items() if codes}
    return [
        f"In {place}, {_quoted(codes)} meant a missing value." for place, codes in given.items()
    ]


def _quoted(words: list[str]) -> str:
    more = [f"{len(words) - LISTED:,} more"] if len(words) > LISTED else []
    return joined([*(f"“{word}”" for word in words[:LISTED]), *more])
