import numpy as np
import pandas as pd
import pytest
from planted import plant, quick
from scipy import stats

import pyro_scholar as ps

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

SIZE = 1200
SIDE = np.arange(SIZE) % 2


@pytest.fixture(scope="module")
def truth():
    """Side 1 has more of the first topic, likes word 50 anywhere and word 51 in the third topic."""

    def wording(theta):
        logits = np.zeros((SIZE, 60))
        logits[:, 50] = SIDE
        logits[:, 51] = 2 * SIDE * (theta.argmax(axis=1) == 2)
        return logits

    return plant(SIZE, shift=np.outer(SIDE, [1.5, 0, 0, 0]), wording=wording, length=120)


@pytest.fixture(scope="module")
def fit(truth):
    return quick().fit(truth.corpus(side=np.array(["a", "b"])[SIDE]))


def compare(fit, counts, flips, cluster=None, **options):
    metadata = pd.DataFrame({"flip": flips, "unit": cluster})
    data = ps.Corpus.from_counts(counts, fit.vocabulary_, metadata)
    cluster = None if cluster is None else "unit"
    return fit.wording("flip", 1, 0, data, cluster=cluster, n_words=None, **options)


def test_the_table_has_counts_and_log_ratios(truth, fit):
    table = fit.wording("side", "b", "a", n_words=None).set_index("word")
    b, a = truth.counts[SIDE == 1].sum(axis=0), truth.counts[SIDE == 0].sum(axis=0)
    rows = table.loc[truth.words]
    assert list(rows["count_a"]) == list(b) and list(rows["count_b"]) == list(a)
    ratios = np.log(b / b.sum() / (a / a.sum()))
    assert rows["estimate"].to_numpy() == pytest.approx(ratios, abs=0.03)
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()
    assert ((table["lower"] * table["upper"] > 0) == (table["p_value"] < 0.05)).all()
    assert table["p_adjusted"].to_numpy() == pytest.approx(
        stats.false_discovery_control(table["p_value"])
    )


def test_each_side_gets_its_strongest_words_and_swapping_mirrors_them(fit):
    table, mirror = (fit.wording("side", *order, n_words=3) for order in ("ba", "ab"))
    numbers = ["estimate", "std_error", "lower", "upper", "p_value", "p_adjusted"]
    assert list(table.columns) == ["word", "count_a", "count_b", *numbers]
    assert list(np.sign(table["estimate"])) == [1, 1, 1, -1, -1, -1]
    assert list(table["word"]) == list(mirror["word"][::-1])
    assert table["lower"].to_numpy() == pytest.approx(-mirror["upper"].to_numpy()[::-1])


def test_within_a_topic_only_wording_is_left(truth, fit):
    raised, _, reworded, _ = (
        fit.wording("side", "b", "a", topic=topic, n_words=None).set_index("word")
        for topic in truth.order(fit)
    )
    assert raised["estimate"]["w050"] == pytest.approx(1, abs=0.4)
    assert reworded["estimate"]["w051"] > 1.3 > abs(raised["estimate"]["w051"]) + 0.7
    own_words = truth.words[:12]
    overall = fit.wording("side", "b", "a", n_words=None).set_index("word")
    assert overall["estimate"][own_words].mean() > 0.4
    assert abs(raised["estimate"][own_words].mean()) < 0.04


@pytest.mark.parametrize(("share", "topic"), [(0.5, None), (0.08, None), (0.15, 0)])
def test_bursts_within_documents_give_no_false_findings(truth, fit, share, topic):
    rng = np.random.default_rng(0)
    counts = rng.poisson(truth.counts * rng.gamma(0.1, 10, truth.counts.shape))
    tables = [compare(fit, counts, (rng.random(SIZE) < share) * 1, topic=topic) for _ in range(10)]
    assert 0.005 < (pd.concat(tables)["p_value"] < 0.05).mean() < 0.08


def test_habits_of_speakers_need_clusters(truth, fit):
    rng, speaker = np.random.default_rng(0), np.arange(SIZE) // 50
    counts = rng.poisson(truth.counts * rng.gamma(3, 1 / 3, (24, 60))[speaker])
    flips = [rng.permutation(np.arange(24) % 2)[speaker] for _ in range(10)]
    rates = [
        np.mean([compare(fit, counts, each, cluster)["p_value"] < 0.05 for each in flips])
        for cluster in (speaker, None)
    ]
    assert 0.005 < rates[0] < 0.08 and rates[1] > 0.25


def test_intervals_cover_known_ratios(fit):
    rng, ratios = np.random.default_rng(0), np.linspace(-1.5, 1.5, 60)
    rates = np.exp(np.outer(SIDE - 0.5, ratios)) * np.tile([0.05, 0.5, 2], 20)
    true = pd.Series(ratios - np.log(rates[1].sum() / rates[0].sum()), fit.vocabulary_)
    draws = (rng.poisson(rates * rng.gamma(0.3, 1 / 0.3, rates.shape)) for _ in range(10))
    table = pd.concat(compare(fit, counts, SIDE) for counts in draws).set_index("word")
    assert 0.91 < true[table.index].between(table["lower"], table["upper"]).mean() < 0.99


def test_one_burst_is_no_evidence_and_a_count_of_zero_can_be(truth, fit):
    counts = truth.counts.copy()
    counts[:, 58], counts[:, 59] = np.arange(SIZE) < 10, SIDE * (np.arange(SIZE) < 100)
    counts[1, 58] = 200
    table = compare(fit, counts, SIDE).set_index("word")
    assert table["p_value"]["w058"] > 0.05
    assert table["p_adjusted"]["w059"] < 1e-4
    assert np.isfinite(table).all(axis=None)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("side", "a", "c"), {}, "no level 'c'"),
        (("side", "a", "a"), {}, "two different"),
        (("party", "a", "b"), {}, "no column 'party'"),
        (("side", "a", "b"), {"topic": 4}, "from 0 to 3"),
        (("side", "a", "b"), {"n_words": 0}, "n_words="),
        (("side", "a", "b"), {"cluster": "side"}, "one cluster"),
    ],
)
def test_mistakes_are_named(fit, arguments, options, message):
    with pytest.raises(ps.InputError, match=message):
        fit.wording(*arguments, **options)


def test_too_few_documents_are_refused(fit):
    with pytest.raises(ps.InputError, match="'b' has 1"):
        fit.wording("side", "a", "b", fit.corpus_[:3])
