"""Fit many models, to see which topics and effects hold up.

Each number of topics is fitted with several seeds, each on its own random half
of the training documents. Writes DIR/runs.csv, DIR/found.csv, DIR/search.png
and, with --formula, DIR/run_effects.csv. With several values of K, it also says
which `fit -k auto` would choose. Run it again to go on, or to add a K or seeds.

  pyro-scholar search speeches.csv -k 10 20 30 --n-jobs 4 -o search
"""

import io
from argparse import ArgumentParser, Namespace

import pyro_scholar as ps
from pyro_scholar.cli import inputs, outputs, settings, values
from pyro_scholar.errors import InputError

_RESULTS = ("runs.csv", "found.csv", "search.png", "run_effects.csv")


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE -k K [K ...] -o DIR [options]"
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", type=values.path, required=True, help="the runs' folder")
    add("-q", "--quiet", action="store_true", help="show only results, notes and errors")
    sizes = "one number or several, or auto"
    add("-k", "--n-topics", metavar="K", type=values.n_topics, nargs="+", required=True, help=sizes)
    add("--seeds", metavar="N", type=int, help="runs for each K (default: 5)")
    add("--resample", metavar="SHARE", type=float, help="what each run draws (default: 0.5)")
    add("--test-size", metavar="SHARE", type=values.number, help="what is held out (default: 0.2)")
    add("--n-jobs", metavar="N", type=int, help="processes, or -1 for all cores (default: 1)")
    inputs.add_cluster(parser, "which are held out and drawn whole")
    add(
        "--reference",
        metavar="DIR/model",
        type=values.path,
        help="the fit whose topics are looked for (default: the first run)",
    )
    add("--formula", metavar="F", help="effects to estimate in every run")
    add("--contrast", nargs=3, metavar=("COL", "A", "B"), help="the share at A minus that at B")
    inputs.add_weights(parser)
    inputs.add_scale(parser)
    inputs.add_file(parser)
    settings.add_settings(parser)


def run(args: Namespace) -> None:
    if (args.contrast or args.weights) and not args.formula:
        raise InputError("--contrast and --weights need --formula.")
    runs, found, picture, effects = paths = [args.output / name for name in _RESULTS]
    # The tables are made anew from the runs, and runs of another search are refused.
    args.overwrite = any(args.output.glob("k*-seed*/model.json"))
    if taken := [path for path in paths if path.exists() and not args.overwrite]:
        raise InputError(f"{str(taken[0])!r} is in the way, and is no search's. Choose another -o.")
    outputs.check_files(paths, args)
    from pyro_scholar.core.files import superseding, write_atomically
    from pyro_scholar.estimator import as_estimator
    from pyro_scholar.fitting.storage import restore_like

    corpus = inputs.read(args)
    inputs.check_columns(corpus, args.weights, args.contrast and args.contrast[0])
    estimator = settings.estimator(args, corpus).set_params(verbose=not args.quiet)
    reference = as_estimator(restore_like(estimator, args.reference)) if args.reference else 0
    options = values.given(args, ["seeds", "resample", "cluster", "test_size", "n_jobs"])
    n_topics = "auto" if args.n_topics == ["auto"] else args.n_topics
    try:
        result = ps.search(estimator, corpus, n_topics, folder=args.output, **options)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("To go on, run the same command.") from None
    if args.quiet:
        outputs.tell_account(result.held_out.account, args)
    # All is made before an earlier file is touched, so that a mistyped flag costs none of them.
    topics = result.topics(reference)
    tables = {runs: result.table, found: topics}
    if args.formula:
        asked = values.given(args, ["contrast", "weights", "scale"])
        tables[effects] = result.effects(args.formula, reference, **asked)
    image = io.BytesIO()
    ps.plots.search(result).savefig(image, format="png", dpi=150)
    with superseding(paths):  # so that none is left that describes fewer runs
        for path, table in tables.items():
            ps.to_csv(table, path)
        write_atomically(picture, image.getvalue())
    outputs.show(result.table)
    if result.topic_count:
        print(f"\n{result.topic_count.advice}")
    print(f"\nThe topics of {args.reference or 'run 0'}, and the other runs that have them:")
    for topic, rows in topics.groupby("topic"):
        counts = ", ".join(f"{r.found} of {r.of} at K={r.n_topics}" for r in rows.itertuples())
        print(f"{topic:5}  found in {counts}  {rows['words'].iloc[0]}")
    written = ", ".join(path.name for path in paths if path.exists())
    outputs.announce(f"\nWrote {written} in {args.output}.", args)
