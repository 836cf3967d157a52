"""Fitting and scoring away from the CPU."""

from contextlib import nullcontext
from copy import deepcopy
from unittest import mock

import numpy as np
import pytest
import torch
from planted import plant, quick
from test_guides import CORPUS, SETTINGS

import pyro_scholar as ps
from pyro_scholar.distributed import team
from pyro_scholar.fitting import definitions
from pyro_scholar.inference.pair import isolated
from pyro_scholar.parts import words

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CASES = [(name, "amortized", "fast") for name in definitions.builtin_names("model")] + [
    ("scholar", "low_rank", "fast"),
    ("scholar", "contextual", "fast"),
    ("scholar", "amortized", "paper"),
    ("labels", "plain", "fast"),
]


def fit_one(model, guide, recipe, **settings):
    recipe = (ps.Recipe if recipe == "fast" else ps.Recipe.paper)(steps=2)
    settings |= SETTINGS.get(model, {})
    return quick(model=model, guide=guide, recipe=recipe, **settings).fit(CORPUS)


# These need operations that torch lacks on the meta device.
@pytest.mark.parametrize(
    "case", [c for c in CASES if c[0] not in ("clusters", "correlated", "embeddings")], ids="-".join
)
def test_a_step_stays_on_its_device(case):
    """A tensor on the meta device has no values, so reading one fails, as does mixing devices."""
    fit, meta = fit_one(*case), torch.device("meta")
    batch = fit.schema_.encode(CORPUS, CORPUS.counts, observe=True).batch(progress=0.1).to(meta)
    pair = deepcopy(fit.state_.pair)
    pair.modules.to(meta).train()
    with isolated():
        sites = [site for trace in pair.run(batch) for site in trace.values()]
        terms = torch.stack([site["fn"].log_prob(site["value"]).sum() for site in sites])
    terms.sum().backward()
    assert terms.is_meta and all(p.grad.is_meta for p in pair.guide.parameters())


def test_batch_norm_is_given_a_weight(monkeypatch):
    """Without one, the CUDA kernel gives the bias an empty gradient."""
    spy = mock.Mock(wraps=words.batch_norm)
    monkeypatch.setattr(words, "batch_norm", spy)
    fit_one("scholar", "amortized", "paper")
    assert spy.called
    assert all((call.args[3] == 1).all() for call in spy.call_args_list)


def test_a_process_takes_its_gpu_before_it_joins_the_others(monkeypatch):
    calls = mock.Mock()
    monkeypatch.setattr(team, "is_launched", lambda: True)
    monkeypatch.setattr(team, "talking", lambda: nullcontext(calls.distributed))
    monkeypatch.setattr(team, "_for_objects", lambda: None)
    monkeypatch.setattr(torch.cuda, "set_device", calls.set_device)
    calls.distributed.is_initialized.return_value = False
    team.join_team("cuda:1")
    assert calls.mock_calls[0] == mock.call.set_device("cuda:1")
    assert calls.distributed.init_process_group.call_args.args == ("cpu:gloo,cuda:nccl",)


def test_a_fit_runs_in_deterministic_mode():
    torch.use_deterministic_algorithms(True)
    try:
        strict = fit_one("scholar", "amortized", "fast")
    finally:
        torch.use_deterministic_algorithms(False)
    usual = fit_one("scholar", "amortized", "fast")
    np.testing.assert_allclose(strict.components_, usual.components_, atol=1e-4)


@needs_cuda
@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_a_model_fitted_on_a_gpu_scores_the_same_on_a_cpu(case, tmp_path):
    fit = fit_one(*case, device="cuda")
    fit.save(tmp_path)
    loaded = ps.load(tmp_path)
    np.testing.assert_allclose(loaded.transform(CORPUS), fit.transform(CORPUS), atol=1e-4)
    assert loaded.evaluate(CORPUS) == pytest.approx(fit.evaluate(CORPUS), rel=1e-2, abs=1e-3)


@needs_cuda
def test_planted_topics_are_recovered_on_a_gpu():
    truth, before = plant(), torch.cuda.get_rng_state()
    fit = quick(steps=300, device="cuda").fit(truth.corpus())
    theta = fit.transform().to_numpy()[:, truth.order(fit)]
    assert np.corrcoef(theta.ravel(), truth.theta.ravel())[0, 1] > 0.85
    assert torch.equal(torch.cuda.get_rng_state(), before)
