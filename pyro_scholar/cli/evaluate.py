"""Measure a saved model on documents that it was not trained on.

Prints perplexity, coherence (NPMI), diversity and sparsity, and the measures of
each label whose column the file has. Documents that the model was trained on are
not predicted. If the file has no others, the model is fitted again without a fifth
of them, and measured on those.

  pyro-scholar evaluate results/model test.csv
"""

import json
import math
from argparse import ArgumentParser, Namespace

from pyro_scholar.cli import inputs, values


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model FILE [options]"
    add = parser.add_argument
    add(
        "--reference",
        metavar="FILE",
        type=values.path,
        help="other documents in which NPMI counts co-occurrence, read with the same flags",
    )
    add("--json", action="store_true", help="print JSON, with every digit")
    inputs.add_model_and_file(parser)


def run(args: Namespace) -> None:
    fit = inputs.load(args)
    reference = args.reference and inputs.read_for(fit, args.reference, args)
    measures = fit.evaluate(inputs.read_for(fit, args.file, args), reference)
    if args.json:  # which has no way to write NaN
        print(json.dumps({n: v if math.isfinite(v) else None for n, v in measures.items()}))
        return
    width = max(map(len, measures))
    for name, value in measures.items():
        print(f"{name:{width}}  {round(value, 4)}")
