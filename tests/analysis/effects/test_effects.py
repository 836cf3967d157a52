import pickle
from copy import copy

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from planted import plant, quick

import pyro_scholar as ps

pytestmark = [
    pytest.mark.filterwarnings("error::pyro_scholar.ScholarWarning"),
    pytest.mark.filterwarnings("ignore::pyro_scholar.errors.VerdictWarning"),
]
lenient = pytest.mark.usefixtures("recwarn")  # records warnings in place of raising them

SIZE = 600
COLUMNS = ["topic", "term", "estimate", "std_error", "lower", "upper", "p_value", "p_adjusted"]
COINS = [f"coin{number}" for number in range(6)]


@pytest.fixture(scope="module")
def planted():
    """Side b raises the first topic, and the second peaks in the middle years."""
    rng = np.random.default_rng(0)
    side, year = rng.integers(0, 2, SIZE), rng.integers(1950, 2001, SIZE)
    shift = np.zeros((SIZE, 4))
    shift[:, 0], shift[:, 1] = side, 1.5 - ((year - 1975) / 14) ** 2
    truth = plant(SIZE, shift=shift)
    corpus = truth.corpus(
        id=[f"d{row}" for row in range(SIZE)],
        side=np.array(["a", "b"])[side],
        year=year,
        region=rng.choice(["east", "north", "west"], SIZE),
        weight=rng.uniform(0.3, 3, SIZE),
        **{coin: rng.choice(["heads", "tails"], SIZE) for coin in COINS},
    )
    return truth, corpus


@pytest.fixture(scope="module")
def corpus(planted):
    return planted[1]


def with_columns(corpus, **columns):
    return corpus.with_metadata(corpus.metadata.assign(**columns))


@pytest.fixture(scope="module")
def fit(corpus):
    return quick(prevalence=["side", *COINS]).fit(corpus)


@pytest.fixture(scope="module")
def supervised(corpus):
    return quick(labels="side", steps=60).fit(corpus[:400])


@pytest.fixture(scope="module")
def loaded(supervised, tmp_path_factory):
    folder = tmp_path_factory.mktemp("effects") / "model"
    supervised.save(folder)
    return ps.load(folder)


def test_a_planted_effect_is_found(planted, fit):
    truth, corpus = planted
    table = fit.effects("side").table
    assert list(table.columns) == COLUMNS
    assert list(table["term"]) == ["side: b vs a"] * 4
    row, is_b = table.iloc[truth.order(fit)[0]], corpus.metadata["side"] == "b"
    true_effect = truth.theta[is_b, 0].mean() - truth.theta[~is_b, 0].mean()
    assert row["estimate"] == pytest.approx(true_effect, rel=0.35)
    assert row["p_adjusted"] < 1e-4
    assert table["estimate"].sum() == pytest.approx(0, abs=1e-6)


def test_coins_that_the_model_was_given_have_no_effect(fit):
    table = fit.effects(COINS).table
    assert np.mean((table["estimate"] / table["std_error"]) ** 2) < 2


@lenient
def test_shares_come_from_the_words_alone(corpus, fit):
    paper = quick(prevalence="side", recipe=ps.Recipe.paper(steps=10, hidden_size=16)).fit(corpus)
    reversed_metadata = with_columns(corpus, side=corpus.metadata["side"].to_numpy()[::-1])
    for model in (fit, paper):
        for scale in ("tokens", "main", "theta"):
            found = (model.effects("side", d, scale=scale) for d in (corpus, reversed_metadata))
            pd.testing.assert_frame_equal(*(each.shares for each in found))
        assert not model.transform(corpus).equals(model.transform(reversed_metadata))


def test_a_guide_is_given_the_documents_embeddings(corpus):
    from pyro_scholar.guides.amortized import Amortized

    class Reader(Amortized):
        def __init__(self, model, schema):
            super().__init__(model, schema)
            self.vectors = schema.embeddings("embedding")

        def context(self, batch):
            return batch[self.vectors]

    embedded = corpus.with_embeddings(np.random.default_rng(0).normal(0, 3, (SIZE, 32)))
    fit = quick(guide=Reader, steps=10).fit(embedded)
    assert np.allclose(
        fit.effects("side", scale="theta").shares, fit.transform(embedded), atol=1e-6
    )


