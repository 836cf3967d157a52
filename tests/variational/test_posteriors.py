"""A Normal carried onto the simplex, beside torch's own map in double precision."""

import pyro.distributions as dist
import torch
from torch.distributions import StickBreakingTransform

from pyro_scholar.variational.posteriors import Sticks, onto_support


def test_sticks_are_torchs_where_nothing_underflows():
    x = torch.randn(20, 9, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    torch.testing.assert_close(Sticks()(x), StickBreakingTransform()(x))


def test_a_share_that_would_underflow_keeps_the_gradient_of_its_log():
    x = torch.full([49], 8.0, requires_grad=True)  # the last share is near 1e-108
    exact = x.detach().double().requires_grad_()
    (1e6 * Sticks()(x).log().sum()).backward()
    (1e6 * StickBreakingTransform()(exact).log().sum()).backward()
    torch.testing.assert_close(x.grad.double(), exact.grad, rtol=1e-4, atol=0)


def test_a_wide_posterior_of_many_topics_has_a_finite_elbo_and_gradient():
    torch.manual_seed(0)
    prior = dist.Dirichlet(torch.full([128, 50], 0.1))
    loc = torch.zeros(128, 49, requires_grad=True)
    posterior = dist.TransformedDistribution(
        dist.Normal(loc, 10.0).to_event(1), onto_support(prior)
    )
    theta = posterior.rsample()
    (loss := (posterior.log_prob(theta) - prior.log_prob(theta)).sum()).backward()
    assert loss.isfinite() and loc.grad.isfinite().all()
