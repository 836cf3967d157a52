"""Topics and their names, from one fit to another."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar.analysis.topics import pairing
from pyro_scholar.analysis.topics.name_files import file_rows

TRUTH = plant(n_topics=5, block=30, length=150)


@pytest.fixture(scope="module")
def fits():
    """The second never sees the fifth topic's words, and has the rest in another order."""
    first = quick(5).fit(TRUTH.corpus())
    kept = np.r_[119:-1:-1]
    fewer = ps.Corpus.from_counts(TRUTH.counts[200:, kept], np.array(TRUTH.words)[kept])
    second = quick(4).fit(fewer)
    blocks = [[int(word[1:]) // 30 for word in f.topics(1)["word"]] for f in (first, second)]
    assert sorted(blocks[1]) == [0, 1, 2, 3] and blocks[0][:4] != blocks[1]
    first.name_topics([f"block {block}" for block in blocks[0]])
    return first, second, blocks[1]


def test_topics_are_paired_and_one_is_lost(fits):
    first, second, blocks = fits
    table = first.match(second).set_index("name")
    assert table.loc["block 4", "status"] == "lost"
    assert table.loc[[f"block {block}" for block in blocks], "match"].tolist() == [0, 1, 2, 3]
    assert second.match(first, TRUTH.corpus())["status"].tolist() == [*["paired"] * 4, "new"]


def test_parts_that_add_up_to_a_topic_are_a_split_or_a_merge(fits, monkeypatch):
    first, second, _ = fits
    fine = np.random.default_rng(0).dirichlet([0.2] * 5, 500)
    coarse = np.column_stack([fine[:, 2], fine[:, 0] + fine[:, 4], fine[:, 1], fine[:, 3]])
    by_size = {5: pd.DataFrame(fine), 4: pd.DataFrame(coarse)}
    monkeypatch.setattr(pairing, "shares", lambda fit, *_: by_size[fit.n_topics])
    links = second.match(first)[["topic", "match", "status"]].to_numpy().tolist()
    assert links[:3] == [[0, 2, "paired"], [1, 0, "split"], [1, 4, "split"]]
    assert first.match(second).query("status == 'merged'")["topic"].tolist() == [0, 4]


@pytest.mark.parametrize("dropped", [[], ["fit"]])
def test_names_follow_their_topics_into_a_refit(fits, tmp_path, dropped):
    first, second, blocks = fits
    second.name_topics([None] * 4)
    pd.DataFrame(file_rows(first)).drop(columns=dropped).to_csv(tmp_path / "a.csv", index=False)
    with pytest.warns(ps.ScholarWarning, match="match no topic of this one, .*: 'block 4'"):
        second.name_topics(tmp_path / "a.csv")
    assert second.topic_names_ == [f"block {block}" for block in blocks]


def test_a_merge_follows_too_unless_it_loses_a_member(fits):
    first, second, blocks = fits
    rows = pd.DataFrame(file_rows(first))
    merges = {"block 0": "low", "block 1": "low", "block 3": "high", "block 4": "high"}
    with pytest.warns(ps.ScholarWarning) as caught:
        second.name_topics(rows.assign(merged_as=rows["name"].map(merges)))
    assert second.state_.merged == {"low": sorted([blocks.index(0), blocks.index(1)])}
    assert "Only one topic of 'high'" in str(caught[-1].message)
    second.state_ = replace(second.state_, merged={})


def test_a_typed_file_is_echoed_beside_its_topics_words(fits, tmp_path, capsys):
    second = fits[1]
    (tmp_path / "a.csv").write_text("topic,name\n2,family\n")
    second.name_topics(tmp_path / "a.csv")
    words = " ".join(second.topics(8).query("topic == 2")["word"])
    assert f"2  family: {words}" in capsys.readouterr().err
