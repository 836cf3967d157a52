"""Which recipe a fit gets without asking."""

import numpy as np
import pyro
import pytest
from planted import plant

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.fitting.build import build
from pyro_scholar.models.unsupervised import Unsupervised

TRUTH = plant(12)
CORPUS = TRUTH.corpus(y=["no", "yes"] * 6, team=list("abc") * 4, year=range(2000, 2012))
VECTORS = dict(zip(TRUTH.words, np.random.default_rng(0).normal(size=(60, 5)), strict=True))


class Penalised(Unsupervised):
    def forward(self, batch):
        pyro.factor("penalty", -self.background.sum())
        super().forward(batch)


class Namesake(Unsupervised):
    def forward(self, batch):
        pyro.sample("meaning.noise", pyro.distributions.HalfNormal(1.0))
        super().forward(batch)


def chosen(**settings):
    state = build(ps.Scholar(3, **settings), CORPUS)[0]
    return state.origin.choice, state.schema.recipe


@pytest.mark.parametrize(
    "settings",
    [
        {"labels": "y", "prevalence": "s(year)", "content": "embed(team, 2)"},
        {"interactions": "team", "sparsity": "horseshoe"},
        {"prevalence": "(1|team)", "recipe": "fast"},
        {"prevalence": "(1|team)", "recipe": ps.Recipe()},
        *({"model": name} for name in ("unsupervised", "sparse", "nvdm", "prodlda", "sage")),
    ],
    ids=str,
)
def test_the_stock_story_keeps_the_fast_recipe(settings):
    assert chosen(**settings)[1] == ps.Recipe()


def test_so_does_a_copy_whose_latent_has_another_name(tmp_path):
    assert cli.main(["new", str(tmp_path / "copy.py")]) == 0
    source = (tmp_path / "copy.py").read_text("utf-8")
    assert '"r"' in source
    (tmp_path / "copy.py").write_text(source.replace('"r"', '"logits"'), "utf-8")
    assert chosen(model=tmp_path / "copy.py", prevalence="team")[0].name == "fast"


@pytest.mark.parametrize(
    "settings, reason",
    [
        ({"prevalence": "(1|team)"}, "(1|team)"),
        ({"content": "rw(year)"}, "rw(year)"),
        ({"model": Penalised}, "penalty"),
        ({"model": Namesake}, "meaning.noise"),
        ({"labels": "y", "label_covariates": "(1|team)"}, "(1|team)"),
        ({"model": "hierarchical", "model_options": {"groups": ["team"]}}, "model"),
        ({"model": "dynamic", "model_options": {"time": "year"}}, "model"),
        ({"model": "seeded", "model_options": {"keywords": [["w000"]]}}, "asks"),
        ({"model": "embeddings", "word_vectors": VECTORS}, "model"),
        *(({"model": name}, "adds") for name in ("correlated", "dirichlet", "gamma")),
    ],
)
def test_whatever_is_added_gets_the_exact_recipe(settings, reason):
    choice, recipe = chosen(**settings)
    assert recipe == ps.Recipe.exact() and choice.name == "exact" and reason in str(choice)


def test_a_dict_changes_the_recipe_that_is_chosen(capsys, tmp_path):
    fit = ps.Scholar(3, prevalence="(1|team)", recipe={"steps": 2}).fit(CORPUS)
    assert fit.schema_.recipe == ps.Recipe.exact(steps=2)
    assert str(fit.recipe_) in capsys.readouterr().err
    fit.save(tmp_path)
    assert (loaded := ps.load(tmp_path)).recipe_ == fit.recipe_ and loaded.recipe == {"steps": 2}
    with pytest.raises(ps.InputError, match="stepz"):
        chosen(recipe={"stepz": 2})
