"""AdamW beside torch's own, and steps that visit only the levels in their batch."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from planted import plant, quick
from pyro.infer import Trace_ELBO

import pyro_scholar as ps
from pyro_scholar.core.rows import row_gradients, taking_rows
from pyro_scholar.inference.adam import AdamW
from pyro_scholar.inference.checkpoint import Checkpoint
from pyro_scholar.inference.pair import isolated
from pyro_scholar.inference.parallel import shuffled
from pyro_scholar.parts import visits

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
RNG = np.random.default_rng(0)
LEVEL = RNG.choice(40, 1200, p=np.arange(10, 50) / np.arange(10, 50).sum())
WORDING = RNG.normal(0, 1.0, (40, 4, 60))
CORPUS = plant(1200, wording=lambda theta: np.einsum("dk,dkv->dv", theta, WORDING[LEVEL])).corpus(
    level=[f"l{level:02}" for level in LEVEL]
)


def fit(steps, optimizer="AdamW", **options):
    recipe = ps.Recipe(steps=steps, batch_size=16, hidden_size=16, start="nmf", optimizer=optimizer)
    return quick(interactions="level", recipe=recipe).fit(CORPUS, **options)


def weights_of(fitted):
    return max(fitted.guide_.parameters(), key=torch.numel)


@pytest.fixture
def visiting(monkeypatch):
    monkeypatch.setattr(visits, "FEWEST", 0)


def test_steps_are_those_of_torch():
    start, target = torch.randn(2, 7, 5, generator=torch.Generator().manual_seed(0))
    ends = []
    for kind in (AdamW, torch.optim.AdamW):
        weights = start.clone().requires_grad_()
        optimiser = kind([{"params": [weights], "lr": 0.1, "weight_decay": 0.2}], betas=(0.8, 0.9))
        for _ in range(20):
            (weights - target).pow(4).sum().backward()
            optimiser.step()
            optimiser.zero_grad()
        ends.append(weights.detach())
    torch.testing.assert_close(*ends)


def test_visits_give_the_whole_gradient_on_average(visiting):
    """The likelihood's part is exact, and the prior's is divided by a level's chance."""
    fitted = fit(30)
    pair, weights = fitted.state_.pair, weights_of(fitted)
    data = fitted.schema_.encode(CORPUS, CORPUS.counts, observe=True)
    batches, (term,) = shuffled(1200, 16, 0), fitted.model_.interactions.terms
    seen = np.mean([np.bincount(LEVEL[next(batches)], minlength=40) > 0 for _ in range(9000)], 0)
    np.testing.assert_allclose(term.chances, seen, atol=0.02)

    def backward():
        pair.modules.load_state_dict(state)  # a run moves the running statistics
        with isolated():
            Trace_ELBO().differentiable_loss(pair.model, pair.guide, data.batch(rows)).backward()

    rows, state = next(batches), deepcopy(pair.modules.state_dict())
    pair.modules.train().zero_grad()
    backward()
    prior = weights.detach() / term.deviations.scale**2
    likelihood, weights.grad = weights.grad - prior, None
    with taking_rows([weights]):
        backward()
        left = row_gradients(weights)
    assert weights.grad is None
    assert sorted(left) == sorted(set(LEVEL[rows]))
    for level, parts in left.items():
        gradient = torch.zeros_like(weights[0])
        for add_to in parts:
            add_to(gradient)
        expected = likelihood[level] + prior[level] / term.chances[level]
        torch.testing.assert_close(gradient, expected, rtol=1e-3, atol=1e-2)


def test_visits_find_the_weights_that_whole_steps_find(monkeypatch):
    whole = weights_of(fit(600)).detach().flatten()
    monkeypatch.setattr(visits, "FEWEST", 0)
    visited = weights_of(fit(600)).detach().flatten()
    assert not torch.equal(whole, visited)
    assert np.corrcoef(whole, visited)[0, 1] > 0.9
    assert visited.std() / whole.std() == pytest.approx(1, abs=0.15)


def test_plain_adam_restores_whole_steps(monkeypatch):
    whole = weights_of(fit(20))
    monkeypatch.setattr(visits, "FEWEST", 0)
    torch.testing.assert_close(weights_of(fit(20, "Adam")), whole, rtol=1e-3, atol=1e-3)


def test_visits_resume_to_the_same_weights(visiting, monkeypatch, tmp_path):
    unbroken, rate_factor = fit(20), ps.Recipe.rate_factor
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Checkpoint, "is_due", True)
        patch.setattr(
            ps.Recipe, "rate_factor", lambda r, s, *n: rate_factor(r, s, *n) + 0 / (s - 9)
        )
        fit(20, checkpoint=tmp_path / "checkpoint")
    assert torch.equal(
        weights_of(fit(20, checkpoint=tmp_path / "checkpoint")), weights_of(unbroken)
    )
