"""Score coders' answers to the tasks that `tasks` made.

Prints each topic's share of intruders found, with an interval, and the agreement
between coders. With -o it also writes scores.csv, overall.csv, agreement.csv and
coded.csv, which `effects --coded` reads.

  pyro-scholar score tasks answers-ana.csv answers-ben.csv -o scores
"""

from argparse import ArgumentParser, Namespace

import pyro_scholar as ps
from pyro_scholar.cli import outputs, values
from pyro_scholar.errors import InputError

TABLES = {"scores": "table", "overall": "overall", "agreement": "agreement", "coded": "coded"}


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s TASKS ANSWERS ... [-o DIR] [options]"
    add = parser.add_argument
    add("tasks", metavar="TASKS", type=values.path, help="the folder that holds key.json")
    add("answers", metavar="ANSWERS", type=values.path, nargs="+", help="files, or folders of them")
    add("--level", metavar="P", type=float, help="the coverage of the intervals (default: 0.95)")
    meaning = "topics' names: the report's file, or one with the columns topic and name"
    add("--names", metavar="FILE", type=values.path, help=meaning)
    outputs.add_output(parser, "DIR", "the folder for the tables", optional=True)


def run(args: Namespace) -> None:
    paths = (
        {args.output / f"{name}.csv": part for name, part in TABLES.items()} if args.output else {}
    )
    for folder in args.answers if args.output else ():
        if args.output.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"Every table in {str(folder)!r} is read as answers, so a result there would "
                "replace or join them. Choose an -o outside it."
            )
    outputs.check_files(paths, args)
    scores = ps.score_tasks(args.tasks, args.answers, **values.given(args, ["level", "names"]))
    print(scores)
    for path, part in paths.items():
        ps.to_csv(getattr(scores, part), path)
