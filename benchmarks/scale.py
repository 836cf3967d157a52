"""Time and peak memory of `pyro-scholar fit`, outputs and report included, as the corpus grows.

    python benchmarks/scale.py DATA_FOLDER [--sizes 100000 1000000] [--processes 1 2] [--parquet]

The corpus is imdb.csv.gz repeated, as 20 shards in a temporary folder: 1.3 GB for a million.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

SHARDS = 20


def write(source: Path, folder: Path, size: int, as_parquet: bool) -> None:
    texts = pd.read_csv(source)["text"]
    folder.mkdir()
    for number, ids in enumerate(np.array_split(np.arange(size), SHARDS)):
        shard = pd.DataFrame({"id": ids, "text": texts.array[ids % len(texts)]})
        if as_parquet:
            shard.to_parquet(folder / f"part-{number}.parquet")
        else:
            shard.to_csv(folder / f"part-{number}.csv", index=False)


def run(command: list, processes: int) -> tuple[float, list[int]]:
    """Seconds, and a process's most memory in MiB: all of it, and without pages of mapped files.

    The system can take those pages back when it is short.
    """
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}"] * (processes > 1)
    began, peaks = time.time(), {"VmHWM:": 0, "RssAnon:": 0}
    job = psutil.Popen(
        [sys.executable, *launcher, "-m", "pyro_scholar", *command],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    while job.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for process in job.children() if launcher else [job]:
                status = Path(f"/proc/{process.pid}/status").read_text()
                for key, peak in peaks.items():
                    peaks[key] = max(peak, int(status.split(key)[1].split()[0]) // 1024)
        time.sleep(0.25)
    if job.returncode:
        raise SystemExit("The fit failed.")
    return time.time() - began, list(peaks.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**5, 10**6])
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--parquet", action="store_true")
    args, more = parser.parse_known_args()
    print(
        "Documents | Processes | Seconds | Until the model is saved | Peak MiB, and without files"
    )
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as name:
            write(args.data / "imdb.csv.gz", shards := Path(name, "shards"), size, args.parquet)
            for processes in args.processes:
                output, began = Path(name, f"out{processes}"), time.time()
                command = ["fit", shards, "-k", "50", "-q", "-o", output, *more]
                seconds, peaks = run(command, processes)
                saved = (output / "model/model.json").stat().st_mtime - began
                print(f"{size:,} | {processes} | {seconds:.0f} | {saved:.0f} | {peaks}", flush=True)


if __name__ == "__main__":
    main()
