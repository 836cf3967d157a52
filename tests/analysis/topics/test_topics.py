"""Reading topics: rankings, documents, correlations, labels and names, against planted truth."""

import copy

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import plant, quick
from scipy.special import softmax
from scipy.stats import rankdata

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.analysis.topics.documents import correlations

pytestmark = pytest.mark.filterwarnings("ignore:The loss")

TRUTH = plant()
HALFWAY = (np.eye(4) + 1 / 4) / 2


@pytest.fixture(scope="module")
def frame():
    words, theta = np.array(TRUTH.words), TRUTH.theta
    texts = [" ".join(words.repeat(row)) for row in TRUTH.counts]
    return pd.DataFrame(
        {
            "id": [f"d{row}" for row in range(len(texts))],
            "text": texts,
            "party": np.resize(["Whig", "Tory"], len(texts)),
            "year": np.resize(["1990", "1991", "1993", "1994", None], len(texts)),
            "tone": np.where(theta[:, 0] > 0.3, "pro", "anti"),
            "size": 100 + 50 * theta[:, 1],
            "tags": [["any", *["two"] * (share > 0.3)] for share in theta[:, 2].tolist()],
        }
    )


@pytest.fixture(scope="module")
def shared(frame):
    options = ps.Preprocessing(tokenizer=str.split)
    labels = {"tone": "binary", "size": "normal", "tags": "multilabel"}
    return quick(steps=250, labels=labels, label_weight=10, preprocessing=options).fit(frame)


@pytest.fixture
def fit(shared):
    return copy.copy(shared)


@pytest.fixture(scope="module")
def order(shared):
    weights = pd.DataFrame(shared.components_, columns=shared.vocabulary_)[TRUTH.words]
    return np.corrcoef(TRUTH.topics, weights)[:4, 4:].argmax(axis=1)


def scores(fit, by):
    table = fit.topics(len(fit.vocabulary_), by=by)
    assert list(table.columns) == ["topic", "rank", "word", "weight"]
    assert table.groupby("topic")["weight"].is_monotonic_decreasing.all()
    return table.pivot(index="topic", columns="word", values="weight")[fit.vocabulary_].to_numpy()


def test_each_ranking_is_what_it_is_said_to_be(fit):
    probability = softmax(fit.background_ + HALFWAY @ fit.components_, axis=1)
    assert np.allclose(scores(fit, "weight"), fit.components_)
    assert np.allclose(scores(fit, "probability"), probability, rtol=1e-4)
    assert np.allclose(scores(fit, "lift"), probability / np.exp(fit.background_), rtol=1e-4)
    often, only = (
        rankdata(x, axis=1) / 60 for x in (probability, probability / probability.sum(0))
    )
    assert np.allclose(scores(fit, "frex"), 1 / (0.5 / often + 0.5 / only), atol=0.02)
    with pytest.raises(ps.InputError, match="'frex'"):
        fit.topics(by="tfidf")


@pytest.mark.parametrize("by", ["weight", "probability", "frex", "lift"])
def test_every_ranking_finds_the_planted_words(fit, order, by):
    table = fit.topics(5, by=by)
    for block, topic in enumerate(order):
        assert {int(word[1:]) // 12 for word in table["word"][table["topic"] == topic]} == {block}


@pytest.mark.parametrize("model", ["sage", "nvdm", "gamma", "dirichlet"])
def test_probabilities_follow_each_models_own_story(model):
    fit = quick(steps=5, model=model).fit(TRUTH.corpus())
    found, d, weights = scores(fit, "probability"), fit.background_, fit.components_
    if model == "sage":
        assert np.allclose(found, HALFWAY @ softmax(d + weights, axis=1), rtol=1e-3)
    elif model == "dirichlet":
        assert np.allclose(found, softmax(d + HALFWAY @ weights, axis=1), rtol=1e-3)
    else:  # their words read the latent behind theta
        contrast = np.log(found[0] / found[1])
        assert np.corrcoef(contrast, weights[0] - weights[1])[0, 1] > 0.999


def discounted(fit, frame):
    """Each document's shares, had it five more tokens of other topics."""
    lengths = TRUTH.counts.sum(axis=1, keepdims=True) + 1
    return fit.shares(frame) * lengths / (lengths + 5)


def test_top_documents_have_the_largest_shares_and_their_own_text(fit, frame, order):
    table, shares = fit.top_documents(n_documents=3), discounted(fit, frame)
    assert list(table.columns) == ["topic", "rank", "id", "share", "text"]
    for block, topic in enumerate(order):
        own = table[table["topic"] == topic]
        assert own["id"].tolist() == shares.iloc[:, topic].nlargest(3).index.tolist()
        assert own["text"].tolist() == frame.set_index("id")["text"][own["id"]].tolist()
        assert TRUTH.theta[own["id"].str[1:].astype(int), block].min() > 0.6


def test_typical_documents_are_near_the_average_of_those_that_the_topic_leads(fit, frame):
    shares = fit.shares(frame)
    led = shares[shares.to_numpy().argmax(axis=1) == 2]
    distance = np.square(np.sqrt(led) - np.sqrt(led.mean())).sum(axis=1)
    found = fit.top_documents(2, 4, typical=True)
    assert set(found["id"]) <= set(distance.nsmallest(12).index)
    assert found["share"].max() < fit.top_documents(2, 4)["share"].min()


def test_documents_are_filtered_by_levels_or_by_a_mask(fit, frame):
    def ids(where):
        return set(fit.top_documents(0, 1000, where=where)["id"])

    whig, early = frame["party"] == "Whig", frame["year"].isin(["1990", "1991"])
    assert ids({"Party": " whig", "year": [1990, 1991.0]}) == set(frame["id"][whig & early])
    assert ids({"year": range(1980, 1993)}) == set(frame["id"][early])
    assert ids({"year": None}) == set(frame["id"][frame["year"].isna()])
    assert ids(whig) == ids(whig.tolist()) == set(frame["id"][whig])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "party == 'Whig'"}, "must be a dict"),
        ({"where": [0, 1] * 200}, "True or False"),
        ({"where": [True]}, "400 documents"),
        ({"where": {"party": ["Whig", "Wig"]}}, "no level 'Wig'"),
        ({"where": {"colour": "red"}}, "no column 'colour'"),
        ({"where": [False] * 400}, "No document"),
        ({"topic": 4}, "from 0 to 3"),
        ({"topic": "war"}, "no topic 'war'"),
        ({"n_documents": 0}, "n_documents= must be a whole number, 1 or more"),
    ],
)
def test_a_bad_choice_of_documents_is_refused(fit, options, message):
    with pytest.raises(ps.InputError, match=message):
        fit.top_documents(**options)