@pytest.mark.parametrize("weights", [None, "weight"])
def test_the_table_matches_statsmodels(corpus, fit, weights):
    found = fit.effects("side + region + year", weights=weights, level=0.9)
    frame = corpus.metadata.assign(share=found.shares.iloc[:, 2].to_numpy())
    model = smf.wls("share ~ side + region + I(year / 10)", frame, weights=frame.get(weights, 1))
    expected = model.fit(cov_type="HC2")
    rows = found.table[found.table["topic"] == 2]
    terms = ["side: b vs a", "region: north vs east", "region: west vs east", "year: per 10"]
    assert list(rows["term"]) == terms
    assert rows["estimate"].to_numpy() == pytest.approx(expected.params[1:].to_numpy())
    # statsmodels takes weights for precisions, which matters little when they are this even.
    errors = pytest.approx(expected.bse[1:].to_numpy(), rel=2e-3 if weights else 1e-6)
    assert rows["std_error"].to_numpy() == errors
    assert rows["p_value"].to_numpy() == pytest.approx(expected.pvalues[1:].to_numpy(), abs=2e-3)
    assert rows[["lower", "upper"]].to_numpy() == pytest.approx(
        expected.conf_int(0.1)[1:].to_numpy(), abs=3e-4
    )


def test_contrasts_are_average_predictions(corpus, fit):
    found = fit.effects("side * region + s(year, 3)")
    frame = corpus.metadata.assign(share=found.shares.iloc[:, 0].to_numpy())
    model = smf.ols("share ~ side * region + bs(year, 3)", frame).fit()
    for column, a, b in [("region", "west", "north"), ("year", 1990, 1960), ("side", "b", "a")]:
        first, second = (model.predict(frame.assign(**{column: value})).mean() for value in (a, b))
        contrast = found.contrast(column, a, b)
        assert list(contrast.columns) == COLUMNS
        assert contrast["term"][0] == f"{column}: {a} vs {b}"
        assert contrast["estimate"][0] == pytest.approx(first - second)
    # A main effect is the average one, whatever it is multiplied with.
    main = found.table[found.table["term"] == "side: b vs a"].reset_index(drop=True)
    pd.testing.assert_frame_equal(main, contrast)
    assert "side: b vs a × region: west vs east" in set(found.table["term"])
    assert "Splines have no rows" in repr(found)


def test_units_are_stated(corpus, fit):
    frame = corpus.metadata
    days = pd.to_datetime("2000-01-01") + pd.to_timedelta((frame["year"] - 1950) * 36.525, "D")
    declared = pd.Categorical(frame["region"], ["west", "east", "north"])
    data = with_columns(corpus, day=days, flag=(frame["side"] == "b") * 1, region=declared)
    table = fit.effects("day + flag + region", data).table
    assert list(table["term"][:3]) == ["day: per year", "flag: 1 vs 0", "region: east vs west"]
    expected = fit.effects("year + side + region").table
    assert table["estimate"][:2].to_numpy() == pytest.approx(expected["estimate"][:2].to_numpy())


def test_a_curve_follows_the_planted_one(planted, fit):
    truth, corpus = planted
    curve = fit.effects("side + s(year)").curve("year", points=11)
    assert list(curve.columns) == ["topic", "year", "estimate", "lower", "upper"]
    assert (np.diff(curve[["lower", "estimate", "upper"]], prepend=0, append=1) >= 0).all()
    assert curve.groupby("year")["estimate"].sum().to_numpy() == pytest.approx(1)
    peaked = curve[curve["topic"] == truth.order(fit)[1]].set_index("year")["estimate"]
    middle = truth.theta[corpus.metadata["year"].between(1970, 1980), 1].mean()
    assert peaked[1975] == pytest.approx(middle, abs=0.12)
    assert peaked[1975] > 2 * max(peaked[1950], peaked[2000])


