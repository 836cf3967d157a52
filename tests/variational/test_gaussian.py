"""The structured posterior's distributions, against torch's own and against autograd."""

import pyro.distributions as dist
import pytest
import torch

from pyro_scholar.variational.gaussian import Factor, Gaussian, Skew

PRIOR = dist.Normal(torch.zeros(2, 3), 1.0).to_event(1)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def normal(*rows):
    root = torch.randn(*rows, 3, 3)
    return Factor(torch.randn(*rows, 3), root @ root.mT + 0.3 * torch.eye(3))


def test_it_is_the_product_of_two_normals():
    (loc, before), (mean, precision) = normal(2), normal(2)
    pull = before @ loc[..., None] + precision @ mean[..., None]
    centre = torch.linalg.solve(before + precision, pull)[..., 0]
    expected = dist.MultivariateNormal(centre, precision_matrix=before + precision)
    found = Gaussian(PRIOR, Factor(loc, before), Factor(mean, precision))
    assert torch.allclose(found.mean, centre, atol=1e-3)
    assert torch.allclose(found.variance, expected.variance, atol=1e-3)
    for value in (found.rsample(), torch.randn(5, 2, 3)):  # its own last draw, and any other
        assert torch.allclose(found.log_prob(value), expected.log_prob(value), rtol=1e-3)


def test_without_the_score_the_true_posterior_has_no_gradient_noise():
    before, (mean, precision) = normal(2), normal(2)
    true = Gaussian(PRIOR, before, Factor(mean, precision))
    evidence = Factor(mean.clone().requires_grad_(), precision.clone().requires_grad_())
    sizes = []
    for drops_score in (True, False):
        posterior = Gaussian(PRIOR, before, evidence, drops_score=drops_score)
        value = posterior.rsample()
        loss = (posterior.log_prob(value) - true.log_prob(value)).sum()
        of_mean, of_precision = torch.autograd.grad(loss, evidence)
        sizes.append(max(of_mean.abs().max(), (of_precision + of_precision.mT).abs().max()))
    assert sizes[0] < 1e-3 < 0.1 < sizes[1]


@pytest.mark.parametrize("size", [2, 5])
def test_the_skew_has_its_jacobian_and_its_inverse(size):
    centre, x = 2 * torch.randn(2, 20, size, dtype=torch.float64)
    skew = Skew(centre, 0.9 * torch.rand(20, size, dtype=torch.float64))
    y, jacobian = skew(x), torch.autograd.functional.jacobian
    forward = jacobian(lambda x: skew(x).sum(0), x).movedim(0, 1)
    backward = jacobian(lambda y: skew.inv(y).sum(0), y).movedim(0, 1)
    assert torch.allclose(skew.log_abs_det_jacobian(x, y), forward.logdet())
    assert torch.allclose(skew.inv(y), x) and torch.allclose(backward, forward.inverse())
    assert torch.allclose(skew(centre), centre) and torch.allclose(y.mean(-1), x.mean(-1))
