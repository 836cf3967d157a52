"""Go on from a saved model with new documents, and without the earlier ones.

Topics keep their numbers, names and merges. Writes the same files as `fit`, of
which the tables and the report describe the new documents, and DIR/movement.csv.

  pyro-scholar update results/model wave2.csv --new-topics 1 -o results2
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

import pyro_scholar as ps
from pyro_scholar.cli import inputs, outputs, values
from pyro_scholar.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model FILE -o DIR [options]"
    outputs.add_output(parser, "DIR", "the folder for the results")
    meaning = "topics to add, for themes that only the new documents have (default: 0)"
    parser.add_argument("--new-topics", metavar="N", type=values.count, default=0, help=meaning)
    inputs.add_columns(parser)
    inputs.add_scale(parser)
    inputs.add_ranking(parser)
    inputs.add_model_and_file(parser)


def run(args: Namespace) -> int:
    if (args.output / "model").resolve() == args.folder.resolve():
        raise InputError("The result would replace the model that it updates. Choose another -o.")
    outputs.check_folder(args)
    outputs.check_files([args.output / "movement.csv"], args)
    earlier = inputs.load(args)
    corpus = inputs.read_silently(earlier, args.file, args)  # the update prints the account
    inputs.check_columns(corpus, *args.columns or ())
    outputs.prepare_to_train(earlier, args)
    fit = earlier.update(corpus, args.new_topics)
    outputs.save_model(fit, args)
    ps.to_csv(fit.movement_, args.output / "movement.csv")
    fit.state_ = replace(fit.state_, corpus=corpus)
    outputs.write_tables(fit, args)
    moved = fit.movement_.dropna().nlargest(1, "moved").iloc[0]
    print(f"Topic {moved['topic']} moved most, by {moved['moved']:.0%}. See movement.csv.")
    return outputs.write_report(fit, args, columns=args.columns or ())
