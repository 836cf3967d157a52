"""An author's own models, guides and families, among them the manual's worked examples."""

import difflib
import hashlib
import json
import linecache
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from planted import exact, plant, quick
from scipy.optimize import linear_sum_assignment

import pyro_scholar as ps
from pyro_scholar.fitting import definitions, storage

pytestmark = pytest.mark.filterwarnings("ignore:The (fit|loss)")

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join((DOCS / page).read_text() for page in ("write-a-model.md", "writing-models.md"))
BLOCKS = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
BASIC, FAMILY, GUIDE = (
    next(block for block in BLOCKS if sign in block)
    for sign in ("class Basic", "class ZeroInflated", "class Linear")
)
# Each author has a position on a line, and each word a slant along it.
AUTHORS = """\
class Authors(PyroModule):
    def __init__(self, schema, author="author"):
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.scale = nn.Buffer(schema.prior_scale)
        self.topics = parts.Topics(schema)
        self.author = schema.group(author)  # new
        self.slant = parts.Deviations(schema, "slant", {}, scale=1.0)

    def forward(self, batch):
        topics = self.topics()
        prior = dist.Normal(0.0, 1.0).expand([self.author.size]).to_event(1)
        axes = {"author": self.author.levels}
        position = pyro.sample("position", prior, infer={"axes": axes})
        wording = position[batch[self.author], None] * self.slant()
        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + wording + theta @ topics
            pyro.sample("words", parts.BagOfWords(eta, batch.lengths), obs=batch.words)
"""
PLANTED = plant(300)
CORPUS = PLANTED.corpus(writer=[f"w{row % 6}" for row in range(300)])


def run(*blocks, **names):
    exec("\n".join(["import torch", BASIC, *blocks]), names)
    return names


def test_a_latent_for_each_author_recovers_planted_positions():
    changes = difflib.ndiff(BASIC.splitlines(), AUTHORS.splitlines())
    assert sum(line.startswith("+") for line in changes) <= 15
    story = exact(model=run(AUTHORS)["Authors"], model_options={"author": "writer"})
    position, slant = np.array([-1.5, 1.5, -0.3, 0.9, -0.9, 0.3, 0]), 0.4 * (-1) ** np.arange(60)
    values = {"topics": PLANTED.topics, "position": position, "slant": slant}
    fit = story.fit(story.simulate(CORPUS, values=values).corpus)
    table = fit.posterior_summary().set_index("author")
    assert list(table.index) == [f"w{number}" for number in range(6)] + ["(unseen)"]
    assert abs(np.corrcoef(table["mean"][:6], position[:6])[0, 1]) > 0.95
    assert abs(np.corrcoef(fit.posterior_summary(sites="slant")["mean"], slant)[0, 1]) > 0.8
    assert table["sd"].idxmax() == "(unseen)"


def test_the_zero_inflated_example_recovers_planted_zeros(tmp_path):
    assert len(FAMILY.splitlines()) <= 10
    family, rng = run(FAMILY)["ZeroInflated"](), np.random.default_rng(0)
    rate = np.exp(1 + 2 * PLANTED.theta[:, 0])
    corpus = PLANTED.corpus(y=rng.poisson(rate) * (rng.random(300) > 0.4))
    fit, poisson = (quick(labels={"y": f}).fit(corpus) for f in (family, "poisson"))
    zeros, plain = (
        f.predictive_check(replicates=40).set_index("statistic").loc["share_of_zeros"]
        for f in (fit, poisson)
    )
    assert zeros["replicated"] == pytest.approx(zeros["observed"], abs=0.1)
    assert plain["misfit"] and plain["upper"] < zeros["lower"]
    assert np.corrcoef(fit.predict(), rate)[0, 1] > 0.6
    fit.save(tmp_path)
    with pytest.raises(ps.InputError, match="custom family, ZeroInflated"):
        ps.load(tmp_path)
    with pytest.warns(ps.ScholarWarning, match="only its name"):
        loaded = ps.load(tmp_path, families={"y": family})
    assert np.allclose(loaded.predict(corpus), fit.predict())


