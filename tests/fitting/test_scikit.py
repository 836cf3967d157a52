"""Other libraries' frames, Series beside documents, and scikit-learn's own protocols."""

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import sklearn
from planted import plant, quick
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import pyro_scholar as ps

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
TRUTH, RANDOM = plant(120), np.random.default_rng(0)
NAMES = np.array([f"word{a}{b}" for a in "abcdef" for b in "abcdefghij"])
FRAME = pd.DataFrame(
    {
        "id": RANDOM.permutation(120) + 1,
        "text": [" ".join(NAMES.repeat(row)) for row in TRUTH.counts],
        "side": ["a", "b"] * 60,
        "weight": RANDOM.exponential(size=120),
    }
)
ORDER = ["low", "mid", "high"]
MOOD = pd.Series(pd.qcut(TRUTH.theta[:, 0], 3, ORDER))
SHUFFLED = FRAME.sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def fit():
    return quick(steps=20, prevalence="side").fit(FRAME)


def test_a_series_is_matched_by_its_index_or_refused(fit, tmp_path):
    def estimates(data, weights):
        return fit.effects("side", data, weights=weights).table["estimate"]

    right, weight = estimates(FRAME, "weight"), FRAME["weight"]
    for data, weights in [
        (SHUFFLED, weight),
        (SHUFFLED, 2 * weight.rename(None).sort_values()),
        (FRAME, SHUFFLED["weight"].rename(None)),
        (SHUFFLED.reset_index(drop=True), FRAME.set_index("id")["weight"].rename(None)),
        (corpus := ps.Corpus.from_frame(SHUFFLED), corpus.metadata["weight"]),
        (corpus, corpus.metadata["weight"].sort_values()),
        (FRAME, SHUFFLED.astype({"id": float}).set_index("id")["weight"]),
        (
            FRAME.rename(columns={"id": "case"}),
            SHUFFLED.set_index("id").rename_axis("case")["weight"],
        ),
        (FRAME.set_index(["side", "id"], drop=False), SHUFFLED.set_index(["id", "side"])["weight"]),
    ]:
        np.testing.assert_allclose(estimates(data, weights), right, atol=1e-7)
    part = SHUFFLED[:80]
    np.testing.assert_allclose(estimates(part, weight), estimates(part, "weight"), atol=1e-7)
    with pytest.raises(ps.InputError, match=r"another order.*to_numpy"):
        estimates(SHUFFLED, weight.rename(None))
    with pytest.raises(ps.InputError, match="only some"):
        estimates(FRAME[10:100], weight[15:105])
    page = fit.report(tmp_path / "r.html", SHUFFLED, "side", weights=weight).read_text("utf-8")
    assert f"{100 * right.max():+.2f}" in page


def test_every_argument_that_takes_a_series_matches_it(fit):
    other, corpus = FRAME.sort_values("weight"), ps.Corpus.from_frame(SHUFFLED)
    is_a, ids = other["side"] == "a", set(FRAME["id"][::2])
    assert set(corpus[is_a].ids) == set(corpus[corpus.metadata["side"] == "a"].ids) == ids
    assert set(fit.top_documents(0, 9, data=SHUFFLED, where=is_a)["id"]) <= ids
    for given in (
        corpus.with_metadata(other[["weight"]]),
        corpus.with_metadata(other[["id", "weight"]].reset_index(drop=True)),
        quick(steps=1, labels="weight").fit(SHUFFLED[["text"]], other[["weight"]]).corpus_,
        corpus.with_metadata({"weight": other["weight"]}),
        ps.Corpus.from_texts(SHUFFLED["text"], other[["weight"]]),
        quick(steps=1, labels="weight").fit(SHUFFLED[["text"]], other["weight"]).corpus_,
    ):
        assert given.metadata["weight"].tolist() == SHUFFLED["weight"].tolist()
    vectors = corpus.with_embeddings(other[["weight"]]).metadata["embedding"]
    assert np.concatenate(vectors).tolist() == SHUFFLED["weight"].tolist()
    listed = quick(steps=1, labels="y").fit(list(other["text"]), other["weight"])
    assert listed.corpus_.metadata["y"].tolist() == other["weight"].tolist()


def test_an_order_that_is_in_doubt_is_refused():
    with pytest.raises(ps.InputError, match="another order"):
        quick(labels="side").fit(SHUFFLED["text"], FRAME["side"])
    with pytest.raises(ps.InputError, match="another order"):
        ps.Corpus.from_texts(SHUFFLED["text"], FRAME[["side"]])
    corpus = ps.Corpus.from_frame(FRAME)
    with pytest.raises(ps.InputError, match="only some"):
        corpus.with_metadata(SHUFFLED.replace({"id": {1: 0}}).set_axis(range(200, 320)))
    assert 0 in corpus.with_metadata(corpus.metadata.replace({"id": {1: 0}})).ids


def test_polars_lists_are_tokens():
    table = polars.DataFrame({"text": [["a", "b"], ["c"]], "tags": [["x"], []]})
    assert ps.Corpus.from_frame(table).tokens == [["a", "b"], ["c"]]


@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.table])
def test_polars_and_arrow_tables_give_the_same_results(fit, convert):
    table = convert(FRAME.astype({"side": "category"}))
    pd.testing.assert_frame_equal(fit.transform(table), fit.transform(FRAME))
    assert list(ps.Corpus.from_texts(table["text"]).texts) == list(FRAME["text"])
    again = clone(fit).fit(table)
    np.testing.assert_array_equal(again.components_, fit.components_)
    with pytest.raises(ps.InputError, match="collect"):
        fit.transform(polars.from_pandas(FRAME).lazy())


