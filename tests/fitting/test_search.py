import json

import numpy as np
import pandas as pd
import pytest
import torch
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.fitting import search

TREATED = np.arange(600) % 2
PLANTED = plant(size=600, shift=np.outer(TREATED, [1.0, 0, 0, 0]))
WORDS = np.array([f"word{a}{b}" for a in "abcdef" for b in "abcdefghij"])
FAMILY = """
import pyro.distributions as dist
from pyro_scholar.families import Family

class Laplace(Family):
    def distribution(self, x, shared):
        return dist.Laplace(x[..., 0], 1.0)

def split(text):
    return text.split()
"""


def answers(size=80):
    return pd.DataFrame(
        {
            "text": [" ".join(WORDS.repeat(counts)) for counts in PLANTED.counts[:size]],
            "treated": TREATED[:size],
            "town": [f"town {row // 4}" for row in range(size)],
            "age": np.linspace(20.5, 70, size),
        }
    )


def tiny(**settings):
    return quick(3, steps=4, **settings)


@pytest.fixture(scope="module")
def result():
    return ps.search(quick(), PLANTED.corpus(treated=TREATED), [4, 5], seeds=3)


@pytest.fixture
def trained_on(monkeypatch):
    """The corpus of each fit that is made."""
    corpora, train = [], search.train

    def record(settings, corpus, answers):
        state = train(settings, corpus, answers=answers)
        corpora.append(corpus)
        return state

    monkeypatch.setattr(search, "train", record)
    return corpora


def test_a_surplus_topic_is_not_found_again():
    planted = plant(size=600)
    runs = ps.search(quick(5), planted.corpus(), seeds=3)
    found, true = runs.topics()["found"], planted.order(runs.fits[0])
    assert (found[true] == 2).all() and found.drop(true).item() < 2


def test_planted_topics_are_found_in_every_run(result):
    true = PLANTED.order(result.fits[3])
    found = result.topics(reference=3).groupby("topic")[["found", "of"]].sum()
    assert (found["of"] == 5).all() and (found["found"][true] == 5).all()
    # Here one topic is commoner, and the surplus one can recur as its faint echo.
    similarity = result.topics(3).query("n_topics == 5").set_index("topic")["similarity"]
    assert similarity.drop(true).item() < similarity[true].min()
    matches = result.matches(3).set_index(["run", "topic"])["match"]
    for run, fit in enumerate(result.fits):
        assert matches[run][true].tolist() == PLANTED.order(fit).tolist()
    means = result.table.groupby("n_topics").mean()
    assert means["found_share"][4] == 1
    assert means["exclusivity"][4] > means["exclusivity"][5] > 1 / 5


def test_the_table_has_each_models_own_held_out_measures(result):
    measures, row = result.fits[4].evaluate(result.held_out), result.table.iloc[4]
    assert (row["n_topics"], row["seed"], row["n_documents"]) == (5, 1, 240)
    assert row["completion_perplexity"] == pytest.approx(measures["completion_perplexity"])
    assert row["npmi"] == pytest.approx(measures["npmi"])


def test_a_planted_effect_shows_in_every_run_under_the_references_topic(result):
    order = PLANTED.order(result.fits[0])
    table = result.effects("treated")
    raised = table[table["topic"] == order[0]]
    assert raised["run"].tolist() == list(range(6)) and (raised["lower"] > 0).all()
    assert (table[table["topic"] != order[0]]["estimate"] < raised["lower"].min()).all()
    reverse = result.effects("treated", contrast=("treated", 0, 1))
    assert reverse["estimate"].to_numpy() == pytest.approx(-table["estimate"].to_numpy())
    ax = ps.plots.search_effects(table).axes[0]
    assert ax.get_yticklabels()[0].get_text().endswith(f"({order[0]}): 6 of 6")
    assert ax.collections[1].get_offsets()[:, 0].tolist() == list(100 * raised["estimate"])
    points = ps.plots.search(result).axes[0].collections[0].get_offsets()
    assert (
        points.tolist() == result.table[["n_topics", "completion_perplexity"]].to_numpy().tolist()
    )


def test_your_own_fit_is_aligned_by_word_and_keeps_its_names(result):
    fit = quick().fit(ps.Corpus.from_counts(PLANTED.counts[:, :1:-1], PLANTED.words[:1:-1]))
    fit.name_topics({0: "war"})
    found = result.topics(fit)
    assert (found["found"] == 3).all() and found["name"][0] == "war"
    with pytest.raises(ps.InputError, match="0% of the reference's words"):
        result.topics(tiny().fit(answers()))


def test_clusters_are_held_out_and_drawn_whole(trained_on):
    found = ps.search(tiny(), answers(), [2, 3], 2, cluster="town")
    towns = [corpus.metadata["town"] for corpus in trained_on]
    assert all(each.value_counts().tolist() == [4] * 8 for each in towns)
    assert set(towns[0]) == set(towns[2]) != set(towns[1])
    assert set(pd.concat(towns)).isdisjoint(found.held_out.metadata["town"])
    assert len({tuple(fit.vocabulary_) for fit in found.fits}) == 1


