"""One process of the jobs that test_parallel.py starts with torchrun."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch
from planted import plant, quick
from pyro.infer import Trace_ELBO

import pyro_scholar as ps
from pyro_scholar.core.noise import FixedNoise
from pyro_scholar.inference.checkpoint import Checkpoint
from pyro_scholar.inference.pair import CPU, Pair, isolated
from pyro_scholar.inference.parallel import join_team

TRUTH = plant(201)
CORPUS = TRUTH.corpus(y=TRUTH.theta[:, 0] > 0.25, side=["a", "b", "c"] * 67)
RECIPE = ps.Recipe(steps=120, batch_size=33, hidden_size=16)  # shares of 17 and 16


def fit(**options):
    return quick(labels="y", content="side", recipe=RECIPE).fit(CORPUS, **options)


def gradient(pair, loss):
    pair.modules.zero_grad()
    with isolated(), FixedNoise(0):
        loss().backward()
    return torch.cat([w.grad.flatten() for w in pair.modules.parameters() if w.numel()]).numpy()


def main(folder, task):
    team = join_team(CPU)
    if task == "die":
        Checkpoint.is_due, rate_factor = True, ps.Recipe.rate_factor

        def die(recipe, step, *lengths):
            if step == 9 and team.rank == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            return rate_factor(recipe, step, *lengths)

        ps.Recipe.rate_factor = die
    resumed, unbroken = fit(checkpoint=folder / "checkpoint"), fit()
    pair, rows = Pair(unbroken.model_, unbroken.guide_), np.arange(33)
    data = unbroken.schema_.encode(CORPUS, CORPUS.counts, observe=True)
    theta = unbroken.transform().to_numpy()[:, TRUTH.order(unbroken)]
    alone = gradient(
        pair, lambda: Trace_ELBO().differentiable_loss(pair.model, pair.guide, data.batch(rows))
    )
    shared = team.loss(pair, Trace_ELBO(), len(rows))
    together = gradient(pair, lambda: shared(pair.model, pair.guide, data.batch(team.share(rows))))
    states = {
        name: torch.cat(
            [t.flatten() for t in Pair(f.model_, f.guide_).modules.state_dict().values()]
        )
        for name, f in (("resumed", resumed), ("unbroken", unbroken))
    }
    np.savez(folder / f"{team.rank}.npz", alone=alone, together=together, theta=theta, **states)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
