"""Find the words that two levels of a column use at different rates.

The estimate is the natural log of A's rate over B's, and p-values are adjusted
across all words.

  pyro-scholar wording results/model speeches.csv --contrast party R D --cluster speaker
  pyro-scholar wording results/model speeches.csv --contrast party R D --topic 3 -o words.docx
"""

from argparse import ArgumentParser, Namespace

from pyro_scholar.cli import inputs, outputs, values


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model FILE --contrast COL A B [options]"
    add = parser.add_argument
    add("--contrast", nargs=3, metavar=("COL", "A", "B"), required=True, help="two levels")
    add("--topic", metavar="K", help="compare only within this topic: a number or a name")
    add("--n-words", metavar="N", type=int, help="the words on each side (default: 15)")
    add("--level", metavar="P", type=float, help="the coverage of the intervals (default: 0.95)")
    inputs.add_cluster(parser)
    outputs.add_output(parser, "OUT", "a .csv, .tex or .docx file to write instead", optional=True)
    inputs.add_model_and_file(parser)


def run(args: Namespace) -> None:
    if args.output:
        outputs.check_file(args, *outputs.TABLE_FORMS)
    fit, (column, a, b) = inputs.load(args), args.contrast
    options = values.given(args, ["topic", "cluster", "n_words", "level"])
    if args.topic and args.topic.isdecimal():
        options["topic"] = int(args.topic)
    corpus = inputs.read_for(fit, args.file, args)
    outputs.give_table(fit.wording(column, a, b, corpus, **options), args)
