"""A fit's three steps, with the estimator's loop or a user's own."""

import numpy as np
import pytest
import torch
from planted import plant, quick
from pyro.infer import SVI, Trace_ELBO
from pyro.optim import Adam

import pyro_scholar as ps

TRUTH = plant()
CORPUS = TRUTH.corpus(leads=TRUTH.theta[:, 0] > 0.25)


def own_loop(estimator, steps=150):
    run = estimator.prepare(CORPUS)
    svi = SVI(run.model, run.guide, Adam({"lr": 0.02}), Trace_ELBO())
    for batch in run.batches(steps):
        svi.step(batch)
    return run.finish()


@pytest.fixture(scope="module")
def fit():
    return own_loop(quick(labels="leads"))


def test_fit_is_the_three_steps_and_nothing_else():
    estimator = quick(steps=20)
    run = estimator.prepare(CORPUS)
    run.train()
    stepwise = run.finish()
    assert not hasattr(estimator, "state_")
    assert stepwise.transform().equals(estimator.fit(CORPUS).transform())


def test_a_users_own_loop_finds_the_topics_and_the_label(fit):
    theta = fit.transform().to_numpy()[:, TRUTH.order(fit)]
    assert np.corrcoef(theta.ravel(), TRUTH.theta.ravel())[0, 1] > 0.85
    assert (fit.predict().to_numpy().ravel() == CORPUS.metadata["leads"]).mean() > 0.85


def test_its_fit_is_saved_and_reported_as_what_it_is(fit, tmp_path):
    fit.save(tmp_path / "model")
    loaded = ps.load(tmp_path / "model")
    assert loaded.shares(CORPUS).equals(fit.shares())
    assert loaded.verdict_.ok and loaded.verdict_.converged is None
    assert "kl_weight" not in set(loaded.objective_["setting"])
    assert "decay" not in set(loaded.objective_["kind"])
    loaded.report(tmp_path / "report.html", CORPUS)
    assert "in a loop of our own" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_what_needs_the_estimators_loop_is_refused(fit):
    for needs_it in (fit.evaluate, lambda: ps.plots.loss(fit)):
        with pytest.raises(ps.InputError, match="loop of your own"):
            needs_it()
    assert fit.evaluate(plant(seed=1).corpus())["n_documents"] == 400


def test_batches_go_through_the_corpus_and_on_where_they_stopped():
    run = quick().prepare(CORPUS)
    batches = [*run.batches(4), *run.batches(2)]
    assert len(torch.cat([batch.rows for batch in batches]).unique()) == 6 * 64
    assert [batch.progress for batch in batches[:4]] == [0, 0.25, 0.5, 0.75]
    assert {batch.corpus_size for batch in batches} == {400}


def test_a_finished_run_cannot_change_its_fit():
    run = quick().prepare(CORPUS)
    run.finish()
    for again in (run.train, run.finish, lambda: next(run.batches(1))):
        with pytest.raises(ps.InputError, match="finished"):
            again()


def test_the_schema_is_sealed_once_the_pair_is_built(fit):
    schema = fit.schema_
    changes = [
        lambda: setattr(schema, "n_topics", 3),
        lambda: schema.remember("new", lambda: 1),
        lambda: schema.tensor("new", lambda: [1.0]),
        lambda: schema.number("leads"),
    ]
    for change in changes:
        with pytest.raises(ps.InputError, match="sealed"):
            change()


def test_scoring_by_other_policies_leaves_the_schema_as_it_was():
    fit = quick(steps=2, prevalence="side").fit(TRUTH.corpus(side=["a", "b"] * 200))
    new = TRUTH.corpus(side=["a", "c"] * 200)
    assert len(fit.set_params(unseen_levels="average").transform(new)) == 400
    assert fit.state_.schema.unseen == "error"
    with pytest.raises(ps.InputError, match="'c'"):
        fit.set_params(unseen_levels="error").transform(new)
