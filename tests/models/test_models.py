"""Each model file tells the story that its docstring gives."""

import numpy as np
import pytest
import torch
from planted import plant, quick
from pyro import poutine
from scipy import sparse, stats
from scipy.special import log_softmax, softmax

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.fitting import definitions
from pyro_scholar.inference.pair import isolated

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

TRUTH = plant(size=24)
CORPUS = TRUTH.corpus(
    y=["no", "yes"] * 12,
    party=np.repeat(["left", "right"], 12),
    speaker=np.tile(np.repeat(["a", "b", "c"], 4), 2),
    year=np.tile([1990, 1991, 2000], 8),
)
VECTORS = np.random.default_rng(0).normal(size=(60, 5))
LADDER = {
    "unsupervised": {},
    "labels": {"labels": "y"},
    "covariates": {"prevalence": "party + (1|speaker)", "content": "party + rw(year)"},
    "interactions": {"interactions": "party"},
    "sparse": {"sparsity": "laplace"},
}


def build(name, vectors=None, **options):
    """A model in evaluation mode, and the whole corpus as a batch."""
    counts = sparse.csr_matrix(TRUTH.counts)
    schema = parts.Schema(4, TRUTH.words, ps.Recipe(), training=(CORPUS, counts))
    if vectors is not None:
        schema.tensor("word_vectors", lambda: vectors)
    with isolated():
        model = definitions.find("model", name)(schema, **options).eval()
    return model, schema.encode(CORPUS, counts, observe=True).batch()


def trace(model, batch):
    with isolated(), torch.no_grad():
        result = poutine.trace(model).get_trace(batch)
        result.compute_log_prob()
    return result


def values(result):
    nodes = result.nodes.items()
    sites = {n: s["value"] for n, s in nodes if s["type"] == "sample" and n != "words"}
    return {name: value.double().numpy() for name, value in sites.items()}


@pytest.mark.parametrize("step", range(5), ids=list(LADDER))
def test_a_step_of_the_ladder_has_scholars_log_joint(step):
    options = {k: v for added in list(LADDER.values())[: step + 1] for k, v in added.items()}
    (whole, batch), (rung, _) = build("scholar", **options), build(list(LADDER)[step], **options)
    expected = trace(whole, batch)
    found = trace(poutine.replay(rung, expected), batch)
    terms = [
        {n: float(s["log_prob_sum"]) for n, s in t.nodes.items() if s["type"] == "sample"}
        for t in (found, expected)
    ]
    assert terms[0] == pytest.approx(terms[1], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "log_probs"),
    [
        ("unsupervised", lambda d, v: log_softmax(d + softmax(v["r"], 1) @ v["topics"], 1)),
        ("nvdm", lambda d, v: log_softmax(d + v["r"] @ v["topics"], 1)),
        ("sage", lambda d, v: np.log(softmax(v["r"], 1) @ softmax(d + v["topics"], 1))),
        ("dirichlet", lambda d, v: log_softmax(d + v["theta"] @ v["topics"], 1)),
        ("gamma", lambda d, v: log_softmax(d + v["intensities"] @ v["topics"] / 4, 1)),
    ],
)
def test_the_words_follow_the_equations(name, log_probs):
    result = trace(*build(name))
    background, drawn = np.log(TRUTH.counts.sum(0) + 1), values(result)
    expected = (TRUTH.counts * log_probs(background, drawn)).sum(1)
    np.testing.assert_allclose(result.nodes["words"]["log_prob"], expected, rtol=1e-4)
    np.testing.assert_allclose(drawn["theta"].sum(1), 1, rtol=1e-5)


def test_generated_vectors_have_a_normal_density():
    given = VECTORS * [1, 2, 3, 4, 5] + 7
    given[3] = 0  # a word without a vector
    model, batch = build("embeddings", given)
    result, white = trace(model, batch), model.vectors.double().numpy()
    known, drawn = np.arange(60) != 3, values(result)
    tokens = np.cov(white[known].T, fweights=TRUTH.counts.sum(0)[known] + 1, ddof=0)
    np.testing.assert_allclose(tokens, np.eye(5), atol=1e-4)
    means = drawn["theta"] @ drawn["points"]
    density = stats.norm.logpdf(white, means[:, None]).sum(-1)
    words = parts.BagOfVectors(torch.tensor(means).float(), model.vectors, model.background, None)
    expected = (TRUTH.counts * density)[:, known].sum(1)
    np.testing.assert_allclose(words.log_prob(batch.words), expected, 1e-4)
    ratio = density - stats.norm.logpdf(white).sum(-1)
    expected = softmax(np.log(TRUTH.counts.sum(0) + 1) + ratio, 1)
    np.testing.assert_allclose(words.probs, expected, atol=1e-4)
    normalised = result.nodes["words"]["log_prob"]
    np.testing.assert_allclose(normalised, (TRUTH.counts * np.log(expected)).sum(1), 1e-4)