def test_documents_without_words_are_skipped_and_counts_have_no_text(fit, frame):
    table = fit.top_documents(0, data=["", frame["text"][0], "unknown"])
    assert table[["id", "text"]].to_numpy().tolist() == [[1, frame["text"][0]]]
    assert fit.top_documents(data=TRUTH.corpus())["text"].isna().all()


def test_correlations_are_free_of_the_bias_of_shares():
    rng, pairs = np.random.default_rng(0), np.triu_indices(4, 1)
    for shares in rng.dirichlet([4, 2, 1, 0.5], 20_000), softmax(rng.normal(size=(20_000, 4)), 1):
        assert np.corrcoef(shares.T)[pairs].min() < -0.3
        assert np.abs(correlations(shares)[pairs]).max() < 0.03
    # Among many topics the constraint is weak, so the answer is the amounts' own correlation.
    amounts = rng.gamma(2.0, size=(20_000, 40))
    amounts[:, :2] = rng.gamma(1.0, size=(20_000, 2)) + rng.gamma(1.0, size=(20_000, 1))
    found = correlations(amounts / amounts.sum(axis=1, keepdims=True))
    assert found[0, 1] == pytest.approx(0.5, abs=0.04)


def test_the_correlations_of_a_fit_find_topics_that_go_together(fit, order):
    rng = np.random.default_rng(1)
    theta = rng.dirichlet([1, 0.5, 0.5], 400)[:, [0, 0, 1, 2]] * [0.5, 0.5, 1, 1]
    counts = rng.multinomial(200, softmax(theta @ TRUTH.topics, axis=1))
    table = fit.topic_correlations(ps.Corpus.from_counts(counts, TRUTH.words))
    assert list(table.index) == list(table.columns) == fit.topic_names_
    found = table.to_numpy()[np.ix_(order, order)]
    assert np.allclose(found, found.T) and np.allclose(found.diagonal(), 1)
    assert found[0, 1] > 0.25 + max(found[0, 2], found[1, 3], 0)
    with pytest.raises(ps.InputError, match="several documents"):
        fit.topic_correlations(["w001 w002"])


def test_topic_labels_average_the_models_own_predictions(fit, frame, order):
    table = fit.topic_labels()
    assert list(table.columns) == ["topic", "label", "level", "estimate"]
    pro = table[table["level"] == "pro"]["estimate"].to_numpy()
    size = table[table["label"] == "size"]["estimate"].to_numpy()
    two = table[table["level"] == "two"]["estimate"].to_numpy()
    assert [pro.argmax(), size.argmax(), two.argmax()] == order[:3].tolist()
    richest = discounted(fit, frame).iloc[:, 0].nlargest(100).index
    assert pro[0] == pytest.approx(fit.predict_proba(label="tone")["pro"][richest].mean())
    assert size[0] == pytest.approx(fit.predict(label="size")[richest].mean())


