"""A fit that is stopped and resumed ends as one that never stopped."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar.inference import loop

RECIPES = {
    "fast": ps.Recipe(steps=16, batch_size=32),
    "paper": ps.Recipe.paper(steps=16, batch_size=32, hidden_size=16),
    "exact": ps.Recipe.exact(steps=16, batch_size=32, hidden_size=16),
}


def corpus():
    return plant(100).corpus(side=["left", "right"] * 50, team=list("abcde") * 20)


def estimator(recipe="fast", **settings):
    return quick(labels="side", prevalence="(1|team)", recipe=RECIPES[recipe], **settings)


def signal_at(step, number, patch):
    original = ps.Recipe.rate_factor

    def rate_factor(self, now, *lengths):
        if now == step:
            os.kill(os.getpid(), number)
        return original(self, now, *lengths)

    patch(ps.Recipe, "rate_factor", rate_factor)


def assert_same(first, second):
    np.testing.assert_array_equal(first.components_, second.components_)
    assert first.documents().equals(second.documents())
    assert first.history_.equals(second.history_)


@pytest.fixture
def interrupted(tmp_path):
    def run(recipe="fast"):
        path = tmp_path / "checkpoint.safetensors"
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            signal_at(11, signal.SIGINT, patch.setattr)
            estimator(recipe).fit(corpus(), checkpoint=path)
        return path

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield run
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize("recipe", RECIPES)
def test_resuming_after_ctrl_c(interrupted, recipe, monkeypatch):
    path, unbroken = interrupted(recipe), estimator(recipe).fit(corpus())
    steps, step = [], loop.SVI.step
    monkeypatch.setattr(loop.SVI, "step", lambda s, batch: steps.append(1) or step(s, batch))
    assert_same(estimator(recipe).fit(corpus(), checkpoint=path), unbroken)
    assert len(steps) == 16 - 12 + 16 * (recipe == "exact")  # which ends by hiding labels


def test_resuming_after_a_kill(tmp_path):
    path = tmp_path / "checkpoint.safetensors"
    script = (
        "import signal, sys, conftest, inference.test_checkpoint as t\n"
        "from pyro_scholar.inference.checkpoint import Checkpoint\n"
        "Checkpoint.is_due = True\n"
        "t.signal_at(7, signal.SIGKILL, setattr)\n"
        "t.estimator().fit(t.corpus(), checkpoint=sys.argv[1])"
    )
    killed = subprocess.run([sys.executable, "-c", script, path], cwd=Path(__file__).parents[1])
    assert killed.returncode == -signal.SIGKILL and path.exists()
    assert_same(estimator().fit(corpus(), checkpoint=path), estimator().fit(corpus()))


def test_a_checkpoint_serves_only_its_own_fit(interrupted):
    path = interrupted()
    relabelled = corpus().with_metadata(corpus().metadata.assign(side=["right", "left"] * 50))
    others = [
        (estimator(random_state=1), corpus()),
        (estimator(sparsity="laplace"), corpus()),
        (estimator(), corpus()[:90]),
        (estimator(), relabelled),
    ]
    for other, data in others:
        with pytest.raises(ps.InputError, match="other data, settings"):
            other.fit(data, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ps.InputError, match="damaged"):
        estimator().fit(corpus(), checkpoint=path)
