"""Whose words they are: a topic's own, or those of the speakers who dwell on it."""

from dataclasses import replace

import numpy as np
import pytest
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar.analysis.fitted import to_score
from pyro_scholar.analysis.topics import sides

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
PARTY = np.resize(["D", "R"], 600)
IS_R = PARTY == "R"
LETTERHEAD = ["w057", "w058", "w059"]


def wording(theta):
    """R dwells on topic 0, and has a letterhead that fills those texts most."""
    return (IS_R * (1 + 6 * theta[:, 0]))[:, None] * (np.arange(60) >= 57)


TRUTH = plant(600, shift=np.outer(IS_R, [1.5, 0, 0, 0]), wording=wording)
CORPUS = TRUTH.corpus(party=PARTY, lean=IS_R + np.arange(600) % 3 / 30, year=np.arange(600) // 60)


@pytest.fixture(scope="module")
def fit():
    return quick(steps=150, content="party", interactions="party").fit(CORPUS)


def test_a_topics_default_words_are_not_its_speakers_letterhead(fit, tmp_path):
    topic = TRUTH.order(fit)[0]
    own = fit.topics(5).query(f"topic == {topic}")["word"]
    assert set(own) <= set(TRUTH.words[:12])
    fit.save(tmp_path)
    assert ps.load(tmp_path).topics().equals(fit.topics())
    # The documents alone would put the letterhead first.
    plain = ps.load(tmp_path)
    plain.state_ = replace(plain.state_, profiles=plain.state_.profiles._replace(ceilings=np.inf))
    assert set(plain.topics(3).query(f"topic == {topic}")["word"]) == set(LETTERHEAD)


def test_a_word_stands_under_a_side_with_the_rates_of_the_texts(fit):
    table, leaders = fit.interaction_words(among=30), fit.shares().to_numpy().argmax(axis=1)
    assert set(table.query("level == 'R'")["word"]) >= set(LETTERHEAD)
    for row in table.itertuples():
        led = leaders == row.topic
        own, other = (TRUTH.counts[led & ((row.level == PARTY) == is_own)] for is_own in (1, 0))
        rates = [1e4 * group[:, int(row.word[1:])].sum() / group.sum() for group in (own, other)]
        assert [row.rate, row.other_rate] == pytest.approx(rates) and rates[0] >= 1.5 * rates[1]
        assert (row.n_documents, row.n_tokens) == (len(own), own.sum())
        assert (row.other_documents, row.other_tokens) == (len(other), other.sum())


def test_a_weight_that_the_texts_contradict_puts_no_word_on_a_side(fit):
    (term,) = sides.terms_of(fit, to_score(fit, None), "interactions")
    topic = TRUTH.order(fit)[0]
    wrong = replace(term, weights=-term.weights)
    assert set(LETTERHEAD) <= {each.word for each in term.by_topic(9, [1])[topic][0].words}
    assert not set(LETTERHEAD) & {each.word for each in wrong.by_topic(9, [0])[topic][0].words}


@pytest.mark.parametrize(
    ("settings", "levels"),
    [
        ({"interactions": "lean"}, ["low lean", "high lean"]),
        ({"interactions": "(1|party)"}, ["D", "R"]),
        ({"model": "dynamic", "model_options": {"time": "year", "n_times": 2}}, ["0", "9"]),
    ],
)
def test_documents_have_a_side_of_any_kind_of_term(settings, levels):
    fit = quick(steps=1, **settings).fit(CORPUS)
    (term,) = sides.terms_of(fit, to_score(fit, None), "interactions")
    expected = np.arange(600) >= 300 if "model" in settings else IS_R
    assert term.levels == levels and (term.codes == expected).all()
