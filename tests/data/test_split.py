import numpy as np
import pandas as pd
import pytest

import pyro_scholar as ps


@pytest.fixture
def corpus():
    rng = np.random.default_rng(0)
    speaker = rng.integers(0, 40, 1000)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 200, 1000), "D")
    frame = {
        "text": [f"text {row}" for row in range(1000)],
        "speaker": speaker,
        "party": np.where(speaker < 10, "small", "large"),
        "day": days.strftime("%d/%m/%Y"),
        "year": 1900 + 2 * speaker + rng.integers(0, 2, 1000),
    }
    return ps.Corpus.from_frame(pd.DataFrame(frame))


def test_parts_hold_every_document_once_and_in_order(corpus):
    train, test = corpus.split()
    assert (len(train), len(test)) == (800, 200)
    assert sorted([*train.ids, *test.ids]) == list(corpus.ids)
    assert test.ids.is_monotonic_increasing
    assert test.texts == [f"text {row}" for row in test.ids]
    assert len(corpus.split(37)[1]) == 37


def test_the_seed_alone_decides(corpus):
    before = np.random.get_state()[1].copy()
    first, again, other = (list(corpus.split(random_state=seed)[1].ids) for seed in (1, 1, 2))
    assert first == again != other
    assert (np.random.get_state()[1] == before).all()


def test_strata_keep_their_proportions(corpus):
    test = corpus.split(0.3, stratify="speaker")[1]
    taken, sizes = (part.metadata["speaker"].value_counts() for part in (test, corpus))
    assert (taken - 0.3 * sizes).abs().max() <= 1
    assert len(test) == 300


def test_small_strata_stay_in_training_and_still_add_up():
    levels = [*np.repeat(np.arange(50), 2), *range(50, 60)]
    corpus = ps.Corpus.from_texts(["text"] * 110, pd.DataFrame({"level": levels}))
    train, test = corpus.split(stratify="level")
    assert train.metadata["level"].nunique() == 60
    assert abs(len(test) - 22) <= 2


@pytest.mark.parametrize("stratify", [None, "party"])
def test_groups_are_never_divided(corpus, stratify):
    train, test = corpus.split(group="speaker", stratify=stratify)
    assert not set(train.metadata["speaker"]) & set(test.metadata["speaker"])
    assert abs(len(test) - 200) < 25
    if stratify:
        assert (test.metadata["party"] == "small").mean() == pytest.approx(0.25, abs=0.08)


def test_the_test_part_is_strictly_later(corpus):
    parts = corpus.split(date="day")
    train, test = (pd.to_datetime(part.metadata["day"], dayfirst=True) for part in parts)
    assert train.max() < test.min()
    assert abs(len(test) - 200) < 10


def test_the_latest_groups_are_the_test_part(corpus):
    train, test = corpus.split(date="year", group="speaker")
    assert train.metadata["speaker"].max() < test.metadata["speaker"].min()


def test_a_share_that_the_groups_cannot_give_is_reported(corpus):
    with pytest.warns(ps.ScholarWarning, match="not 1%"):
        train, test = corpus.split(0.01, group="party")
    assert len(train) and len(test)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_size": 0}, "test_size"),
        ({"test_size": 1.0}, "test_size"),
        ({"test_size": 1000}, "test_size"),
        ({"test_size": "half"}, "test_size"),
        ({"random_state": -1}, "random_state"),
        ({"group": "nobody"}, "no column 'nobody'"),
        ({"group": [1, 2]}, "column's name"),
        ({"date": "party"}, "dates or numbers"),
        ({"group": "same"}, "No test part"),
        ({"stratify": "gaps"}, "missing in row '3'"),
        ({"date": "gaps"}, "missing in row '3'"),
    ],
)
def test_mistakes_are_named(corpus, options, message):
    frame = corpus.metadata
    corpus = corpus.with_metadata(frame.assign(same=1, gaps=frame["year"].mask(frame.index == 3)))
    with pytest.raises(ps.InputError, match=message):
        corpus.split(**options)


def test_copies_and_near_copies_stay_on_one_side_and_stock_answers_do_not():
    rng = np.random.default_rng(0)
    words = [f"word{number}" for number in range(500)]
    letters = [" ".join(rng.choice(words, 20)) for _ in range(50)]
    texts = [letter + ending for letter in letters for ending in ("", "", " Thanks!", " Sincerely")]
    metadata = pd.DataFrame({"letter": [*np.repeat(np.arange(50), 4), *[-1] * 50]})
    train, test = ps.Corpus.from_texts(texts + ["None"] * 50, metadata).split(0.2)
    assert set(train.metadata["letter"]) & set(test.metadata["letter"]) == {-1}
    assert len(test) == pytest.approx(50, abs=2)
