"""Give the topics and predictions of new documents.

Writes one row for each input row, in order: id, status, each topic's share, and
then any predictions. To predict, the file needs the model's covariates.

The file is read as the training file was, unless a flag says otherwise. A file
without the model's id column gets a note, and the ids of its column `id` or its row
numbers.

  pyro-scholar apply results/model new.csv -o scores.csv
"""

from argparse import ArgumentParser, Namespace

from pyro_scholar.cli import inputs, outputs


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model FILE -o OUT.csv [options]"
    outputs.add_output(parser, "OUT.csv", "the table to write")
    inputs.add_scale(parser)
    inputs.add_model_and_file(parser)


def run(args: Namespace) -> None:
    from pyro_scholar.distributed.writing import count_rows, write_documents

    outputs.check_file(args, ".csv")
    fit = inputs.load(args)
    corpus = inputs.read_for(fit, args.file, args, in_parts=True)
    notes = write_documents(lambda: fit.documents(corpus, args.scale), corpus, args.output)
    outputs.tell(notes, args)
    outputs.announce(f"Wrote {count_rows(corpus):,} rows to {args.output}.", args)