def test_a_curve_over_levels_gives_their_means_and_errors(corpus, fit):
    found = fit.effects("region")
    curve = found.curve("region").query("topic == 1")
    groups = found.shares.iloc[:, 1].groupby(corpus.metadata["region"].to_numpy())
    assert list(curve["region"]) == ["east", "north", "west"]
    assert curve["estimate"].to_numpy() == pytest.approx(groups.mean().to_numpy())
    widths = (curve["upper"] - curve["lower"]).to_numpy()
    assert widths == pytest.approx(2 * 1.97 * groups.sem().to_numpy(), rel=0.01)


@lenient
def test_curves_by_a_level_have_real_dates_and_keep_to_its_range(corpus, fit):
    frame = corpus.metadata
    data = with_columns(corpus, date=frame["year"].astype(str) + "-06-01")
    data = data[((frame["side"] == "a") | (frame["year"] >= 1970)).to_numpy()]
    found = fit.effects("side * s(date, 4) + weight", data)
    curve = found.curve("date", by="side", points=5)
    assert list(curve.columns[:3]) == ["topic", "date", "side"] and len(curve) == 4 * 2 * 5
    starts = curve.groupby("side")["date"].min()
    assert list(starts) == [pd.Timestamp("1950-06-01"), pd.Timestamp("1970-06-01")]
    assert found.curve("side", by="weight")["weight"].nunique() == 3
    assert found.contrast("date", "1990-01-01", pd.Timestamp("1975-01-01")).notna().all(axis=None)


def test_names_reach_every_table_and_survive_pickling(corpus, fit):
    fit = copy(fit)
    fit.name_topics(list("pqrs"))
    found = fit.effects("name", with_columns(corpus, name=corpus.metadata["side"]))
    found = pickle.loads(pickle.dumps(found))
    assert list(found.table["name"]) == list(found.contrast("name", "a", "b")["name"]) == [*"pqrs"]
    assert list(found.curve("name").columns[:3]) == ["topic", "name", "name_"]


@lenient
def test_clustered_errors_hold_their_level(corpus, fit):
    """Twelve speakers of unequal size, who differ greatly in their topics."""
    rng = np.random.default_rng(0)
    leaning = fit.effects("side").shares.to_numpy() @ [3, 1, -1, -3] + rng.normal(0, 0.5, SIZE)
    speaker = (12 * (leaning.argsort().argsort() / SIZE) ** 1.5).astype(int)
    p_values = {False: [], "speaker": []}
    for _ in range(25):
        flips = rng.permutation(np.arange(12) % 2)[speaker]
        data = corpus.with_metadata(pd.DataFrame({"speaker": speaker, "flip": flips}))
        for cluster, found in p_values.items():
            found.extend(fit.effects("flip", data, cluster).table["p_value"])
    assert np.mean(np.less(p_values["speaker"], 0.05)) <= 0.1
    assert np.mean(np.less(p_values[False], 0.05)) > 0.25


def test_ids_aliases_and_bands_raise_no_alarm(corpus, fit):
    frame = corpus.metadata
    data = with_columns(
        corpus.with_embeddings(np.zeros((SIZE, 2))),
        title=[f"t{min(row, SIZE - 5)}" for row in range(SIZE)],
        code=frame["region"].str.upper() + "!",
        late=frame["year"] > 1980,
    )
    assert fit.effects("region + late + side", data).notes == []


@lenient
def test_a_level_in_one_cluster_gets_no_interval(corpus, fit):
    speaker = np.arange(SIZE) % 25
    party = np.where(speaker == 0, "lone", np.where(speaker % 2, "big", "large"))
    data = with_columns(corpus, speaker=speaker, party=party)
    found = fit.effects("party + year", data, "speaker")
    unknown = found.table["p_adjusted"].isna()
    assert list(unknown) == list(found.table["term"] == "party: lone vs big")
    assert "single cluster" in found.notes[0]
    within = fit.effects("side + C(speaker)", data, "speaker").contrast("side", "b", "a")
    assert within.notna().all(axis=None)


def test_rows_that_cannot_be_used_are_left_out_with_a_note(corpus, fit):
    counts, rows = corpus.counts.toarray(), np.arange(SIZE)
    counts[:3] = 0
    frame = corpus.metadata.assign(year=corpus.metadata["year"].mask(rows == 3))
    data = ps.Corpus.from_counts(counts, corpus.vocabulary, frame)
    with pytest.warns(ps.ScholarWarning):
        found = fit.effects("year", data, weights=(rows != 4) * 7)
    assert [note.split(":")[-1] for note in found.notes] == [
        " ids 'd0', 'd1', 'd2'.",
        " id 'd4'.",
        " id 'd3'.",
    ]
    pd.testing.assert_frame_equal(found.table, fit.effects("year", corpus[5:]).table, atol=1e-6)


