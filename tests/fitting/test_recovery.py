"""Recovery: what is undecided, the measures on constructed draws, and the whole call."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
from pyro.nn import PyroModule
from torch import nn

import pyro_scholar as ps
from pyro_scholar import cli, parts
from pyro_scholar.analysis.checking import latents
from pyro_scholar.analysis.checking.recovery import compare, summarise
from pyro_scholar.analysis.checking.simulation import simulate
from pyro_scholar.analysis.checking.symmetries import Symmetry, find_symmetries, used_rows
from pyro_scholar.analysis.fitted import Fitted, global_sites
from pyro_scholar.fitting import recovery
from pyro_scholar.fitting.build import build_for_prior

K, N = 3, 60
RNG = np.random.default_rng(0)
FRAME = {
    "party": ["a", "b"] * (N // 2),
    "group": [f"g{n % 12}" for n in range(N)],
    "author": [f"a{n % (K - 1)}" for n in range(N)],  # with the unseen level, there are K
    "x": RNG.normal(size=N),
    "z": RNG.normal(5, 2, N),
    "y": RNG.poisson(3, N),
}
CORPUS = ps.Corpus.from_counts(RNG.poisson(1, (N, 24)), None, FRAME)
BRIEF = {"recipe": ps.Recipe(steps=2, start="random"), "verbose": False}
pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.errors.ScholarWarning")


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(recovery, "DRAWS", 4)
    monkeypatch.setattr(latents, "DRAWS", 4)


def normal(name, *shape):
    return pyro.sample(name, dist.Normal(0.0, 1.0).expand(shape).to_event())


class Own(PyroModule):
    """Latents of an author's own, with no hints."""

    def __init__(self, schema):
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topics = parts.Topics(schema)
        self.slant = parts.Deviations(schema, "slant", {}, scale=1.0)
        self.x, self.author = schema.number("x"), schema.group("author")
        self.y, self.z = schema.outcome("y", "count"), schema.outcome("z", "real")

    def forward(self, batch):
        topics = self.topics()
        slope, rates, b = normal("slope", K), normal("rates", K), normal("b", K)
        spread, noise = (pyro.sample(name, dist.HalfNormal(1.0)) for name in ("spread", "noise"))
        wording = normal("position", self.author.size)[batch[self.author], None] * self.slant()
        with batch.plate:
            r = pyro.sample("r", dist.Normal(batch[self.x][:, None] * slope, 1.0).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + wording + theta @ topics
            pyro.sample("words", parts.BagOfWords(eta, batch.lengths), obs=batch.words)
            rate = (theta @ rates + spread * normal("frailty")).exp()
            for label, given in (
                (self.y, dist.Poisson(rate)),
                (self.z, dist.Normal(theta @ b, noise)),
            ):
                values, known = batch[label]
                with pyro.poutine.mask(mask=known):
                    pyro.sample(label.key, given, obs=values)


def planted(**settings):
    source = Fitted(build_for_prior(ps.Scholar(K, **settings), CORPUS))
    return source, simulate(source, values=recovery._plant(source, {}, False, 0))


def compared(source, truth):
    table = summarise(pd.DataFrame({"site": []}), find_symmetries(source, truth))
    return dict(zip(table["site"], table["compared"], strict=True))


def test_an_authors_latents_are_compared_in_what_is_decided():
    source, truth = planted(model=Own)
    assert compared(source, truth) == {
        "topics": "topics matched; centred over topic and word",
        "slope": "topics matched; centred over topic",
        "rates": "topics matched",
        "b": "topics matched",
        "spread": "as it is",
        "noise": "as it is",
        "position": "centred over axis 0; sign and scale set with slant",
        "slant": "centred over word; sign and scale set with position",
        "r": "topics matched; centred over topic",
        "theta": "topics matched",
        "frailty": "as it is",
    }
    assert used_rows(source, truth)["position"].tolist() == [True, True, False]


def test_levels_are_centred_only_if_another_site_can_absorb_them():
    both = compared(*planted(prevalence="party + (1|group)", content="embed(group, 2)"))
    for site in "prevalence.party", "prevalence.(1|group)":
        assert both[site] == "topics matched; centred over level and topic"
    assert both["prevalence.(1|group).spread"] == "as it is"
    assert both["prevalence.(1|group).mean"] == "left out: prevalence.party can stand in for it"
    assert sum("can rotate" in text for text in both.values()) == 2
    alone = compared(*planted(prevalence="(1|group)"))
    for site in "prevalence.(1|group)", "prevalence.(1|group).mean":
        assert alone[site] == "topics matched; centred over topic"


def test_a_correlation_has_two_topic_axes_and_its_factor_is_left_out():
    found = find_symmetries(*planted(model="correlated"))
    assert found["correlation"].topic_axes == [0, 1] and not found["correlation"].centred
    assert found["stretch"].topic_axes == found["mean"].topic_axes == [0]
    assert "Cholesky" in found["cholesky"].left_out


@pytest.mark.parametrize(("shrunk", "covers"), [(1.0, 0.9), (0.5, 0.26)])
def test_size_and_coverage_of_constructed_draws(shrunk, covers):
    rng, order = np.random.default_rng(0), np.array([2, 0, 1])
    symmetries = {"w": Symmetry(topic_axes=[1], centred={1: "topic"})}
    runs = []
    for run in range(10):
        truth = rng.normal(size=(40, K))
        draws = shrunk * truth + rng.normal(0, 0.1, truth.shape) + rng.normal(0, 0.1, (400, 40, K))
        draws = draws[..., order.argsort()] + rng.normal(size=(400, 40, 1))
        runs.append(compare({"w": truth}, {"w": draws}, symmetries, order, 0.9).assign(run=run))
    row = summarise(pd.concat(runs), symmetries).iloc[0]
    assert row["size"] == pytest.approx(shrunk, abs=0.02) and 0.001 < row["size_se"] < 0.01
    assert row["coverage"] == pytest.approx(covers, abs=0.04) and row["coverage_se"] < 0.03
    assert row["width"] == pytest.approx(2 * 1.645 * 0.1 * (2 / 3) ** 0.5, rel=0.05)


def test_a_product_is_compared_whatever_its_sign_and_scale():
    truth = {"a": RNG.normal(size=5), "b": RNG.normal(size=20)}
    found = {"a": -3 * truth["a"][None], "b": truth["b"][None] / -6}
    symmetries = {"a": Symmetry(partner="b", scaled=True), "b": Symmetry(partner="a", scaled=True)}
    table = summarise(compare(truth, found, symmetries, [], 0.9).assign(run=0), symmetries)
    assert table["size"].tolist() == pytest.approx([1, 0.5])
    assert table[["size_se", "coverage", "width"]].isna().all(axis=None)


def test_topics_match_whatever_the_background():
    topics = RNG.normal(size=(K, 50))
    found = topics[[1, 2, 0]] + 9 * RNG.normal(size=50)
    counts = np.random.default_rng(0).poisson(0.5, (30, 50))
    pairs = recovery._pair_with_truth(counts, topics, found)
    assert pairs["match"].tolist() == [2, 0, 1]
    assert pairs["similarity"].tolist() == pytest.approx([1, 1, 1])


def test_a_fit_keeps_its_topics_and_redraws_its_small_latents():
    fit = ps.Scholar(K, prevalence="party + (1|group)", labels="y", **BRIEF).fit(CORPUS)
    one, two = (simulate(fit, values=recovery._plant(fit, {}, True, s)).latents for s in (0, 1))
    assert np.array_equal(one["topics"], fit.components_)
    assert not np.allclose(one["prevalence.party"], two["prevalence.party"])
    # So few documents lack some of the groups.
    result = fit.recover(runs=1, n_documents=7, redraw=False)
    spread = result.numbers.query("site == 'prevalence.(1|group).spread'")
    assert spread["truth"].item() == global_sites(fit)[0][spread["site"].item()]["value"]
    assert 0 < (result.numbers["site"] == "prevalence.(1|group)").sum() <= 7 * K


def test_an_estimator_that_is_not_fitted():
    estimator = ps.Scholar(K, model=Own, **BRIEF)
    result = estimator.recover(CORPUS, runs=1, values={"spread": 0.8})
    table = result.table.set_index("site")
    assert table["size"].notna().all() and not hasattr(estimator, "state_")
    assert set(table.index[table["coverage"].isna()]) >= {"slant", "r"}
    assert table.loc[["slope", "spread", "frailty", "theta"], "coverage"].notna().all()
    assert result.numbers.query("site == 'spread'")["truth"].tolist() == pytest.approx([0.8])
    assert "1 of 1 refits had not converged" in str(result)
    assert len(ps.plots.recovery(result).axes) == len(table)


@pytest.mark.parametrize(
    "options", [{"runs": 0}, {"level": 95}, {"redraw": False}, {"values": {"nothing": 1}}]
)
def test_mistakes_are_refused(options):
    with pytest.raises(ps.InputError, match=r"runs|level|fit first|no global site"):
        ps.Scholar(K, **BRIEF).recover(CORPUS, **options)


def test_the_command(tmp_path, capsys):
    words = ["apple", "river", "stone", "cloud", "tiger", "piano"]
    texts = [" ".join(RNG.choice(words, 8)) for _ in range(30)]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "in.csv", index=False)
    command = ["recover", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out"), "-k", "2"]
    assert cli.main([*command, "--documents", "0"]) == 2
    assert "--documents" in capsys.readouterr().err
    assert cli.main([*command, "--steps", "3", "--runs", "2", "--length", "9"]) == 0
    assert "theta" in capsys.readouterr().out
    assert "coverage" in pd.read_csv(tmp_path / "out" / "recovery.csv")
    assert (tmp_path / "out" / "recovery.png").read_bytes().startswith(b"\x89PNG")
    assert cli.main(command) == 2
    assert "--overwrite" in capsys.readouterr().err