def test_counts_stay_with_their_documents_and_a_run_reads_texts(trained_on):
    data = answers().assign(id="same")
    data.loc[5, "text"] = ""
    found = ps.search(tiny(), data, seeds=1, resample=1)
    assert "Left out 1 row with no known word" in str(found.fits[0].account_)
    assert len(trained_on[0]) + len(found.held_out) == 79
    texts = data.set_index("age").loc[found.held_out.metadata["age"]]
    assert np.array_equal(found.fits[0].transform(texts), found.fits[0].transform(found.held_out))


@pytest.mark.filterwarnings("ignore::pyro_scholar.errors.ScholarWarning")
def test_a_rare_level_that_a_resample_lacks_stops_no_run(trained_on):
    data = answers().assign(kind=["rare"] * 4 + ["usual"] * 76)
    data["region"] = [f"only {row}" if row % 4 == 0 else "main" for row in range(80)]
    estimator = tiny(prevalence="kind", content="region")
    found = ps.search(estimator, data, seeds=5, cluster="town")
    assert any("drawn again" in str(fit.account_) for fit in found.fits)
    assert np.isfinite(found.table["completion_perplexity"]).all()
    assert all("rare" in set(corpus.metadata["kind"]) for corpus in trained_on)
    assert len(found.effects("treated")) == 15


def test_a_label_is_tested_only_on_held_out_documents():
    found = ps.search(tiny(labels="treated"), answers(), seeds=1)
    with pytest.raises(ps.InputError, match="trained to predict 'treated'"):
        found.effects("treated")
    assert len(found.effects("treated", data=found.held_out)) == 3


def test_resuming_fits_only_what_is_missing(tmp_path, trained_on):
    state = torch.get_rng_state()
    first = ps.search(tiny(), answers(), [3], 2, folder=tmp_path)
    assert torch.equal(state, torch.get_rng_state())
    again = ps.search(tiny(random_state=9), answers(), [3], 2, folder=tmp_path)
    pd.testing.assert_frame_equal(again.table, first.table)
    assert len(trained_on) == 2
    (tmp_path / "k3-seed1/scores.json").unlink()  # as a kill would leave it
    more = ps.search(tiny(), answers(), [3, 2], [1, 0], folder=tmp_path)
    assert len(trained_on) == 5
    assert (
        more.table["completion_perplexity"][:2].tolist()
        == first.table["completion_perplexity"][::-1].tolist()
    )
    for estimator, data, options, cause in [
        (tiny(), answers(79), {}, "data"),
        (tiny(), answers().assign(age=1), {}, "data"),
        (tiny(prevalence="age"), answers(), {}, "prevalence"),
        (quick(steps=5), answers(), {}, "recipe"),
        (tiny(), answers(), {"resample": 1}, "resample"),
        (tiny(), answers(), {"cluster": "town"}, "cluster"),
    ]:
        with pytest.raises(ps.InputError, match=f"another search.*'{cause}'"):
            ps.search(estimator, data, [4], folder=tmp_path, **options)
    assert len(trained_on) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_topics": [3, 1]}, "n_topics= must be a whole number, 2 or more.*auto"),
        ({"n_topics": []}, "n_topics= must be one number or more"),
        ({"seeds": 0}, "seeds= must be a whole number, 1 or more"),
        ({"seeds": [0.5]}, "seeds= must be a whole number, 0 or more"),
        ({"resample": True}, "resample= must"),
        ({"n_jobs": 0}, "n_jobs= must"),
        ({"cluster": "city"}, "'city'"),
        ({"estimator": tiny(prevalence="wage")}, "'wage'"),
    ],
)
def test_a_mistake_is_named_and_claims_no_folder(options, message, tmp_path):
    with pytest.raises(ps.InputError, match=message):
        ps.search(**{"estimator": tiny(), "data": answers(), "folder": tmp_path} | options)
    assert not list(tmp_path.iterdir())


def test_the_command_gives_the_same_models_in_parallel_with_your_own_code(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    answers().to_csv("data.csv", index=False)
    (tmp_path / "own.py").write_text(FAMILY)
    assert cli.main(["new", "m.py"]) == 0
    line = (
        "search data.csv -k 3 2 --seeds 2 --steps 6 --model m.py --label age:own.py:Laplace "
        "--tokenizer own.py:split --formula treated --cluster town --quiet"
    )
    assert cli.main(f"{line} -o serial".split()) == 0
    assert cli.main(f"{line} -o parallel --n-jobs 2".split()) == 0
    assert " of 1 at K=3" in capsys.readouterr().out
    for name in ("runs.csv", "found.csv", "run_effects.csv"):
        assert (tmp_path / "serial" / name).read_text() == (
            tmp_path / "parallel" / name
        ).read_text()
    saved = [json.loads(path.read_text()) for path in tmp_path.glob("*/k3-seed1/model.json")]
    assert saved[0] == saved[1]
    assert (tmp_path / "serial/search.png").read_bytes().startswith(b"\x89PNG")
    assert cli.main(f"{line} -o serial --reference parallel/k3-seed0".split()) == 0
    assert " of 2 at K=3" in capsys.readouterr().out


def test_a_search_refuses_too_many_topics_before_its_first_run(tmp_path):
    with pytest.raises(ps.InputError, match="n_topics= must be at most 2,000"):
        ps.search(
            ps.Scholar(), ["army navy", "tax bank"] * 9, n_topics=[2, 1_000_000], folder=tmp_path
        )
    assert not list(tmp_path.iterdir())