@lenient
def test_wording_that_passes_for_a_topic_widens_the_interval():
    rng, size = np.random.default_rng(1), 6000
    flips = rng.integers(0, 2, (size, 7))
    logits = (flips[:, :6] - 0.5) @ rng.normal(0, 0.4, (6, 140))
    shift = np.outer(flips[:, 6], [1, 0, 0, 0])
    truth = plant(size, block=30, spare=20, shift=shift, wording=lambda theta: logits)
    corpus = truth.corpus(**dict(zip([*COINS, "real"], flips.T, strict=True)))
    fit = quick(content=[*COINS, "real"], steps=250).fit(corpus)
    allowed = fit.effects([*COINS, "real"])
    renamed = corpus.with_metadata(corpus.metadata.add_suffix("_"))
    plain = fit.effects(list(renamed.metadata), renamed)
    coins = allowed.table["term"].str.contains("coin")
    scores = [(e.table["estimate"] / e.table["std_error"])[coins] for e in (allowed, plain)]
    assert 0.3 < np.mean(scores[0] ** 2) < 2 < np.mean(scores[1] ** 2)
    # A column that leaves wording alone pays next to nothing for the allowance.
    errors = [e.table["std_error"][~coins].to_numpy() for e in (allowed, plain)]
    assert errors[0] == pytest.approx(errors[1], rel=0.2)
    wide, narrow = allowed.curve("coin0"), plain.curve("coin0_")
    assert (wide["upper"] - wide["lower"] > narrow["upper"] - narrow["lower"]).all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("(1|region)", {}, "cluster='region'"),
        ("rw(year)", {}, r"Write s\(year\)"),
        ("embed(year, 2)", {}, r"Write C\(year\)"),
        ("side:year", {}, r"Write side \* year"),
        ([], {}, "empty"),
        ("__import__('os')", {}, "cannot hold"),
        ("nothing", {}, "no column 'nothing'"),
        ("year + s(year)", {}, r"s\(year\) is collinear"),
        ("year + C(year)", {}, "both levels and numbers"),
        ("region + in_east", {}, "in_east is collinear"),
        ("C(year) * region * side * coin0", {}, "too few"),
        ("side", {"level": 95}, "level="),
        ("side", {"cluster": "same"}, "several clusters"),
        ("side", {"cluster": "gaps"}, "missing in id 'd0'"),
        ("side", {"weights": "gaps"}, "missing in id 'd0'"),
        ("side", {"weights": "region"}, "not plain numbers"),
        ("side", {"weights": -np.ones(SIZE)}, "negative"),
        ("side", {"weights": np.full(SIZE, np.inf)}, "infinite"),
        ("side", {"weights": np.zeros(SIZE)}, "weight of zero"),
        ("side", {"weights": [1, 2]}, "one number for each"),
    ],
)
def test_mistakes_are_named(corpus, fit, formula, options, message):
    in_east, gaps = corpus.metadata["region"] == "east", [np.nan, *range(1, SIZE)]
    data = with_columns(corpus, in_east=in_east, same=1, gaps=gaps)
    with pytest.raises(ps.InputError, match=message):
        fit.effects(formula, data, **options)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("contrast", ("side", "a", "c"), "no level 'c'"),
        ("contrast", ("side", "a", "A"), "two different"),
        ("contrast", ("year", 1960, 2050), "from 1950 to 2000"),
        ("contrast", ("year", [1960], 1970), "one value"),
        ("curve", ("region",), "not in the formula"),
        ("curve", ("year", "year"), "another column"),
        ("curve", ("year", None, 1), "points="),
    ],
)
def test_mistakes_in_questions_are_named(fit, method, arguments, message):
    with pytest.raises(ps.InputError, match=message):
        getattr(fit.effects("side + year"), method)(*arguments)


