"""The recipe's optimiser, beside torch's own."""

import pytest
import torch
from planted import plant, quick
from torch import nn

import pyro_scholar as ps
from pyro_scholar.distributed.gradients import Exchange
from pyro_scholar.distributed.team import Team
from pyro_scholar.guides.amortized import Amortized
from pyro_scholar.inference.optimiser import Optimiser


def test_steps_are_those_of_torchs_adamw():
    start, target = torch.randn(2, 7, 5, generator=torch.Generator().manual_seed(0))
    ours, theirs = nn.Parameter(start.clone()), nn.Parameter(start.clone())
    recipe = ps.Recipe(network_learning_rate=0.1, weight_decay=200, betas=(0.8, 0.9))
    optimiser = Optimiser({ours: "matrix"}, recipe, n_documents=500)
    optimiser.set_rates(1.0)
    adamw = torch.optim.AdamW([theirs], lr=0.1, weight_decay=0.2, betas=(0.8, 0.9))
    for _ in range(20):
        for weights in (ours, theirs):
            (weights - target).pow(4).sum().backward()
        optimiser([ours])
        adamw.step()
        adamw.zero_grad()
    torch.testing.assert_close(ours, theirs)


class Pretrained(Amortized):
    """One layer is frozen, and one is never used."""

    def __init__(self, model, schema):
        super().__init__(model, schema)
        self.frozen = nn.Linear(1, self.encoder.size).requires_grad_(False)
        self.unused = nn.Linear(2, 2)
        nn.init.ones_(self.frozen.weight)
        nn.init.ones_(self.unused.weight)

    def context(self, batch):
        return self.frozen(batch.lengths[:, None] / 100)


@pytest.mark.filterwarnings("ignore:.*requires_grad=False")
@pytest.mark.parametrize("optimizer", ["AdamW", "Adam", "RMSprop"])
def test_a_layer_that_is_not_trained_does_not_decay(optimizer):
    recipe = ps.Recipe(steps=5, optimizer=optimizer)
    fit = quick(guide=Pretrained, recipe=recipe).fit(plant(20).corpus())
    assert (fit.guide_.frozen.weight == 1).all() and (fit.guide_.unused.weight == 1).all()
    assert "guide.frozen.weight" not in fit.objective_["term"].tolist()


def test_other_processes_give_no_gradient_to_a_layer_that_none_trained(monkeypatch):
    layers = nn.ModuleList(
        [nn.Linear(2, 2).requires_grad_(False), nn.Linear(2, 2), nn.Linear(2, 2)]
    )
    frozen, unused, used = layers
    used(torch.ones(2)).sum().backward()
    monkeypatch.setattr(Exchange, "_add_up", lambda self, values: values.mul_(2))
    Exchange(Team(0, 2), layers, weight=0.5)()
    assert frozen.weight.grad is None and unused.weight.grad is None
    assert (used.weight.grad == 1).all()