def test_one_more_global_and_one_more_document_latent_need_no_guide():
    source = BASIC.replace("class Basic", "class Mine").replace(
        "            eta = self.background + theta @ topics\n",
        "            jargon = pyro.sample('jargon', dist.LogNormal(0.0, spread))\n"
        "            eta = self.background + theta @ topics\n"
        "            eta = eta + jargon.log()[:, None] * (torch.arange(60) >= 48)\n",
    )
    spread = "spread = pyro.sample('spread', dist.HalfNormal(0.5))\n        with batch"
    story = quick(
        model=run(source.replace("with batch", spread))["Mine"],
        recipe=ps.Recipe.exact(steps=400, batch_size=128, hidden_size=32, draws=0),
    )
    values = {"topics": PLANTED.topics / 2, "spread": 1.0}
    simulated = story.simulate(CORPUS, length=200, values=values)
    fit = story.fit(simulated.corpus)
    assert fit.posterior_summary().loc[0, "mean"] == pytest.approx(1.0, abs=0.15)
    batch = fit.schema_.encode(simulated.corpus, simulated.corpus.counts).batch()
    found = fit.state_.pair.read(batch)[0]["jargon"]["value"]
    assert np.corrcoef(found.log(), np.log(simulated.latents["jargon"]))[0, 1] > 0.8


def test_the_manuals_guide_finds_the_topics():
    guide = run(GUIDE.partition("ps.Scholar")[0])["Linear"]
    fit = quick(model="unsupervised", guide=guide).fit(CORPUS)
    similarity = np.corrcoef(PLANTED.topics, fit.components_)[:4, 4:]
    assert similarity.max(axis=1).min() > 0.6


BARE = """
from pyro.infer import SVI, Predictive, Trace_ELBO
from sklearn.feature_extraction.text import CountVectorizer

from pyro_scholar.guides.amortized import Amortized

vectorizer = CountVectorizer(max_features=500, stop_words="english")
counts = vectorizer.fit_transform(speeches["text"])
corpus = ps.Corpus.from_counts(counts, vectorizer.vocabulary_)

schema = parts.Schema(5, corpus.vocabulary, ps.Recipe(), training=(corpus, corpus.counts))
schema.start = torch.randn(schema.n_topics, schema.n_words)
model = Basic(schema)
guide = Amortized(model, schema)
data = schema.encode(corpus, corpus.counts, observe=True)

with pyro.get_param_store().scope():  # in a shared store, a second model takes the first's weights
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO())
    losses = [svi.step(data.batch(torch.randperm(len(data))[:64])) for _ in range(200)]

    guide.eval()
    batch = data.batch(range(10))
    latents = Predictive(guide, num_samples=20, return_sites=["topics", "r"])(batch.dense())
    replicated = Predictive(model, latents)(batch.unobserved())["words"]  # 20 x 10 x 500
"""


def test_a_pair_that_is_built_by_hand_is_ordinary_pyro():
    texts = [" ".join(np.repeat(PLANTED.words, row)) for row in PLANTED.counts]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        names = run(BARE, speeches=pd.DataFrame({"text": texts}))
    assert (names["replicated"].sum(-1).numpy() == PLANTED.counts[:10].sum(1)).all()
    topics = names["latents"]["topics"][0].detach().reshape(5, 60)
    similarity = np.corrcoef(PLANTED.topics, topics)[:4, 4:]
    assert similarity[linear_sum_assignment(-similarity)].mean() > 0.6


FILE = "WIDTH = 0.5\nUNUSED = 1\n" + BASIC + AUTHORS.replace("0.0, 1.0", "0.0, WIDTH")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("custom")
    (folder / "mine.py").write_text(FILE)
    fit = quick(steps=20, model=folder / "mine.py", model_options={"author": "writer"}).fit(CORPUS)
    fit.save(folder / "model")
    return fit, folder


def test_a_saved_model_records_its_source_and_loads_only_by_name(saved):
    fit, folder = saved
    record = json.loads((folder / "model" / "model.json").read_text())["model"]
    digest = hashlib.sha256(FILE.encode()).hexdigest()
    assert record == {"class": "Authors", "source": FILE, "sha256": digest}
    with pytest.raises(ps.InputError, match=r"custom model, Authors.*model="):
        ps.load(folder / "model")
    strangers = CORPUS[:2].with_metadata(pd.DataFrame({"writer": ["w1", "new"]}))
    for named in (str(folder / "mine.py"), f"{folder / 'mine.py'}:Authors", type(fit.model_)):
        loaded = ps.load(folder / "model", model=named)
        assert np.array_equal(loaded.predict_words(strangers), fit.predict_words(strangers))
    with pytest.raises(ps.InputError, match=r"not Basic.*FILE\.py:Authors"):
        ps.load(folder / "model", model=f"{folder / 'mine.py'}:Basic")