def test_a_loaded_model_has_topic_labels_with_or_without_data(fit, frame, order, tmp_path):
    fit.save(tmp_path)
    loaded = ps.load(tmp_path, tokenizer=str.split)
    pd.testing.assert_frame_equal(loaded.topic_labels(frame), fit.topic_labels())
    pd.testing.assert_frame_equal(loaded.topic_labels(), fit.topic_labels())


def test_explain_credits_the_topic_that_made_the_label(fit, frame, order):
    table = fit.explain(frame, "tone", n_topics=2)
    assert list(table.columns) == ["id", "level", "prediction", "rank", "topic", "share", "effect"]
    first = table[table["rank"] == 1].set_index("id")
    assert first["level"].tolist() == fit.predict(frame, "tone").tolist()
    assert np.allclose(first["prediction"], fit.predict_proba(frame, "tone").max(axis=1))
    clear = first[TRUTH.theta[:, 0] > 0.6]
    assert (clear["topic"] == order[0]).mean() > 0.9 and clear["effect"].median() > 0.3
    tags = fit.explain(frame[:5], "tags", n_topics=1)
    assert tags["level"].tolist() == ["any", "two"] * 5


class Linear(pyro.nn.PyroModule):
    """A label that is written by hand, so that its dependence on the topics is known."""

    def __init__(self, schema, slopes):
        super().__init__()
        self.topics, self.slopes = parts.Topics(schema), slopes
        self.outcome = schema.outcome("y", "real")

    def forward(self, batch):
        topics = self.topics()
        with batch.plate:
            r = pyro.sample("r", dist.Normal(torch.zeros(4), 1.0).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            pyro.sample("words", parts.BagOfWords(theta @ topics, batch.lengths), obs=batch.words)
            values, known = batch[self.outcome]
            mean = theta @ torch.tensor(self.slopes)
            with pyro.poutine.mask(mask=known):
                pyro.sample(self.outcome.key, dist.Normal(mean, 1.0), obs=values)


def test_explain_is_exact_for_a_users_own_model():
    y, slopes = np.arange(400.0), [3.0, -1.0, 0.0, 0.5]
    corpus = TRUTH.corpus(y=y)
    fit = quick(steps=5, model=Linear, model_options={"slopes": slopes}).fit(corpus)
    theta = fit.transform(corpus[:6]).to_numpy(float)
    table = fit.explain(corpus[:6], n_topics=4)
    assert "level" not in table and len(table) == 24
    for row in table.itertuples():
        muted = theta[row.id].copy()
        muted[row.topic] = np.delete(muted, row.topic).prod() ** (1 / 3)
        expected = (theta[row.id] - muted / muted.sum()) @ slopes * y.std()
        assert (row.effect, row.share) == pytest.approx(
            (expected, fit.shares(corpus[:6]).iloc[row.id, row.topic]), abs=1e-3
        )
    fit.model_.slopes = [0.0] * 4
    with pytest.raises(ps.InputError, match="does not change with theta"):
        fit.explain()


def test_labels_must_exist_and_wordless_documents_are_named(fit, frame):
    with pytest.raises(ps.InputError, match="label="):
        fit.explain()
    explained = fit.explain(["", frame["text"][0]], "size")
    assert set(explained["id"]) == {1}
    assert "1 row with no known word" in explained.attrs["notes"][0]
    plain = quick(steps=2, prevalence="party").fit(TRUTH.corpus(party=frame["party"]))
    with pytest.raises(ps.InputError, match="no label"):
        plain.topic_labels()


def test_names_reach_every_table_and_are_saved(fit, frame, tmp_path):
    fit.name_topics({0: "war", 2: " trade\n"})
    fit.name_topics({"war": "peace"})
    names = ["peace", "topic_1", "trade", "topic_3"]
    assert list(fit.transform(frame).columns) == list(fit.topic_correlations().index) == names
    tables = fit.topics(), fit.top_documents("trade"), fit.topic_labels(), fit.explain(None, "size")
    for table in (*tables, fit.effects("party").table):
        assert table["name"].tolist() == [names[topic] for topic in table["topic"]]
    fit.save(tmp_path)
    assert ps.load(tmp_path, tokenizer=str.split).topic_names_ == names
    fit.name_topics([None] * 4)
    assert "name" not in fit.topics()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({0: "war", 1: "War"}, "both topic 0 and 1"),
        ({0: "topic_1", 1: "war"}, "both topic"),
        ({0: "a", "topic_0": "b"}, "twice"),
        ({0: "ID"}, "another column"),
        ({0: "p_tone_pro"}, "another column"),
        ({0: " "}, "blank"),
        ({0: 5}, "must be text"),
        ({-1: "war"}, "from 0 to 3"),
        (["a", "b"], "list of 4"),
        ("wars", "list of 4"),
    ],
)
def test_a_bad_name_changes_nothing(fit, names, message):
    with pytest.raises(ps.InputError, match=message):
        fit.name_topics(names)
    assert fit.topic_names_ == ["topic_0", "topic_1", "topic_2", "topic_3"]
