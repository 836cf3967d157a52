"""One process of the jobs that test_parallel.py starts."""

import io
import json
import os
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import torch
from planted import plant, quick
from pyro.infer import Trace_ELBO

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.core.noise import fixed_draw
from pyro_scholar.distributed import building
from pyro_scholar.distributed.gradients import Exchange
from pyro_scholar.distributed.team import join_team
from pyro_scholar.inference.checkpoint import Checkpoint
from pyro_scholar.inference.pair import Pair, isolated

TRUTH = plant(401)
CORPUS = TRUTH.corpus(y=TRUTH.theta[:, 0] > 0.25, side=["a", "b", "c"] * 133 + ["a", "b"])
RECIPE = ps.Recipe(steps=80, batch_size=33, hidden_size=16, calibrate=False)  # shares of 17 and 16
FIT = ["-k", "4", "--steps", "40", "--prevalence", "side + age", "--label", "y", "--max-words"]
FIT += ["55", "--stem", "english", "--recipe-option", "calibrate=false"]
COMMANDS = {
    "resumed": ["fit", "shards", *FIT, "-o", "resumed", "--resume"],
    "unbroken": ["fit", "shards", *FIT, "-o", "unbroken"],
    "again": ["fit", "shards", *FIT, "-o", "unbroken", "--resume"],
    "apply": ["apply", "unbroken/model", "shards", "-o", "applied.csv"],
    "one file": ["fit", "whole.csv", "-k", "3", "--steps", "5", "-o", "whole"],
    "repeated id": ["fit", "repeated", "-o", "never"],
    "bad cell": ["apply", "unbroken/model", "spoilt", "-o", "never.csv"],
    "one shard": ["fit", "lone", "-o", "never"],
}


def run(command):
    with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        status = cli.main(command)
    return status, said.getvalue()


def gradient(pair, batch, weight=1):
    pair.modules.zero_grad()
    with isolated(), fixed_draw(0):
        Trace_ELBO().differentiable_loss(pair.model, pair.guide, batch).backward()
    weights = [w for w in pair.modules.parameters() if w.numel()]
    if weight < 1:
        Exchange(join_team(), pair.modules, weight)()
    return torch.cat([w.grad.flatten() for w in weights]).numpy()


def die(team):
    Checkpoint.is_due, rate_factor = True, ps.Recipe.rate_factor

    def dying(recipe, step, *lengths):
        if step == 9 and team.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return rate_factor(recipe, step, *lengths)

    ps.Recipe.rate_factor = dying
    sys.exit(cli.main(COMMANDS["resumed"][:-1]))


def work(team):
    fit = quick(labels="y", content="side", recipe=RECIPE).fit(CORPUS)
    pair, rows = Pair(fit.model_, fit.guide_), np.arange(33)
    data, own = fit.schema_.encode(CORPUS, CORPUS.counts, observe=True), rows[team.rank :: 2]
    np.savez(
        f"{team.rank}.npz",
        weights=torch.cat([t.flatten() for t in pair.modules.state_dict().values()]),
        theta=fit.transform().to_numpy()[:, TRUTH.order(fit)],
        alone=gradient(pair, data.batch(rows)),
        together=gradient(pair, data.batch(own), len(own) / len(rows)),
    )
    results = {}
    for name, command in COMMANDS.items():
        results[name] = run(command)
        team.gather(None)
    Path(f"{team.rank}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    building.SAMPLE = 150
    {"die": die, "work": work}[sys.argv[1]](join_team())