def test_a_multiindex_gives_ids_that_are_tuples(fit):
    frame = FRAME.drop(columns="id").set_axis(pd.MultiIndex.from_product([range(60), ["x", "y"]]))
    np.testing.assert_array_equal(fit.shares(frame), fit.shares(FRAME))
    assert fit.documents(frame)["id"][3] == fit.transform(frame).index[3] == (1, "y")
    found = fit.effects("side", frame, weights=frame["weight"][::-1]).table
    pd.testing.assert_frame_equal(found, fit.effects("side", FRAME, weights="weight").table)


def test_a_union_joins_on_the_inputs_index():
    union = make_union(quick(steps=2), FunctionTransformer(lambda frame: frame[["weight"]]))
    joined = clone(union.set_output(transform="pandas")).fit_transform(SHUFFLED)
    assert joined.index.equals(SHUFFLED.index) and joined.notna().all(axis=None)
    alone = quick(steps=2).fit(SHUFFLED)
    np.testing.assert_array_equal(joined.iloc[:, :4], alone.transform(SHUFFLED))
    assert alone.transform(SHUFFLED).index.tolist() == SHUFFLED["id"].tolist()
    with sklearn.config_context(transform_output="pandas"):
        assert alone.transform(SHUFFLED).index.equals(SHUFFLED.index)
    assert alone.set_output(transform="polars").transform(FRAME).columns == alone.topic_names_


@pytest.mark.parametrize("family", [None, ps.families.Ordinal(ORDER)])
def test_scorers_read_declared_levels_rightly(family, tmp_path):
    estimator = quick(steps=60, labels={"mood": family})
    clone(estimator).fit(FRAME, MOOD).save(tmp_path)
    fit = ps.load(tmp_path)
    table = fit.predict_proba(FRAME)
    assert is_classifier(fit) and list(fit.classes_) == list(table) == sorted(ORDER)
    truth = np.mean([np.log(table[level].iloc[row]) for row, level in enumerate(MOOD)])
    assert get_scorer("neg_log_loss")(fit, FRAME, MOOD) == pytest.approx(truth)
    assert (fit.predict(FRAME) == table.idxmax(axis=1)).all()
    folds = cross_val_predict(estimator, FRAME, MOOD, cv=2, method="predict_proba")
    assert roc_auc_score(MOOD == "high", folds[:, 0]) > 0.8


def test_numbers_for_levels_that_are_words_are_refused():
    estimator = quick(steps=1, labels={"mood": ps.families.Ordinal(ORDER)})
    codes = MOOD.cat.codes.to_numpy(int)
    with pytest.raises(ps.InputError, match="which is which"):
        estimator.fit(FRAME, codes)
    with pytest.raises(ps.InputError, match="which is which"):
        cross_val_predict(estimator, FRAME, codes, cv=2, method="predict_proba")


@pytest.mark.parametrize("is_in_data", [False, True])
@pytest.mark.filterwarnings("ignore:Number of classes")
def test_a_fold_that_lacks_a_level_gives_it_no_probability(is_in_data):
    y = np.where(TRUTH.theta[:, 0] > 0.25, 5, 1)
    y[0] = 3
    estimator = quick(steps=60, labels={"y": "categorical"})
    data = FRAME.assign(y=y) if is_in_data else FRAME
    folds = cross_val_predict(estimator, data, y, cv=KFold(2), method="predict_proba")
    assert not folds[:60, 1].any() and folds[60:, 1].all()
    assert roc_auc_score(y == 5, folds[:, 2]) > 0.8


def test_three_levels_can_be_calibrated():
    calibrated = CalibratedClassifierCV(quick(steps=60, labels="mood"), cv=2).fit(FRAME, MOOD)
    assert roc_auc_score(MOOD == "high", calibrated.predict_proba(FRAME)[:, 0]) > 0.8
    table = calibrated.calibrated_classifiers_[0].estimator.predict_proba(FRAME)
    for use in (lambda t: t.T, lambda t: t.agg(["min", "max"], axis=1), lambda t: t.describe()):
        assert use(table).to_csv() == use(pd.DataFrame(table)).to_csv()


def test_two_levels_have_an_auc_and_no_label_has_no_classes(fit):
    y = np.where(TRUTH.theta[:, 0] > 0.25, "yes", "no")
    labelled = quick(steps=30, labels="y").fit(FRAME, y)
    expected = roc_auc_score(y, labelled.predict_proba(FRAME)["yes"])
    assert get_scorer("roc_auc")(labelled, FRAME, y) == expected
    assert not hasattr(fit, "classes_") and not is_classifier(fit)
    with pytest.warns(ps.ScholarWarning, match="pass y to fit"):
        assert list(quick(steps=1, labels="m").fit(FRAME.assign(m=MOOD)).classes_) == ORDER


class Unlabelled(ps.Scholar):
    """The checks call every method that exists, and without a label these two refuse."""

    predict = predict_proba = property()


# The docstring of fitting/scikit.py gives the reasons.
CANNOT_APPLY = {
    *("complex_data", "estimators_empty_data_messages", "estimators_nan_inf", "fit2d_1feature"),
    *("fit2d_1sample", "fit2d_predict1d", "n_features_in_after_fitting"),
    *("positive_only_tag_during_fit", "transformer_data_not_an_array"),
    "transformer_preserve_dtypes",
}


def test_scikit_learns_own_checks():
    estimator = Unlabelled(**quick(2, steps=1).get_params())
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    failed = [result["check_name"] for result in results if result["status"] == "failed"]
    assert {name.removeprefix("check_") for name in failed} == CANNOT_APPLY
    assert sum(result["status"] == "passed" for result in results) > 30
