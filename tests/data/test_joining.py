"""Corpora one after another."""

import numpy as np
import pandas as pd
import pytest
from planted import plant, quick

import pyro_scholar as ps


def test_each_row_keeps_its_text_and_columns_and_gets_its_part():
    first = pd.DataFrame({"id": ["a", "b"], "text": ["one", "two"], "Age": [30, 40]})
    second = pd.DataFrame({"id": ["c"], "text": ["three"], "age": [50], "mode": ["web"]})
    joined = ps.Corpus.join({"spring": first, "autumn": second}, column="wave")
    assert list(joined.texts) == ["one", "two", "three"] and list(joined.ids) == ["a", "b", "c"]
    assert joined.metadata["Age"].tolist() == [30, 40, 50]
    assert joined.metadata["mode"].isna().tolist() == [True, True, False]
    assert joined.metadata["wave"].tolist() == ["spring", "spring", "autumn"]
    assert joined.account.rows_read == 3


def test_repeated_ids_get_their_parts_name():
    frame = pd.DataFrame({"id": [7, 8], "text": ["one", "two"]})
    joined = ps.Corpus.join([frame, frame[1:]])
    assert list(joined.ids) == joined.metadata["id"].tolist() == ["1/7", "1/8", "2/8"]


def test_counts_are_joined_by_word():
    parts = [ps.Corpus.from_counts(np.array([[1, 2]]), words) for words in (["a", "b"], ["c", "a"])]
    joined = ps.Corpus.join(parts)
    assert joined.vocabulary == ["a", "b", "c"]
    assert joined.counts.toarray().tolist() == [[1, 2, 0], [2, 0, 1]]


def test_effects_compare_the_parts():
    truth = plant(shift=2.0 * np.outer(np.arange(400) >= 200, [1, 0, 0, 0]))
    joined = ps.Corpus.join({"early": truth.corpus()[:200], "late": truth.corpus()[200:]})
    fit = quick().fit(joined)
    table = fit.effects("part").contrast("part", "late", "early")
    assert table.loc[table["estimate"].idxmax(), "topic"] == truth.order(fit)[0]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([["a text"], [["some", "tokens"]]], "must all be texts"),
        ([pd.DataFrame({"text": ["a"], "Part": [1]})], "already has a column 'part'"),
        ([], "a dict or a list"),
    ],
)
def test_what_cannot_be_joined_is_refused(parts, message):
    with pytest.raises(ps.InputError, match=message):
        ps.Corpus.join(parts)
