"""The command line as `python -m pyro_scholar`, which is also how `torchrun -m` starts it."""

from pyro_scholar.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
