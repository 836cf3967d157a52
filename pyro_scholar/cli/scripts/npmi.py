"""compute_npmi.py: the coherence of listed topics in a reference corpus."""

import sys
from argparse import Namespace

import numpy as np

from pyro_scholar.analysis.metrics import npmi
from pyro_scholar.cli.scripts.writing import write_lines
from pyro_scholar.core.files import check_writable
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.files.processed import read_counts, read_text, read_vocabulary
from pyro_scholar.errors import InputError, counted, listing, warn


def main(args: Namespace) -> None:
    if args.output:
        check_writable(args.output.parent)
        if args.output.resolve() in (
            p.resolve() for p in (args.topics, args.counts, args.vocabulary)
        ):
            raise InputError(f"-o would replace the input {str(args.output)!r}. Choose another.")
    topics = _read_topics(args)
    print("Loading reference counts")
    matrix = read_counts(args.counts)
    print("Loading reference vocabulary")
    vocabulary = read_vocabulary(args.vocabulary, matrix.shape[1], args.counts)
    counts = Corpus.from_counts(matrix, vocabulary).counts.tocsc()
    place, unknown = {word: column for column, word in enumerate(vocabulary)}, len(vocabulary)
    counts.resize(counts.shape[0], unknown + 1)  # an empty column stands for any other word

    top = dict.fromkeys(word for words in topics for word in words[: max(args.sizes)])
    frequencies = counts.getnnz(axis=0)
    if absent := [word for word in top if not frequencies[place.get(word, unknown)]]:
        warn(
            f"{len(absent):,} of {len(top):,} top words are not in the reference corpus, so their "
            f"pairs score 0: {listing(absent, 5)}."
        )
    lines = []
    for size in args.sizes:
        scores = []
        for words in topics:
            columns = np.array([[place.get(word, unknown) for word in words[:size]]])
            scores.append(float(npmi(columns, counts)[0]))
            print(f"{scores[-1]}: {' '.join(words[:size])}")
        print(mean := float(np.mean(scores)))
        lines.append(f"{size} {mean}")
    if args.output:
        write_lines(args.output, lines)


def _read_topics(args: Namespace) -> list[list[str]]:
    where = repr(str(args.topics))
    lines = [line.split()[args.skip :] for line in read_text(args.topics).rstrip().split("\n")]
    topics = [words for words in lines if len(words) > 1]
    if not topics:
        raise InputError(
            f"{where} needs a line of two words or more, after the -c that are skipped."
        )
    if len(topics) < len(lines):
        lacking = counted(len(lines) - len(topics), "line")
        print(f"Left out {lacking} of {where} with no pair of words.", file=sys.stderr)
    if short := sum(len(words) < max(args.sizes) for words in topics):
        note = f"{short:,} topics have fewer than {max(args.sizes)} words, and are scored on those."
        print(note, file=sys.stderr)
    return topics