def test_a_label_is_refused_on_the_documents_that_it_supervised(corpus, supervised, loaded):
    with pytest.raises(ps.InputError, match="trained to predict 'side'"):
        supervised.effects("year + side")
    shuffled = corpus[np.random.default_rng(0).permutation(400)]
    for model in (supervised, loaded):
        for data in (corpus, shuffled, shuffled[:30]):
            with pytest.raises(ps.InputError, match="trained to predict 'side'"):
                model.effects("side", data)
        with pytest.raises(ps.InputError, match="trained to predict 'side'"):
            model.wording("side", "a", "b", shuffled, topic=0)


def test_a_copy_of_the_label_is_refused(corpus, supervised, loaded):
    data = corpus[np.random.default_rng(0).permutation(400)]
    frame = data.metadata
    recoded = with_columns(data, copy=(frame["side"] == "a") * 5)
    finer = with_columns(data, copy=frame["side"] + frame["region"])
    renamed = data.with_metadata(frame.rename(columns={"side": "copy"}))
    alone = data.with_metadata({"copy": recoded.metadata["copy"].to_numpy()})
    for model, cases in [(supervised, [recoded, alone]), (loaded, [recoded, finer, renamed])]:
        for case in cases:
            with pytest.raises(ps.InputError, match=r"'copy' (repeats|cannot be told)"):
                model.effects("copy", case)
    with pytest.raises(ps.InputError, match="Without the label's own column"):
        loaded.effects("copy", alone)


def test_other_columns_and_other_documents_may_be_tested(corpus, supervised, loaded):
    assert supervised.effects("region").notes == []
    assert loaded.effects("side", corpus[400:]).n_documents == 200
    with pytest.warns(ps.ScholarWarning, match="3 of 203 documents repeat"):
        assert loaded.effects("side", corpus[397:]).n_documents == 200
    side = corpus.metadata["side"]
    related = with_columns(corpus, near=side.where(np.arange(SIZE) % 2 > 0, "a"))[:400]
    found = loaded.effects("near", related)
    is_b = related.metadata["near"] == "b"
    strength = np.corrcoef(is_b, side[:400] == "b")[0, 1] ** 2
    plain = found.shares.std().to_numpy() / (is_b.std() * 400**0.5)
    expected = plain * np.sqrt(1 + 3 * strength)
    assert found.table["std_error"].to_numpy() == pytest.approx(expected, rel=0.15)
    with pytest.raises(ps.InputError, match="'near' is related"):
        loaded.effects("near", related, scale="theta")


@lenient
def test_short_answers_that_are_alike_by_chance_are_not_refused():
    truth = plant(600, block=3, spare=0, length=1)
    corpus = truth.corpus(side=np.arange(600) % 2)
    fit = quick(labels="side", steps=10).fit(corpus[:400])
    assert fit.effects("side", corpus[400:]).n_documents == 200
    with pytest.raises(ps.InputError, match="trained to predict"):
        fit.effects("side", corpus[:400])


def test_several_columns_move_at_once_and_a_function_of_one_moves_with_it(corpus, fit):
    found = fit.effects("side * region")
    cells = found.shares.groupby([corpus.metadata[c].to_numpy() for c in ("side", "region")]).mean()
    (a, north), (b, south) = cells.index[0], cells.index[-1]
    both = found.contrast(["side", "region"], [b, south], [a, north])
    assert both["term"][0] == f"side, region: {b}, {south} vs {a}, {north}"
    np.testing.assert_allclose(both["estimate"], cells.iloc[-1] - cells.iloc[0], atol=1e-6)

    year = corpus.metadata["year"]
    with pytest.warns(ps.ScholarWarning, match="by more than all of it"):
        squares = fit.effects("year + x2", with_columns(corpus, x2=year**2))
    assert squares.table["estimate"].isna().all()
    ends = [year.max(), year.max() ** 2], [year.min(), year.min() ** 2]
    with pytest.raises(ps.InputError, match="'x2' is a function of 'year'"):
        squares.contrast("year", year.max(), year.min())
    fitted = np.polyfit(year, squares.shares, 2)
    expected = np.polyval(fitted, year.max()) - np.polyval(fitted, year.min())
    np.testing.assert_allclose(squares.contrast(["year", "x2"], *ends)["estimate"], expected, 1e-4)
