"""The scripts' flags. As with their optparse, any unambiguous prefix of a flag works."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="pyro-scholar legacy",
        description="The SCHOLAR authors' scripts, with the same flags and files.",
    )
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary, configure in (
        ("preprocess", "Count the words of JSON Lines files, as preprocess_data.py.", _preprocess),
        ("run", "Fit a processed folder, as run_scholar.py, and save the model too.", _run),
        ("npmi", "Score the coherence of topics, as compute_npmi.py.", _npmi),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(command=name)
        configure(command)
    return top


def _preprocess(command: ArgumentParser) -> None:
    command.usage = "%(prog)s TRAIN.jsonlist OUTPUT_DIR [options]"
    command.epilog = "The files for MALLET, LDA-C and SAGE are not written."
    add = command.add_argument
    add("train", metavar="TRAIN.jsonlist", type=_path, help='a JSON object with "text" a line')
    add("output", metavar="OUTPUT_DIR", type=_path, help="the folder to write")
    add("--label", metavar="A,B", type=_names, default=[], help="fields to one-hot encode")
    add("--test", metavar="FILE", type=_path, help="a second file, with the same vocabulary")
    _add_train_prefix(command)
    add(
        "--test-prefix",
        metavar="PFX",
        type=_name,
        default="test",
        help=f"of the test files {_DEFAULT}",
    )
    add(
        "--stopwords",
        metavar="NAME",
        default="snowball",
        help="snowball (the default), mallet, None, or NAME for ./stopwords/NAME_stopwords.txt",
    )
    add(
        "--min-doc-count",
        metavar="N",
        type=_whole(0),
        default=0,
        help="the fewest documents that a word must be in",
    )
    add(
        "--max-doc-freq",
        metavar="P",
        type=_number(),
        default=1.0,
        help="the largest share of documents that it may be in",
    )
    add("--vocab-size", metavar="N", type=_whole(1), help="keep the N words in most documents")
    add("--min-length", metavar="N", type=_whole(0), default=3, help=f"of a token {_DEFAULT}")
    add("--keep-num", action="store_true", help="keep numbers, and tokens that begin with a-z")
    add("--keep-alphanum", action="store_true", help="keep tokens of any characters")
    add("--strip-html", action="store_true", help="delete tags")
    add("--no-lower", action="store_true", help="keep letter case")
    add("--seed", metavar="N", type=int, help="has no effect")


def _run(command: ArgumentParser) -> None:
    command.usage = "%(prog)s INPUT_DIR [options]"
    add, positive = command.add_argument, _number(above_zero=True)
    add("input", metavar="INPUT_DIR", type=_path, help="a folder that preprocess wrote")
    add(
        "-o",
        dest="output",
        metavar="DIR",
        type=_path,
        default="output",
        help=f"the folder to write {_DEFAULT}",
    )
    add("-k", dest="n_topics", metavar="K", type=_whole(2), default=20, help=f"topics {_DEFAULT}")
    add("-l", dest="rate", type=positive, default=0.002, help=f"Adam's learning rate {_DEFAULT}")
    add("-m", dest="beta1", type=_number(below=1), default=0.99, help=f"Adam's beta1 {_DEFAULT}")
    add(
        "--batch-size",
        metavar="N",
        type=_whole(2),
        default=200,
        help=f"documents in a step {_DEFAULT}",
    )
    add(
        "--epochs",
        metavar="N",
        type=_whole(1),
        default=200,
        help=f"passes over the corpus {_DEFAULT}",
    )
    _add_train_prefix(command)
    add("--test-prefix", metavar="PFX", type=_name, help="also score this split")
    add("--labels", metavar="NAME", type=_name, help="predict the levels of PFX.NAME.csv")
    add("--prior-covars", metavar="A,B", type=_names, default=[], help="these shift topic shares")
    add("--topic-covars", metavar="A,B", type=_names, default=[], help="these shift words")
    add("--interactions", action="store_true", help="cross topics with the topic covariates")
    add("--covars-predict", action="store_true", help="give the classifier the covariates too")
    for role in ("prior", "topic"):
        meaning = "keep the columns whose sum is greater than N"
        add(f"--min-{role}-covar-count", metavar="N", type=int, help=meaning)
    add("-r", dest="regularize", action="store_true", help="set the three --l1 strengths to 1")
    for flag, meaning in (
        ("--l1-topics", "the strength of a sparse prior on topics"),
        ("--l1-topic-covars", "the same, on the topic covariates' words"),
        ("--l1-interactions", "the same, on interactions"),
        ("--l2-prior-covars", "the strength of a penalty on squared prior weights"),
    ):
        add(flag, metavar="S", type=_number(), default=0.0, help=meaning)
    add("--emb-dim", metavar="N", type=_whole(2), help="the encoder's width (default: 300)")
    add("--w2v", metavar="FILE", type=_path, help="fixed word vectors for the encoder")
    add("--alpha", type=positive, default=1.0, help=f"the Dirichlet concentration {_DEFAULT}")
    add("--no-bg", action="store_true", help="fix the background at zero")
    add("--dev-folds", metavar="N", type=_whole(0), default=0, help="hold out one of N folds")
    add("--dev-fold", metavar="I", type=_whole(0), default=0, help="which one, from 0")
    add("--device", metavar="I", type=_whole(0), help="the GPU to train on (default: the CPU)")
    add(
        "--seed",
        metavar="N",
        type=_whole(0, 2**32),
        help="the seed (default: random, but for the folds)",
    )


def _npmi(command: ArgumentParser) -> None:
    add = command.add_argument
    add("topics", metavar="TOPICS.txt", type=_path, help="a topic a line, top words first")
    add("counts", metavar="REF.npz", type=_path, help="the reference corpus's counts")
    add("vocabulary", metavar="REF.vocab.json", type=_path, help="its vocabulary")
    add("-n", dest="sizes", metavar="N,N", type=_sizes, default="10", help=f"top words {_DEFAULT}")
    add("-c", dest="skip", metavar="N", type=_whole(0), default=0, help="leading columns to skip")
    add("-o", dest="output", metavar="FILE", type=_path, help="write a line `N MEAN` for each N")


_DEFAULT = "(default: %(default)s)"


def _add_train_prefix(command: ArgumentParser) -> None:
    meaning = f"of the training files {_DEFAULT}"
    command.add_argument("--train-prefix", metavar="PFX", type=_name, default="train", help=meaning)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _name(text: str) -> str:
    if not text or Path(text).name != text:
        raise ArgumentTypeError(f"{text!r} cannot be part of a file's name")
    return text


def _names(text: str) -> list[str]:
    names = [_name(name) for name in text.split(",")]
    if len(set(names)) < len(names):
        raise ArgumentTypeError(f"{text!r} has a name twice")
    return names


def _sizes(text: str) -> list[int]:
    return [_whole(2)(size.strip()) for size in text.split(",")]


def _whole(least: int, below: float = math.inf) -> Callable[[str], int]:
    def whole(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < below:
            expected = f"a whole number, {least} or more{_and_below(below)}"
            raise ArgumentTypeError(f"expected {expected}, not {text!r}")
        return int(text)

    return whole


def _number(below: float = math.inf, above_zero: bool = False) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 <= float(text) < below or (above_zero and not float(text)):
            least = " above 0" if above_zero else ", 0 or more"
            raise ArgumentTypeError(f"expected a number{least}{_and_below(below)}, not {text!r}")
        return float(text)

    return number


def _and_below(limit: float) -> str:
    return f" and below {limit}" if limit < math.inf else ""
