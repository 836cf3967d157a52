"""Errors know the design unasked: groups, crossed groups and near-copies."""

import numpy as np
import pandas as pd
import pytest
from planted import plant, quick
from scipy import sparse

import pyro_scholar as ps
from pyro_scholar.data.repeats import number_copies

SIZE = 600
RNG = np.random.default_rng(0)
SPEAKER = np.arange(SIZE) // 20
DAY = np.arange(SIZE) % 20
NAMES = np.array([f"speaker {number}" for number in SPEAKER])
TRUTH = plant(SIZE, shift=RNG.normal(0, 1, (30, 4))[SPEAKER] + RNG.normal(0, 1, (20, 4))[DAY])
BY_SPEAKER = RNG.integers(0, 2, 30)[SPEAKER]
BY_DOCUMENT = RNG.integers(0, 2, SIZE)


@pytest.fixture(scope="module")
def fit():
    return quick().fit(TRUTH.corpus())


def test_a_coin_for_each_speaker_finds_nothing(fit):
    rng = np.random.default_rng(1)
    found = {None: [], False: []}
    for _ in range(15):
        data = TRUTH.corpus(speaker=NAMES, coin=rng.integers(0, 2, 30)[SPEAKER])
        for cluster, p_values in found.items():
            p_values.extend(fit.effects("coin", data, cluster).table["p_value"])
    assert np.mean(np.array(found[None]) < 0.05) <= 0.1
    assert np.mean(np.array(found[False]) < 0.05) > 0.3


@pytest.mark.parametrize(
    ("speaker", "x"),
    [
        (NAMES, BY_SPEAKER),
        (SPEAKER, BY_SPEAKER),
        (SPEAKER, SPEAKER < 15),
        (SPEAKER, RNG.normal(size=30)[SPEAKER]),
        (NAMES, BY_SPEAKER ^ (np.arange(SIZE) < 5)),
    ],
    ids=["names", "codes", "sorted codes", "a number", "one changes sides"],
)
def test_the_grouping_that_is_found_gives_the_errors_of_one_that_is_named(fit, speaker, x):
    data = TRUTH.corpus(speech=[f"s{row // 4}" for row in range(SIZE)], speaker=speaker, x=x)
    found = fit.effects("x", data)
    assert (found.cluster, found.n_clusters) == ("speaker", 30)
    assert "'speaker' (30 clusters), in which 'x' is constant" in repr(found)
    assert found.table.equals(fit.effects("x", data, "speaker").table)
    assert fit.effects("x", data, cluster=False).n_clusters == SIZE


def test_wording_and_outcomes_find_it_too(fit):
    data = TRUTH.corpus(speaker=NAMES, x=BY_SPEAKER)
    for find in (
        lambda **options: fit.wording("x", 0, 1, data, **options),
        lambda **options: fit.outcome_effects("x", data=data, **options),
    ):
        assert find().attrs["cluster"] == "speaker"
        assert find().equals(find(cluster="speaker"))
        assert not find().equals(find(cluster=False))


def test_recodings_and_chance_are_no_grouping(fit):
    rating = RNG.integers(1, 11, SIZE)
    other = RNG.integers(0, 2, SIZE)
    data = TRUTH.corpus(
        speaker=NAMES,
        coin=BY_DOCUMENT,
        other=other,
        cell=[f"{a} and {b}" for a, b in zip(BY_DOCUMENT, other, strict=True)],
        rating=rating,
        is_high=rating > 5,
        squared=rating**2,
    )
    for formula in ("coin * other", "is_high", "squared", "speaker"):
        assert fit.effects(formula, data).cluster is None, formula


def test_the_models_own_grouping_is_used_unless_it_is_what_is_tested():
    data = TRUTH.corpus(speaker=NAMES, coin=BY_DOCUMENT)
    pooled = quick(steps=5, prevalence="(1|speaker)").fit(data)
    assert pooled.effects("coin").cluster == "speaker"
    assert pooled.effects("speaker").table["std_error"].notna().all()


def test_crossed_groupings_give_the_wider_error(fit):
    days = [f"day {day}" for day in DAY]
    data = TRUTH.corpus(speaker=NAMES, day=days, party=BY_SPEAKER, crisis=DAY % 3 == 0)
    widths = {}
    for cluster in (None, "speaker", "day"):
        table = fit.effects("party + crisis", data, cluster).table
        widths[cluster] = table["upper"] - table["lower"]
    assert widths[None].equals(np.maximum(widths["speaker"], widths["day"]))


def test_a_fit_remembers_how_its_documents_were_sampled(tmp_path):
    data = TRUTH.corpus(speaker=NAMES, coin=BY_DOCUMENT, weight=1 + DAY)
    quick(steps=20, cluster="speaker", weights="weight").fit(data).save(tmp_path)
    loaded = ps.load(tmp_path)
    plain = loaded.effects("coin", data, cluster=False, weights=False).table
    remembered = loaded.effects("coin", data).table
    assert remembered.equals(loaded.effects("coin", data, "speaker", "weight").table)
    assert not np.allclose(remembered["estimate"], plain["estimate"])
    with pytest.raises(
        ps.InputError, match=r"its cluster from the column 'speaker'.*cluster=False"
    ):
        loaded.effects("coin", TRUTH.corpus(coin=BY_DOCUMENT, weight=1 + DAY))


def test_a_letter_that_is_sent_with_a_word_added_counts_once(fit):
    letters = np.repeat(np.arange(60), 10)
    counts = TRUTH.counts[::10][letters] + np.eye(60, dtype=int)[RNG.integers(0, 60, SIZE)]
    metadata = pd.DataFrame({"coin": BY_DOCUMENT[letters]})
    found = fit.effects("coin", ps.Corpus.from_counts(counts, TRUTH.words, metadata))
    once = fit.effects("coin", TRUTH.corpus(coin=np.repeat(BY_DOCUMENT[:60], 10))[::10])
    assert found.n_clusters == 60 and "copies" in found.errors
    np.testing.assert_allclose(found.table["std_error"], once.table["std_error"], rtol=0.1)


@pytest.mark.parametrize("length", [60, 2000])
def test_independent_documents_of_a_small_vocabulary_are_no_copies(length):
    counts = sparse.csr_matrix(plant(500, length=length).counts)
    assert number_copies(counts).max() == 499


def test_short_answers_and_a_shared_release_join_nothing(fit):
    counts = TRUTH.counts.copy()
    counts[:50] = np.eye(60, dtype=int)[0]
    counts[-1] = counts[100]
    metadata = pd.DataFrame({"coin": BY_DOCUMENT, "speaker": NAMES})
    data = ps.Corpus.from_counts(counts, TRUTH.words, metadata)
    assert fit.effects("coin", data).n_clusters == SIZE - 1
    assert fit.effects("coin", data[60:], "speaker").n_clusters == 27
