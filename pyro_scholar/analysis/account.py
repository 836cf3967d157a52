"""One account of a fit's input: the rows, the columns in use, and the texts' stop words."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_scholar.analysis.state import FitState
from pyro_scholar.data.account import Account, LeftOut, list_rows
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.factors import Category, Number
from pyro_scholar.data.metadata.levels import UNSEEN, Levels
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.data.text.vectorizer import Counts, Vectorizer
from pyro_scholar.errors import counted, listing
from pyro_scholar.parts.schema import Schema

WORDLESS = "with no known word"
INCOMPLETE = "with a missing covariate"
UNSELECTED = "outside the selection"
LEVELS_NAMED = 6


def status_of(of_words: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    """A row with no known word counts as that, whatever else it lacks, as it does in findings."""
    return np.where(is_usable | (of_words != "ok"), of_words, "missing_covariate")


def left_out_by_status(corpus: Corpus, status: np.ndarray) -> list[LeftOut]:
    account = Account()
    account.leave_out(WORDLESS, corpus.row_names[np.isin(status, ["empty", "no_known_words"])])
    account.leave_out(INCOMPLETE, corpus.row_names[status == "missing_covariate"])
    return account.left_out


def left_out_of_training(schema: Schema, corpus: Corpus, counts: Counts) -> list[LeftOut]:
    return left_out_by_status(corpus, status_of(counts.status, schema.usable_rows(corpus)))


def account_of_rows(read: Account, n_given: int, left_out: list[LeftOut]) -> Account:
    """From the rows that were read, by way of those that the fit was given, to those it used."""
    account = deepcopy(read)
    n_unselected = (account.rows_read or 0) - account.rows_left_out - n_given
    if n_unselected > 0:
        account.add(LeftOut("row", UNSELECTED, n_unselected))
    for entry in left_out:
        account.add(entry)
    return account


def without_names(account: Account) -> Account:
    """For a saved model, which is passed on. An id or a file's name may be a person's."""
    return replace(account, left_out=[replace(entry, where="") for entry in account.left_out])


def whole_account(state: FitState) -> Account:
    """That of the rows, with what the schema and the vectorizer hold of the columns and texts."""
    account = deepcopy(state.account)
    account.notes += describe_texts(state.vectorizer)
    if vectors := state.schema.states.get("word_vectors"):
        account.notes.append(f"The word vectors cover {vectors['coverage']:.1%} of the vocabulary.")
    for name, reading in dict.fromkeys(_describe_columns(state.schema)):
        earlier = account.columns.get(name)
        account.columns[name] = f"{earlier}, and {reading}" if earlier else reading
    return account


def unseen_levels(schema: Schema, corpus: Corpus) -> list[str]:
    """A sentence for each column whose new levels are scored as its average."""
    if schema.unseen != "average":
        return []
    designs = [each.design for each in schema.columns.values() if isinstance(each, Covariates)]
    factors = [factor for design in designs for term in design.terms for factor in term.factors]
    categories = {factor.column: factor for factor in factors if isinstance(factor, Category)}
    notes = []
    for name, category in categories.items():
        column = find_column(corpus.named_metadata, name)
        new = column[category.read(column) == UNSEEN]
        if len(new):
            notes.append(
                f"Column {name!r} has no effect where its level was not seen in training: "
                f"{listing(new.unique())} in {list_rows(new.index)}."
            )
    return notes


def describe_texts(vectorizer: Vectorizer) -> list[str]:
    if vectorizer.source != "texts":
        return []
    rules = vectorizer.rules
    sentences = []
    shares = [f"{name.title()} ({share:.0%})" for name, share in rules["languages"].items()]
    if shares:
        sentences.append(f"The texts are in {', '.join(shares)}.")
    sources = [f"the {name.title()} list" for name in rules["stop_lists"]]
    if learned := rules["learned_stop_words"]:
        sources.append(f"their use in these texts ({' '.join(learned)})")
    stop_words = counted(len(rules["stop_words"]), "stop word")
    if sources:
        sentences.append(f"Dropped {stop_words}, by {' and '.join(sources)}.")
    else:
        sentences.append(f"Dropped {stop_words}, and used no language's list.")
    return [" ".join(sentences)]


def _describe_columns(schema: Schema) -> Iterator[tuple[str, str]]:
    """Each column's name, and the rest of a sentence about it."""
    for asked in schema.columns.values():
        if isinstance(asked, Covariates):
            for source in asked.design.sources():
                yield source.column, _describe_covariate(source)
        elif isinstance(asked, Outcome):
            yield asked.name, _describe_label(asked, schema)
            for name in asked.given:
                yield name, f"has numbers{_range(asked.tails.get(name))} for {asked.name!r}"
            if asked.censored:
                yield asked.censored, f"says where {asked.name!r} is censored"


def _describe_covariate(source: Category | Number) -> str:
    if isinstance(source, Category):
        merged = f", also spelled {listing(source.merged, LEVELS_NAMED)}" if source.merged else ""
        return f"has {_levels(source.names)}{merged}"
    if not source.is_date:
        return f"has numbers{_range(source.tails)}"
    order = {True: ", with the day first", False: ", with the month first", None: ""}
    return f"has dates{_range(source.tails, is_date=True)}{order[source.dayfirst]}"


def _describe_label(label: Outcome, schema: Schema) -> str:
    family = schema.states.get(f"family {label.name}")
    role = f"is a label, taken to be {family}," if family else "is a label"
    if label.levels:
        values = _levels(Levels(label.levels).names)
    else:
        values = f"numbers{_range(label.tails.get(label.name))}"
    n_unknown = round((1 - label.known_share) * schema.n_documents)
    blanks = f", and is blank in {counted(n_unknown, 'row')}" if n_unknown else ""
    return f"{role} with {values}{blanks}"


def _levels(names: list[str]) -> str:
    return f"{counted(len(names), 'level')}: {listing(names, LEVELS_NAMED)}"


def _range(tails: Any, is_date: bool = False) -> str:
    """Nothing, if the model's format did not record it."""
    if not tails:
        return ""
    low, high = tails[0][0], tails[-1][0]
    if is_date:
        return f" from {np.datetime64(int(low // 1), 'D')} to {np.datetime64(int(high // 1), 'D')}"
    return f" from {low:.7g} to {high:.7g}"
