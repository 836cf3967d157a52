"""Each mistake of a new author is refused before training, with its site and its remedy."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import plant, quick
from pyro import poutine
from pyro.nn import PyroModule
from torch import nn

import pyro_scholar as ps
from pyro_scholar import parts

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

CORPUS = plant(40).corpus(party=["a", "b"] * 20, score=np.linspace(-3, 9, 40))

MODEL = """
class Mine(PyroModule):
    def __init__(self, schema):
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topics = parts.Topics(schema)
        # init

    def forward(self, batch):
        topics = self.topics()
        # above
        with batch.plate:
            r = pyro.sample("r", dist.Normal(torch.zeros(4), 1).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + theta @ topics
            # inside
            pyro.sample("words", parts.BagOfWords(eta, batch.lengths), obs=batch.words)
        # below
"""
GUIDE = """
class Mine(PyroModule):
    def __init__(self, model, schema):
        super().__init__(name="guide")
        self.weights = nn.Parameter(schema.start.clone())

    def forward(self, batch):
        pyro.sample("topics", dist.Delta(self.weights, event_dim=2))
        # above
        with batch.plate:
            pyro.sample("r", dist.Normal(torch.zeros(len(batch), 4), 1).to_event(1))
"""
UNIT = "dist.Normal(0.0, 1.0)"
OUTCOME = {"# init": "self.score = schema.outcome('score', 'real')"}
OBSERVE = "values, known = batch[self.score]; "


def edited(source, edits):
    for old, new in edits.items():
        assert old in source
        source = source.replace(old, new)
    names = {"pyro": pyro, "dist": dist, "torch": torch, "nn": nn, "parts": parts}
    names |= {"PyroModule": PyroModule, "poutine": poutine}
    exec(compile(source, "mine.py", "exec"), names)
    return names["Mine"]


MISTAKES = {
    "endless discrete latent": (
        {"# inside": "pyro.sample('z', dist.Poisson(theta[:, 0]))"},
        "'z' is discrete.*Categorical or a Bernoulli.*Beta or a Dirichlet",
    ),
    "global discrete latent": (
        {"# above": "pyro.sample('z', dist.Bernoulli(0.5))"},
        "'z' is discrete.*a site in the plate",
    ),
    "too many combinations": (
        {"# inside": "for i in 'abc': pyro.sample(i, dist.Categorical(torch.ones(30)))"},
        "'a', 'b'.*too many to sum over",
    ),
    "unobserved words": ({", obs=batch.words": ""}, "'words'.*obs=batch.words"),
    "bare param": (
        {"# inside": "eta = eta + pyro.param('bias', torch.zeros(60))"},
        r"'bias' is a bare pyro.param.*self.bias = nn.Parameter",
    ),
    "outside the plate": (
        {"# above": "pyro.sample('u', dist.Normal(torch.zeros(len(batch)), 1).to_event(1))"},
        "'u' has a value for each document.*Move it inside `with batch.plate:`",
    ),
    "plate of another name": (
        {"batch.plate": "pyro.plate('docs', len(batch))"},
        "'r' has a value for each document.*batch.plate",
    ),
    "plate of the batch's size": (
        {"batch.plate": "pyro.plate('documents', len(batch))"},
        "'r' lies in a plate that does not know the corpus's size.*batch.plate",
    ),
    "plate entered twice": ({"# below": "with batch.plate: pass"}, "line 18 of mine.py.*only once"),
    "no theta": ({'"theta"': '"shares"'}, r"no site named 'theta'.*pyro.deterministic\(\"theta\""),
    "no words": ({'"words"': '"tokens"'}, "no site named 'words'.*obs=batch.words"),
    "no topics": ({"self.topics()": "torch.zeros(4, 60)"}, "no site named 'topics'.*pyro.sample"),
    "topics transposed": (
        {"self.topics()": "pyro.deterministic('topics', torch.zeros(60, 4)).T"},
        r"'topics' must be topics x words, here \(4, 60\)",
    ),
    "nested plate": (
        {"# inside": f"with pyro.plate('k', 4): pyro.sample('u', {UNIT})"},
        "'u' lies in a second plate.*to_event",
    ),
    "plate around the documents": (
        {"with batch.plate": "with pyro.plate('k', 4), batch.plate"},
        "no plate around batch.plate",
    ),
    "subsampled global": (
        {"# above": f"with pyro.plate('k', 9, subsample_size=3): pyro.sample('u', {UNIT})"},
        "'u' lies in a subsampled plate",
    ),
    "no to_event in the plate": ({", 1).to_event(1)": ", 1)"}, "the site 'r'.*to_event"),
    "no to_event above it": (
        {"# above": "pyro.sample('u', dist.Normal(torch.zeros(5), 1))"},
        r"'u' has the shape \(5,\).*to_event",
    ),
    "name used twice": ({"# inside": f"pyro.sample('r', {UNIT})"}, "named 'r'.*its own name"),
    "part called in the plate": (
        {"# inside": f"pyro.sample('u', {UNIT}, infer={{'point': True}})"},
        "'u' holds weights that all documents share.*Move it above",
    ),
    "softmax over documents": ({"r.softmax(-1)": "r.softmax(0)"}, "'theta' changes.*dimension 0"),
    "noise of its own": ({"# inside": "eta = eta + torch.randn(60)"}, "'words'.*pyro.sample"),
    "global that sums the batch": (
        {"# below": "pyro.factor('penalty', -theta.square().sum())"},
        "'penalty' changes with the other documents",
    ),
    "plain tensor": (
        {"nn.Buffer(schema.background)": "torch.randn(60)"},
        "'background' is a plain tensor.*nn.Buffer",
    ),
    "frozen parameter": (
        {"nn.Buffer(schema.background)": "nn.Parameter(schema.background, requires_grad=False)"},
        "'background' is frozen.*nn.Buffer",
    ),
    "layers in a list": (
        {"# init": "self.f = [nn.Linear(4, 60)]", "# inside": "eta = self.f[0](theta)"},
        r"shape \(60, 4\).*nn.ModuleList",
    ),
    "outcome not observed": (OUTCOME, "does not observe the site 'label.score'"),
    "outcome not masked": (
        OUTCOME | {"# inside": f"{OBSERVE}pyro.sample(self.score.key, {UNIT}, obs=values)"},
        "'label.score' must be masked.*poutine.mask",
    ),
    "outcome's distribution masked": (
        OUTCOME
        | {"# inside": f"{OBSERVE}pyro.sample(self.score.key, {UNIT}.mask(known), obs=values)"},
        "'label.score'.*do not mask its distribution",
    ),
    "axes of the wrong size": (
        {"# above": f"pyro.sample('u', {UNIT}, infer={{'axes': {{'level': 'ab'}}}})"},
        "\"axes\" of the site 'u'",
    ),
    "start outside the support": (
        {"# above": "pyro.sample('u', dist.HalfNormal(1.0), infer={'start': torch.tensor(-1.0)})"},
        "\"start\" of the site 'u'",
    ),
    "words without probs": (
        {"parts.BagOfWords(eta, batch.lengths), obs=batch.words": f"{UNIT}, obs=batch.lengths"},
        "'words' must have `probs`",
    ),
    "a bug": ({"theta @ topics": "theta @ topics.T"}, "line 15 of mine.py, with RuntimeError"),
    "no super": ({"super().__init__()": "pass"}, r"line 5 of mine.py.*super\(\).__init__"),
    "unknown column": ({"# init": "schema.group('speaker')"}, "speaker.*party"),
}


@pytest.mark.parametrize(("edits", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_models_mistake_is_named(edits, message):
    with pytest.raises(ps.InputError, match=message):
        quick(steps=1, model=edited(MODEL, edits)).fit(CORPUS)


GUIDE_MISTAKES = {
    "latent left out": ({'"r"': '"z"'}, {}, "does not sample 'r'.*Add each"),
    "extra latent": ({"# above": f"pyro.sample('u', {UNIT})"}, {}, "'u'.*is_auxiliary"),
    "no plate": ({"with batch.plate": "if True"}, {}, "'r' as the model does: inside"),
    "bare param": ({"# above": "pyro.param('b', torch.ones(1))"}, {}, "'b' is a bare pyro.param"),
    "wrong support": (
        {"# above": f"pyro.sample('u', {UNIT})"},
        {"# above": "pyro.sample('u', dist.HalfNormal(1.0))"},
        "'u' can leave the prior's support",
    ),
    "shared name": (
        {'name="guide"': ""},
        {"# init": "self.weights = nn.Parameter(torch.zeros(4, 60))"},
        "both have a parameter 'weights'.*name=\"guide\"",
    ),
}


@pytest.mark.parametrize(("edits", "model", "message"), GUIDE_MISTAKES.values(), ids=GUIDE_MISTAKES)
def test_a_guides_mistake_is_named(edits, model, message):
    with pytest.raises(ps.InputError, match=message):
        quick(steps=1, model=edited(MODEL, model), guide=edited(GUIDE, edits)).fit(CORPUS)


@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        (lambda x: dist.Normal(x, 1.0), r"'label.score'.*x\[\.\.\., 0\]"),
        (lambda x: dist.LogNormal(x[..., 0], 1.0), "'label.score' observes -1.69.*standardised"),
    ],
)
def test_a_familys_mistake_is_named(distribution, message):
    class Mine(ps.families.Family):
        def distribution(self, x, shared):
            return distribution(x)

    with pytest.raises(ps.InputError, match=message):
        quick(steps=1, labels={"score": Mine()}).fit(CORPUS)


def test_a_bug_keeps_its_traceback():
    with pytest.raises(ps.InputError) as caught:
        quick(model=edited(MODEL, {"# inside": "print(undefined)"})).fit(CORPUS)
    assert isinstance(caught.value.__cause__, NameError)


ALLOWED = {
    "global after the plate": {"# below": f"pyro.sample('u', {UNIT})"},
    "global in its own plate": {"# above": f"with pyro.plate('k', 5): pyro.sample('u', {UNIT})"},
    "global in a loop": {"# above": f"for k in pyro.plate('k', 2): pyro.sample(f'u{{k}}', {UNIT})"},
    "theta without event_dim": {", event_dim=1": ""},
    "dropout": {"# init": "self.drop = nn.Dropout()", "r.softmax": "self.drop(r).softmax"},
    "factor for each document": {"# inside": "pyro.factor('penalty', -theta.square().sum(-1))"},
    "constrained parameter": {
        "# init": "self.gain = pyro.nn.PyroParam(torch.ones(()), dist.constraints.positive)",
        "# inside": "eta = self.gain * eta",
    },
    "PyroSample": {
        "# init": f"self.gain = pyro.nn.PyroSample({UNIT})",
        "# above": "topics = self.gain * topics",
    },
    "discrete latent": {"# inside": "eta = eta * pyro.sample('z', dist.Bernoulli(0.9))[:, None]"},
    "two discrete latents, one a vector": {
        "# inside": "a = pyro.sample('a', dist.Categorical(theta)); "
        "b = pyro.sample('b', dist.OneHotCategorical(topics[a, :4].softmax(-1))); "
        "eta = eta + b @ topics"
    },
    "relaxed to a Beta": {"# inside": "eta = eta * pyro.sample('z', dist.Beta(9.0, 1.0))[:, None]"},
    "relaxed to a Dirichlet": {"# above": "pyro.sample('z', dist.Dirichlet(torch.ones(3)))"},
    "discrete data": {"# inside": "pyro.sample('n', dist.Poisson(60.0), obs=batch.lengths)"},
    "mixture": {
        "dist.Normal(torch.zeros(4), 1).to_event(1)": "dist.MixtureSameFamily("
        "dist.Categorical(torch.ones(4)), dist.Normal(torch.eye(4), 1).to_event(1))"
    },
    "a vector in place of a plate": {
        "# inside": f"pyro.sample('u', {UNIT}.expand([4]).to_event(1))"
    },
    "a Normal that is transformed": {
        "# above": f"pyro.deterministic('v', pyro.sample('u', {UNIT}).exp())"
    },
    "a group's rows of a global": {
        "# init": "self.party = schema.group('party')",
        "# above": f"u = pyro.sample('u', {UNIT}.expand([3]).to_event(1))[batch[self.party]]",
        "r.softmax": "(u[:, None] * r).softmax",
    },
    "layers in a ModuleList": {
        "# init": "self.f = nn.ModuleList([nn.Linear(4, 60)])",
        "# inside": "eta = self.f[0](theta)",
    },
    "masked outcome": OUTCOME
    | {
        "# inside": f"{OBSERVE}mask = poutine.mask(mask=known)\n            with mask: "
        "pyro.sample(self.score.key, dist.Normal(theta[:, 0], 1), obs=values)"
    },
}


@pytest.mark.parametrize("edits", ALLOWED.values(), ids=ALLOWED)
def test_what_the_contract_allows_or_recommends_works_with_every_tool(edits):
    fit = quick(steps=2, model=edited(MODEL, edits)).fit(CORPUS)
    assert np.allclose(fit.transform(CORPUS[:3]), fit.transform(CORPUS)[:3], atol=1e-5)
    assert fit.simulate(prior=True).latents["theta"].shape == (40, 4)
    assert np.isfinite(fit.log_likelihood(CORPUS[:3], draws=5)["log_likelihood"]).all()
    assert fit.posterior_summary(sites="topics")["mean"].notna().all()
    assert "theta" in fit.diagram().source


GUIDE_REMEDIES = {
    "auxiliary": ({"# above": f"pyro.sample('u', {UNIT}, infer={{'is_auxiliary': True}})"}, {}),
    "transformed": (
        {"# above": "pyro.sample('u', dist.LogNormal(0.0, 1.0))"},
        {"# above": "pyro.sample('u', dist.HalfNormal(1.0))"},
    ),
    "named": ({}, {"# init": "self.weights = nn.Parameter(torch.zeros(4, 60))"}),
}


@pytest.mark.parametrize(("edits", "model"), GUIDE_REMEDIES.values(), ids=GUIDE_REMEDIES)
def test_the_remedy_for_a_guides_mistake_works(edits, model):
    fit = quick(steps=2, model=edited(MODEL, model), guide=edited(GUIDE, edits)).fit(CORPUS)
    assert np.isfinite(fit.history_["loss"]).all()
