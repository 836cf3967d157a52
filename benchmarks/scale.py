"""Time and peak memory of `pyro-scholar fit`, outputs and report included, as the file grows.

    python benchmarks/scale.py DATA_FOLDER [--sizes 10000 100000 1000000] [--processes N]

The file is imdb.csv.gz repeated, and is written to a temporary folder: 1.3 GB for a million.
"""

import argparse
import csv
import gzip
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def write(source: Path, path: Path, size: int) -> None:
    def texts():
        while True:
            with gzip.open(source, "rt", encoding="utf-8", newline="") as file:
                yield from (row["text"] for row in csv.DictReader(file))

    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            itertools.chain([("id", "text")], zip(range(size), texts(), strict=False))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**4, 10**5, 10**6])
    parser.add_argument("--processes", type=int, default=1, help="more than 1 uses torchrun")
    args, more = parser.parse_known_args()
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={args.processes}"]
    print("Documents | Seconds | CPU seconds | Peak MiB | Seconds until the model is saved")
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as name:
            file, output = Path(name, "reviews.csv"), Path(name, "out")
            write(args.data / "imdb.csv.gz", file, size)
            command = ["-m", "pyro_scholar", "fit", file, "-k", "50", "-q", "-o", output, *more]
            began = time.time()
            job = subprocess.Popen(
                [sys.executable, *launcher * (args.processes > 1), *command],
                stdout=subprocess.DEVNULL,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
            )
            _, status, usage = os.wait4(job.pid, 0)
            if status or not (output / "report.html").exists():
                raise SystemExit("The fit failed.")
            saved = (output / "model/model.json").stat().st_mtime - began
            figures = (
                time.time() - began,
                usage.ru_utime + usage.ru_stime,
                usage.ru_maxrss / 1024,
                saved,
            )
            print(f"{size:,}", *(f"{figure:,.0f}" for figure in figures), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
