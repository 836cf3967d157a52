"""Make blind tasks that show whether people see these topics too.

Writes word intrusions, topic intrusions and a random sample of documents to
code. Send coders DIR/for_coders, which quotes documents, and keep DIR/key.json.
`pyro-scholar score` reads their answers.

  pyro-scholar tasks results/model speeches.csv --categories economy,war,other -o tasks
"""

from argparse import ArgumentParser, Namespace

from pyro_scholar.cli import inputs, outputs, values


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model [FILE] -o DIR [options]"
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", type=values.path, required=True, help="a new folder")
    add("-q", "--quiet", action="store_true", help="show only notes and errors")
    add(
        "--categories", metavar="LIST", help="'one,two', or a file (default: coders type their own)"
    )
    add("--n-documents", metavar="N", type=values.count, help="the sample to code (default: 200)")
    add("--per-topic", metavar="N", type=int, help="intrusions of each kind (default: 5)")
    add("--n-words", metavar="N", type=int, help="a topic's top words to draw on (default: 20)")
    add("--seed", dest="random_state", metavar="N", type=int, help="the random seed (default: 0)")
    inputs.add_ranking(parser)
    inputs.add_model_and_file(parser, optional=True)


def run(args: Namespace) -> None:
    fit = inputs.load(args)
    options = values.given(args, ["n_documents", "per_topic", "n_words", "ranking", "random_state"])
    corpus = inputs.read_for(fit, args.file, args) if args.file else None
    categories = values.words(args.categories) if args.categories else None
    fit.make_tasks(args.output, corpus, categories=categories, **options)
    outputs.announce(
        f"Send coders {args.output / 'for_coders'}, and keep {args.output / 'key.json'} from them.",
        args,
    )
