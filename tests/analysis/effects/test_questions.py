"""What a referee asks next, and the data that would make an answer silently wrong."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar.analysis.intervention import columns_read

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.errors.VerdictWarning")
lenient = pytest.mark.usefixtures("recwarn")

SIZE = 900


@pytest.fixture(scope="module")
def world():
    """Side b has more and more of the first topic, and the second leaps for five years."""
    rng = np.random.default_rng(0)
    side, year = rng.integers(0, 2, SIZE), rng.integers(1900, 2000, SIZE)
    shift = np.zeros((SIZE, 4))
    shift[:, 0], shift[:, 1] = side * (year - 1900) / 60, 4 * (abs(year - 1962) < 3)
    truth = plant(SIZE, shift=shift)
    corpus = truth.corpus(
        side=np.array(["a", "b"])[side],
        year=year,
        size=rng.lognormal(3, 1, SIZE),
        region=rng.choice(["east", "north", "west"], SIZE),
    )
    return truth, corpus, quick().fit(corpus)


def changed(corpus, **columns):
    return corpus.with_metadata(corpus.metadata.assign(**columns))


def frame_of(found, corpus, topic=0):
    return corpus.metadata.assign(share=found.shares.iloc[:, topic].to_numpy())


def test_a_contrast_at_chosen_values_and_along_a_column(world):
    _, corpus, fit = world
    found = fit.effects("side * year + side * region + log(size)")
    frame = frame_of(found, corpus)
    model = smf.ols("share ~ side * I(year - 1950) + side * region + np.log2(size)", frame)
    model = model.fit(cov_type="HC2")
    expected = model.t_test("side[T.b] + 30 * side[T.b]:I(year - 1950) = 0")
    row = found.contrast("side", "b", "a", at={"year": 1980, "Region": "EAST"}).iloc[0]
    assert row["term"] == "side: b vs a, at year = 1980, at region = east"
    assert [row["estimate"], row["std_error"]] == pytest.approx(
        [expected.effect[0], expected.sd[0, 0]]
    )
    doubling = found.table.query("term == 'size: per doubling'")["estimate"].iloc[0]
    assert doubling == pytest.approx(model.params["np.log2(size)"])

    gaps = found.contrast("side", "b", "a", along="year", points=4).query("topic == 0")
    assert list(gaps["year"]) == [1900, 1933, 1966, 1999]
    each = [found.contrast("side", "b", "a", {"year": y}).iloc[0] for y in gaps["year"]]
    assert gaps["lower"].to_numpy() == pytest.approx([row["lower"] for row in each])
    for options, message in [({"at": {"side": "a"}}, "named twice"), ({"at": 1980}, "a dict")]:
        with pytest.raises(ps.InputError, match=message):
            found.contrast("side", "b", "a", **options)


@lenient
def test_levels_are_compared_only_where_both_have_documents(world):
    _, corpus, fit = world
    corpus = corpus[corpus.metadata.eval("side == 'a' or year >= 1950").to_numpy()]
    found = fit.effects("side * s(year, 3)", corpus)
    assert "'year' from 1950 to 1999" in found.notes[0]
    frame = frame_of(found, corpus)
    model, late = smf.ols("share ~ side * bs(year, 3)", frame).fit(), frame.query("year >= 1950")
    curve = found.curve("side").pivot(index="topic", columns="side", values="estimate")
    assert curve.sum().to_numpy() == pytest.approx(1)
    assert list(curve.iloc[0]) == pytest.approx(
        [model.predict(late.assign(side=s)).mean() for s in "ab"]
    )
    for table in (found.table, found.contrast("side", "b", "a")):
        assert table["estimate"].to_numpy() == pytest.approx((curve["b"] - curve["a"]).to_numpy())
    assert found.curve("year")["year"].min() == 1950
    assert found.contrast("side", "b", "a", along="year")["year"].min() == 1950
    assert found.curve("side", by="year").query("side == 'b'")["year"].min() >= 1950
    for arguments in [("side", "b", "a", {"year": 1920}), ("year", 1990, 1920)]:
        with pytest.raises(ps.InputError, match="extrapolation"):
            found.contrast(*arguments)


def test_observed_means_are_the_documents_own(world):
    _, corpus, fit = world
    found = fit.effects("side + year")
    frame, seen = (
        frame_of(found, corpus),
        found.observed("year", "side", bins=100).query("topic == 0"),
    )
    expected = frame.groupby(["side", "year"])["share"].agg(["mean", "size"])
    seen = seen.sort_values(["side", "year"])
    assert seen[["mean", "n_documents"]].to_numpy() == pytest.approx(expected.to_numpy())
    runs = found.observed("year", bins=5).query("topic == 0")
    assert np.average(runs["mean"], weights=runs["n_documents"]) == pytest.approx(
        frame["share"].mean()
    )
    assert len(runs) == 5 and runs["year"].is_monotonic_increasing


@lenient
def test_a_spline_follows_an_event_and_not_noise(world):
    truth, _, fit = world
    found, topic = fit.effects("s(year) + s(size)"), truth.order(fit)[1]
    assert found.splines["year"] > 14 and found.splines["size"] == 5
    curve = found.curve("year", points=100).query(f"topic == {topic}").set_index("year")["estimate"]
    assert curve[1962] > 0.7 and curve[[1955, 1970]].max() < 0.35
    assert fit.effects("s(year, 6)").splines == {"year": 6}


def test_a_joint_test_finds_a_term_and_holds_its_level(world):
    truth, corpus, fit = world
    found = fit.effects("side * s(year)")
    tests = found.test().set_index(["topic", "term"])["p_value"]
    assert tests[truth.order(fit)[0], "side:s(year)"] < 0.01
    assert found.test("side")["p_value"].to_numpy() == pytest.approx(found.table["p_value"])
    assert set(found.test("year:side")["term"]) == {"side:s(year)"}
    rng = np.random.default_rng(5)
    placebos = [
        fit.effects("C(g)", changed(corpus, g=rng.integers(0, 40, SIZE))) for _ in range(20)
    ]
    p_values = np.concatenate([each.test()["p_value"] for each in placebos])
    assert np.mean(p_values < 0.05) < 0.1 and 0.4 < np.median(p_values) < 0.6


def test_a_small_level_that_meets_none_of_a_rare_topic_is_no_finding():
    rng = np.random.default_rng(0)
    truth = plant(SIZE, shift=9.0 * np.eye(4)[rng.choice(4, SIZE, p=[0.04, 0.32, 0.32, 0.32])])
    fit, flags = quick().fit(truth.corpus()), np.arange(SIZE) < 12
    tables = [fit.effects("g", truth.corpus(g=rng.permutation(flags))).table for _ in range(20)]
    assert np.mean([table["p_value"][truth.order(fit)[0]] < 0.05 for table in tables]) <= 0.1


def test_topics_predict_an_outcome_net_of_covariates(world):
    _, corpus, fit = world
    shares, year = fit.shares(scale="theta").to_numpy(float), corpus.metadata["year"]
    noise = np.random.default_rng(1).normal(0, 0.3, SIZE)
    data = changed(corpus, y=2 * shares[:, 2] + year / 20 + noise)
    table, means = fit.outcome_effects("y", "year", data, scale="theta"), shares.mean(axis=0)
    expected = 0.2 * np.where(np.arange(4) == 2, 1, -means[2] / (1 - means))
    assert table["estimate"].to_numpy() == pytest.approx(expected, abs=0.012)
    assert table["term"][0] == "y: per 10 points" and table["p_adjusted"][2] < 1e-9
    frame = data.metadata.assign(**{f"t{k}": shares[:, k] for k in range(3)})
    move = 0.1 * (np.eye(4)[2] - means)[:3] / (1 - means[2])
    theirs = smf.ols("y ~ year + t0 + t1 + t2", frame).fit(cov_type="HC2").t_test([0, 0, *move])
    assert list(table.iloc[2, 2:4]) == pytest.approx([theirs.effect[0], theirs.sd[0, 0]], rel=5e-3)
    raised = changed(data, z=np.exp(data.metadata["y"]))
    logged = fit.outcome_effects("log(z)", "year", raised, scale="theta")
    assert logged["estimate"].to_numpy() == pytest.approx(table["estimate"].to_numpy())
    assert fit.outcome_effects("side")["term"][0].startswith("P(side = b)")
    for arguments, message in [(["region"], "3 levels"), (["year", "s(year)"], "is the outcome")]:
        with pytest.raises(ps.InputError, match=message):
            fit.outcome_effects(*arguments)


def test_topic_labels_hold_the_labels_covariates_alike():
    """The first topic is recent and raises the label, which falls with the year."""
    year = np.random.default_rng(1).uniform(-1, 1, 600)
    truth = plant(600, shift=np.outer(2 * year, [1, 0, 0, 0]))
    corpus = truth.corpus(year=year, y=2 * truth.theta[:, 0] - 4 * year)
    fit = quick(labels={"y": "normal"}, label_covariates="year", steps=300).fit(corpus)
    assert fit.topic_labels()["estimate"].argmax() == truth.order(fit)[0]
    with pytest.raises(ps.InputError, match="trained to predict 'y'"):
        fit.outcome_effects("y", "year")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"prevalence": "year + side", "content": "side"}, {"side"}),
        ({"prevalence": "side", "interactions": "embed(region, 2) + year"}, {"region", "year"}),
        ({"content": "side", "missing_covariates": "latent"}, {"side"}),
        ({"model": "hierarchical", "model_options": {"groups": ["side"]}}, {"side"}),
        ({"model": "dynamic", "model_options": {"time": "year"}}, {"year"}),
        ({"model": "ideal_points", "model_options": {"author": "region"}}, {"region"}),
        ({"model": "correlated", "prevalence": "side"}, set()),
    ],
)
def test_wording_columns_are_read_from_any_models_trace(world, settings, expected):
    fit = quick(steps=3, **settings).fit(world[1][:100])
    assert {name for names in columns_read(fit, "words").values() for name in names} == expected


@lenient
def test_a_party_of_speakers_with_wordings_gets_the_allowance():
    speaker = np.arange(3000) % 6
    logits = np.random.default_rng(1).normal(0, 0.5, (2, 140))[speaker % 2]
    truth = plant(3000, block=30, spare=20, wording=lambda theta: logits)
    corpus = truth.corpus(party=speaker % 2, speaker=speaker)
    fit = quick(model="hierarchical", model_options={"groups": ["speaker"]}).fit(corpus)
    found, plain = fit.effects("party"), fit.effects("x", truth.corpus(x=speaker % 2))
    assert plain.table["p_value"].min() < 0.01 and found.table["p_adjusted"].min() > 0.05
    assert found.test()["p_adjusted"].min() > 0.05


@pytest.mark.parametrize("cluster", [None, "row"])
def test_copies_are_no_evidence(world, cluster):
    _, corpus, fit = world
    rows = np.tile(np.arange(200), 5)
    metadata = corpus.metadata.iloc[rows].assign(row=np.arange(1000)).reset_index(drop=True)
    copies = ps.Corpus.from_counts(
        corpus.counts[rows], corpus.vocabulary, metadata[["side", "row"]]
    )
    found = fit.effects("side", copies, cluster).table
    expected = fit.effects("side", corpus[:200]).table
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)


def test_a_logarithm_in_a_model_is_that_of_a_column(world, tmp_path):
    corpus = changed(world[1], logged=np.log(world[1].metadata["size"]))[:100]
    first, second = (quick(steps=5, prevalence=f).fit(corpus) for f in ("log(size)", "logged"))
    first.save(tmp_path)
    assert ps.load(tmp_path).transform(corpus).to_numpy() == pytest.approx(
        second.transform(), abs=1e-5
    )
    with pytest.raises(ps.InputError, match="not defined for '0' in row"):
        first.transform(changed(corpus, size=np.arange(100)))
