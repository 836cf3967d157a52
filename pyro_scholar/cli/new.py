"""Copy a built-in model or guide, to edit as your own.

The copy runs as it is.

  pyro-scholar new my_model.py --from scholar
  pyro-scholar fit speeches.csv --model my_model.py -o results
"""

import re
import shlex
from argparse import ArgumentParser, Namespace
from importlib.resources import files
from importlib.util import resolve_name

from pyro_scholar.cli import values
from pyro_scholar.core.files import write_atomically
from pyro_scholar.errors import InputError, listing
from pyro_scholar.fitting.definitions import builtin_names

_RELATIVE_IMPORT = re.compile(r"^( *from )(\.[\w.]*)(?= import )", re.MULTILINE)


def configure(parser: ArgumentParser) -> None:
    models, guides = (", ".join(builtin_names(kind)) for kind in ("model", "guide"))
    parser.add_argument("copy", metavar="FILE.py", type=values.path, help="the file to write")
    parser.add_argument(
        "--from",
        dest="name",
        metavar="NAME",
        default="scholar",
        help=f"a model ({models}) or a guide ({guides}). The default is scholar",
    )


def run(args: Namespace) -> None:
    kinds = {name: kind for kind in ("guide", "model") for name in builtin_names(kind)}
    if args.name not in kinds:
        raise InputError(
            f"There is no model or guide {args.name!r}. Choose from {listing(kinds, len(kinds))}."
        )
    if args.copy.suffix != ".py":
        raise InputError(f"The file's name must end in .py, not {args.copy.name!r}.")
    if args.copy.exists():
        raise InputError(f"{str(args.copy)!r} is already there. Choose another name.")
    kind = kinds[args.name]
    package = f"pyro_scholar.{kind}s"
    source = (files(package) / f"{args.name}.py").read_text(encoding="utf-8")
    source = _RELATIVE_IMPORT.sub(lambda match: match[1] + resolve_name(match[2], package), source)
    write_atomically(args.copy, source.encode())
    print(f"Wrote {args.copy}. Edit it, and fit it with --{kind} {shlex.quote(str(args.copy))}")