@pytest.mark.parametrize(
    ("old", "new", "refused"),
    [
        ("+ wording", "- wording", "Authors"),
        ("WIDTH = 0.5", "WIDTH = 0.6", "WIDTH"),
        ("UNUSED = 1", "UNUSED = 2", None),
        ("# new", "# a comment", None),
        ("Authors(PyroModule):", 'Authors(PyroModule):\n    """A docstring."""', None),
    ],
)
def test_changed_code_is_refused(saved, tmp_path, old, new, refused):
    fit, folder = saved
    assert old in FILE
    (tmp_path / "edited.py").write_text(FILE.replace(old, new))
    if refused:
        with pytest.raises(ps.InputError, match=f"the code of '{refused}' differs"):
            ps.load(folder / "model", model=tmp_path / "edited.py")
    else:
        loaded = ps.load(folder / "model", model=tmp_path / "edited.py")
        assert np.array_equal(loaded.components_, fit.components_)


def test_loading_never_runs_stored_code(saved, tmp_path):
    fit, folder = saved
    fit.save(tmp_path)
    marker = tmp_path / "ran"
    source = FILE + f"open({str(marker)!r}, 'w').close()\n"
    (tmp_path / "stored.py").write_text(source)

    def rewrite(record):
        state = json.loads((tmp_path / "model.json").read_text()) | {"model": record}
        del state["sha256"]
        state["sha256"] = storage._checksum(state)
        (tmp_path / "model.json").write_text(json.dumps(state))

    rewrite({"class": "Authors", "source": source, "sha256": ""})
    with pytest.raises(ps.InputError, match="never runs stored code"):
        ps.load(tmp_path)
    assert ps.load(tmp_path, model=folder / "mine.py").n_topics == 4
    rewrite({"name": str(tmp_path / "stored.py")})
    with pytest.raises(ps.InputError, match="has no model"):
        ps.load(tmp_path)
    assert not marker.exists()
    definitions.find("model", tmp_path / "stored.py")
    assert marker.exists()  # so the marker would have shown


def test_a_notebooks_class_is_recorded_with_only_what_it_uses(saved, monkeypatch):
    cell = FILE + "secret = 'not part of the model'\n"
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, cell.splitlines(True), "<cell>"))
    names = {"__name__": "a_notebook"}
    exec(compile(cell, "<cell>", "exec"), names)
    source = definitions.describe("model", names["Authors"])["source"]
    assert source.startswith("WIDTH = 0.5\n\nclass Authors") and "secret" not in source
    assert ps.load(saved[1] / "model", model=names["Authors"]).n_topics == 4


def test_a_copy_of_a_built_in_keeps_its_relative_imports(tmp_path):
    (tmp_path / "copy.py").write_text("from .scholar import Scholar\nclass Mine(Scholar): pass")
    found = definitions.find("model", tmp_path / "copy.py")
    assert found.__mro__[1] is definitions.find("model", "scholar")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "Cannot read"),
        (b"x = 1\n\n\n# \xe9", "UTF-8"),
        (b"x = 1\ndef (", r"SyntaxError.*line 2"),
        (b"\nimport not_installed", "line 2 of bad.py, with ModuleNotFoundError"),
        (b"x = 1", r"no class whose __init__ begins \(self, schema\)"),
        (b"class A:\n def __init__(self, schema): pass", "must subclass pyro.nn.PyroModule"),
    ],
)
def test_a_bad_file_gets_a_plain_message(tmp_path, source, message):
    if source:
        (tmp_path / "bad.py").write_bytes(source)
    with pytest.raises(ps.InputError, match=message):
        quick(model=tmp_path / "bad.py").fit(CORPUS)


@pytest.mark.parametrize("settings", [{"model_options": {"autor": "a"}}, {"content": "writer"}])
def test_an_option_that_the_model_lacks_is_refused(saved, settings):
    with pytest.raises(ps.InputError, match="Its options are 'author'"):
        quick(model=saved[1] / "mine.py", **settings).fit(CORPUS)
