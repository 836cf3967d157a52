"""The number of topics, on corpora in which it is known."""

import numpy as np
import pytest
from planted import plant, quick
from scipy import sparse

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.analysis.topics import topic_count
from pyro_scholar.analysis.topics.topic_count import TopicCount, count_topics

FIVE = plant(200, 5, length=100)


def noise(size):
    return np.random.default_rng(0).poisson(0.5, (size, 80))


def test_a_planted_number_is_found():
    found = count_topics(sparse.csr_matrix(plant(400, 10, length=100).counts))
    assert (found.n_topics, found.range) == (10, (10, 10))
    assert found.tried == [3, 4, 6, 9, 13, 19]


def test_copies_are_no_evidence_of_topics():
    once, often = noise(80), np.tile(noise(80), (10, 1))
    assert count_topics(sparse.csr_matrix(often)) == count_topics(sparse.csr_matrix(once))


@pytest.mark.parametrize(("true", "last"), [(5, 56), (50, 80), (100, 165)])
def test_more_topics_are_tried_only_while_they_recur(true, last, monkeypatch):
    monkeypatch.setattr(topic_count, "_shares", lambda half, n_topics, matched: n_topics)
    monkeypatch.setattr(topic_count, "_count_recurring", lambda size, _: min(size, true))
    found = count_topics(sparse.eye(4000, format="csr"))
    assert (found.n_topics, found.tried[-1]) == (true, last)


def test_the_number_and_its_range_come_from_the_size_at_which_most_recur():
    found = TopicCount(900, [6, 9, 13], [[5, 5, 6], [6, 7, 9], [4, 10, 5]])
    assert (found.n_topics, found.range) == (7, (6, 9))
    assert found.table.iloc[2].tolist() == pytest.approx([13, 19 / 3, 4, 10])
    assert found.advice.endswith("7 topics, and any number from 6 to 9 would serve as well.")
    assert str(found).endswith("The highest count was 7 on average (6 to 9 by split).")
    assert "finer topics may recur" in str(TopicCount(900, [6, 9], found.recurring[:2]))
    line = ps.plots.topic_count(found).axes[0].lines[0]
    assert line.get_ydata() == pytest.approx([16 / 3, 22 / 3, 19 / 3])


def test_a_fit_keeps_its_evidence_and_a_search_agrees(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = np.array([f"word{a}{b}" for a in "abcdefgh" for b in "abcdefghi"])
    texts = [" ".join(words.repeat(counts)) for counts in FIVE.counts]
    (tmp_path / "data.csv").write_text("\n".join(["text", *texts]))
    assert cli.main(["fit", "data.csv", "-k", "auto", "--steps", "4", "-o", "out"]) == 0
    assert "The corpus supports 5 topics." in capsys.readouterr().err
    fit = ps.load("out/model")
    assert len(fit.components_) == fit.topic_count_.n_topics == 5
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert str(fit.topic_count_) in page and "The topics that recur between halves" in page
    result = ps.search(quick(steps=1), texts, [2, 3], seeds=1)
    assert result.topic_count == fit.topic_count_
    assert repr(result).endswith("The corpus supports 5 topics.")


def test_noise_supports_no_topics_and_the_setting_stays_as_it_was_given():
    with pytest.warns(ps.ScholarWarning, match="Hardly any topic recurs"):
        fit = quick("auto", steps=1).fit(noise(100))
    assert (fit.n_topics, len(fit.components_)) == ("auto", 2)
    assert "support no number" in str(fit.topic_count_)


def test_refusals_name_the_remedy():
    with pytest.raises(ps.InputError, match="To have it chosen, use n_topics='auto'"):
        quick(0).fit(FIVE.corpus())
    with pytest.raises(ps.InputError, match="at least 60 different documents"):
        quick("auto").fit(FIVE.corpus()[:59])
    with pytest.raises(ps.InputError, match="a number to simulate without a fit"):
        quick("auto").simulate(FIVE.corpus())
