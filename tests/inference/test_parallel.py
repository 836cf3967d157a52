"""Two gloo processes on loopback, started by torchrun."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from parallel_worker import TRUTH

import pyro_scholar as ps
from pyro_scholar.inference.parallel import Team

WORKER = Path(__file__).with_name("parallel_worker.py")


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *options, *arguments],
        env=os.environ
        | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
        | {"PYTHONPATH": str(WORKER.parents[1])},
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    assert torchrun(WORKER, folder, "die").returncode != 0
    assert [path.name for path in folder.iterdir() if path.suffix != ".partial"] == ["checkpoint"]
    job = torchrun(WORKER, folder, "resume")
    assert job.returncode == 0, job.stderr
    return [dict(np.load(folder / f"{rank}.npz")) for rank in (0, 1)]


def test_gradients_of_uneven_shares_match_one_process(ranks):
    for rank in ranks:
        assert np.abs(rank["alone"]).max() > 10
        np.testing.assert_allclose(rank["together"], rank["alone"], rtol=1e-3, atol=0.02)


def test_replicas_stay_equal_and_learn(ranks):
    np.testing.assert_array_equal(ranks[0]["unbroken"], ranks[1]["unbroken"])
    assert np.corrcoef(ranks[0]["theta"].ravel(), TRUTH.theta.ravel())[0, 1] > 0.75


def test_a_killed_job_resumes_to_the_same_model(ranks):
    np.testing.assert_array_equal(ranks[0]["resumed"], ranks[0]["unbroken"])


def test_one_rank_writes(tmp_path):
    words = np.array([f"word{a}{b}" for a in "abcdef" for b in "abcdefghij"])
    pd.DataFrame({"text": [" ".join(words.repeat(row)) for row in TRUTH.counts]}).to_csv(
        tmp_path / "in.csv"
    )
    job = torchrun(
        "-m",
        "pyro_scholar",
        "fit",
        tmp_path / "in.csv",
        "-k",
        "3",
        "--steps",
        "5",
        "-o",
        tmp_path / "out",
    )
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("Topic  Share") == job.stderr.count("Saved the model") == 1
    assert len(ps.load(tmp_path / "out/model").components_) == 3


def test_too_many_processes_for_a_batch():
    with pytest.raises(ps.InputError, match="too small for 4 processes"):
        Team(0, 4).share(np.arange(7))