def test_a_nested_group_lies_around_its_own_parent():
    result = trace(*build("hierarchical", groups=["party", "speaker"]))
    site = result.nodes["prevalence.speaker"]
    assert site["infer"]["axes"]["level"][2:4] == ["left:c", "right:a"]
    parents = result.nodes["prevalence.party"]["value"][[0, 0, 0, 1, 1, 1]]
    assert torch.equal(site["fn"].mean, parents)
    assert torch.equal(result.nodes["r"]["fn"].mean, site["value"].repeat_interleave(4, 0))


def test_a_step_of_the_walk_grows_with_its_gap():
    sites = trace(*build("dynamic", time="year")).nodes
    steps = sites["prevalence.year"]["fn"].steps.scale[1:, 0]
    np.testing.assert_allclose(
        (steps / sites["prevalence.year.spread"]["value"]) ** 2, [0.1, 0.9], 1e-5
    )
    assert sites["interactions.year"]["infer"]["axes"]["level"] == ["1990", "1991", "2000"]


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("name", ["nvdm", "prodlda", "sage"])
def test_a_baseline_finds_the_topics_under_either_recipe(name, recipe):
    truth, test = plant(size=500), slice(400, None)
    rates = {"learning_rate": 0.02, "network_learning_rate": 0.01, "betas": (0.9, 0.99)}
    paper = {"recipe": ps.Recipe.paper(steps=150, batch_size=64, hidden_size=32, **rates)}
    fit = quick(model=name, **paper if recipe == "paper" else {}).fit(truth.corpus()[:400])
    shares = truth.counts[test].sum(0) / truth.counts[test].sum()
    unigram = np.exp(stats.entropy(shares))
    assert fit.evaluate(truth.corpus()[test])["completion_perplexity"] < 0.88 * unigram
    if recipe == "fast":
        top = np.argsort(-fit.components_[truth.order(fit)])[:, :6]
        assert (top // 12 == np.arange(4)[:, None]).mean() > 0.9


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("hierarchical", {}, "outermost first"),
        ("hierarchical", {"groups": ["party", "party"]}, "twice"),
        ("hierarchical", {"groups": ["partie"]}, "partie"),
        ("dynamic", {}, "numbers or dates"),
        ("dynamic", {"time": "party"}, "party"),
        ("dynamic", {"time": "year", "n_times": 1}, "n_times"),
        ("embeddings", {}, "word_vectors="),
        ("embeddings", {"vectors": np.ones((60, 3))}, "all the same"),
        ("seeded", {}, "list of words"),
        ("seeded", {"keywords": ["w001", "w002"]}, "list of words"),
        ("seeded", {"keywords": [["w001"]] * 5}, "5 keyword lists for only 4"),
        ("seeded", {"keywords": {"war": ["w0011"]}}, "'war'.*'w0011'.*It has 'w0.*at least one"),
        ("seeded", {"keywords": [["w001"]], "strength": -1}, "strength"),
    ],
)
def test_a_bad_option_is_named(name, options, message):
    with pytest.raises(ps.InputError, match=message):
        build(name, **options)


def test_an_unknown_keyword_among_known_ones_is_a_warning():
    with pytest.warns(ps.ScholarWarning, match="not in the vocabulary: 'zebra'"):
        model, _ = build("seeded", keywords=[["W001", "zebra"]])
    assert model.keywords.mask.nonzero().tolist() == [[0, 1]]


def test_a_million_topics_are_refused_before_any_weight_is_made():
    with pytest.raises(ps.InputError, match="n_topics= must be at most 2,000"):
        ps.Scholar(1_000_000).fit(["army navy", "tax bank"] * 9)
