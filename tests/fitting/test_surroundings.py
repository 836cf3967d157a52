"""A fit gives the same results whatever else the process has set, or is doing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from planted import plant, quick

import pyro_scholar as ps

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

CORPUS = plant(40).corpus(y=["no", "yes"] * 20, n=np.arange(40) ** 1.5, side=list("abcd") * 10)
SETTINGS = {"labels": ["y", "n"], "prevalence": "(1|side)", "content": "side", "background": False}
CALLS = [
    lambda fit: fit.documents(CORPUS),
    lambda fit: fit.evaluate(plant(40, seed=1).corpus().with_metadata(CORPUS.metadata)),
    lambda fit: fit.explain(CORPUS, "y"),
    lambda fit: fit.topics(by="frex"),
    lambda fit: fit.log_likelihood(CORPUS[:2], draws=2),
    lambda fit: fit.simulate(CORPUS).latents["theta"],
    lambda fit: fit.posterior_summary(sites="topics"),
]


@contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SURROUNDINGS = {
    "local parameters": partial(pyro.settings.context, module_local_params=True),
    "no gradients": torch.no_grad,
    "inference mode": torch.inference_mode,
    "autocast": partial(torch.autocast, "cpu"),
    "doubles": doubles,
}


@pytest.fixture(scope="module")
def fit():
    return quick(steps=3, refine_steps=1, **SETTINGS).fit(CORPUS)


@pytest.fixture(scope="module")
def expected(fit):
    return [call(fit) for call in CALLS]


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(
            *(pd.DataFrame([x] if isinstance(x, dict) else x) for x in (a, b))
        )


@pytest.mark.parametrize("name", SURROUNDINGS)
def test_global_settings_change_nothing(name, fit, expected, tmp_path):
    fit.save(tmp_path)
    with SURROUNDINGS[name]():
        assert_same([call(fit) for call in CALLS], expected)
        assert_same([CALLS[0](ps.load(tmp_path))], expected[:1])
        again = quick(steps=3, refine_steps=1, **SETTINGS).fit(CORPUS)
    if name == "doubles":  # a fit keeps the precision that it was made with
        again.save(tmp_path)
        assert ps.load(tmp_path).components_.dtype == np.float64
        assert ps.load(tmp_path).documents(CORPUS).equals(again.documents())
    else:
        assert_same([CALLS[0](again)], expected[:1])


def test_threads_get_the_results_of_one(fit, expected):
    calls = [*CALLS, lambda _: quick(steps=3, **SETTINGS).fit(CORPUS).components_]
    with ThreadPoolExecutor(4) as pool:
        assert_same(pool.map(lambda call: call(fit), calls * 2), [*expected, fit.components_] * 2)
        shares = list(pool.map(fit.transform, [CORPUS] * 20))
    assert_same(shares, [fit.transform()] * 20)
