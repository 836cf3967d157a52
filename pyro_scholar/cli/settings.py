"""The flags that describe a fit, and the estimator that they make."""

from __future__ import annotations

import dataclasses
from argparse import ArgumentParser, Namespace
from typing import Any

import pyro_scholar as ps
from pyro_scholar.cli import inputs, values
from pyro_scholar.errors import InputError, listing
from pyro_scholar.fitting import definitions

_AS_TYPED = (
    *("label_covariates", "label_weight", "prevalence", "content", "interactions", "background"),
    *("word_vectors", "tune_word_vectors", "embeddings", "model", "guide"),
    *("missing_covariates", "unseen_levels", "refine_steps", "device"),
)


def add_settings(parser: ArgumentParser) -> None:
    """All but the number of topics and the seed, of which a command may take one or several."""
    _add_story(parser)
    _add_definitions(parser)
    _add_preprocessing(parser)
    _add_training(parser)
    inputs.add_scoring(parser)


def estimator(args: Namespace, corpus: ps.Corpus) -> ps.Scholar:
    return ps.Scholar(
        labels=_labels(args.labels, corpus) or None,
        sparsity=_sparsity(args.sparsity),
        model_options=dict(args.model_options) or None,
        guide_options=dict(args.guide_options) or None,
        recipe=_recipe(args),
        preprocessing=_preprocessing(args),
        **values.given(args, _AS_TYPED),
    )


def _add_story(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "labels and covariates",
        "A formula F is such as 'party + s(year) + (1|speaker)'. Put it in single quotes.",
    ).add_argument
    add(
        "--label",
        dest="labels",
        metavar="COL[:FAMILY]",
        action="append",
        default=[],
        help="a column to predict (repeatable). FAMILY is inferred, or is categorical, binary, "
        "multilabel, ordinal, normal, student_t, poisson, negative_binomial, beta, binomial, "
        "log_normal, weibull or FILE.py:CLASS. Some take a value: COL:ordinal=low,mid,high, "
        "'COL:multilabel=;', COL:binomial=TRIALS and COL:weibull=CENSORED",
    )
    add("--prevalence", metavar="F", help="who talks about what")
    add("--content", metavar="F", help="which words they use")
    add("--interactions", metavar="F", help="which words they use within each topic")
    add("--label-covariates", metavar="F", help="what labels depend on, beside the topics")
    add("--label-weight", metavar="W", type=float, help="the weight of a label's likelihood")


def _add_definitions(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the model and the guide").add_argument
    add(
        "--sparsity",
        metavar="[ROLE=]S",
        action="append",
        default=[],
        help="laplace or horseshoe: for all weights, or for the ROLE topics, content or "
        "interactions (repeatable)",
    )
    add(
        "--no-background",
        dest="background",
        action="store_false",
        help="do not fit topics as deviations from the corpus's word frequencies",
    )
    add(
        "--embeddings",
        metavar="SOURCE",
        help="a sentence-transformers model, or a column of vectors",
    )
    add("--word-vectors", metavar="SOURCE", help="a vector file, or a sentence-transformers model")
    add("--tune-word-vectors", action="store_true", help="let training change those vectors")
    for kind, default in (("model", "scholar"), ("guide", "amortized")):
        names = ", ".join(definitions.builtin_names(kind))
        add(f"--{kind}", metavar="NAME", help=f"FILE.py, or one of: {names} (default: {default})")
        _add_option(add, kind, f"an argument of that {kind}, as JSON or plain text")


def _add_preprocessing(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "from texts to words", "A LIST is 'one,two,three', or a file with one entry on a line."
    ).add_argument
    add("--stop-words", metavar="LIST", help="a list, a language, or none (default: auto)")
    add("--extra-stop-words", metavar="LIST", help="words to drop as well")
    add("--min-length", metavar="N", type=int, help="the fewest characters in a word")
    add("--min-df", metavar="N", type=values.number, help="keep words in at least N documents")
    add(
        "--max-df",
        metavar="N",
        type=values.number,
        help="keep words in at most N documents; 0.5 is a share of them",
    )
    add("--max-words", metavar="N", type=values.count, help="the vocabulary's size; 0 for no limit")
    add(
        "--phrases",
        metavar="LIST",
        nargs="?",
        const=True,
        help="phrases to count as one word; with no LIST, learn two-word phrases",
    )
    add("--stem", metavar="LANGUAGE", help="count words with one stem as the commonest of them")
    add("--keep", metavar="LIST", help="any of hashtags, handles and emoji, to keep as tokens")
    add("--segmenter", metavar="NAME", help="for scripts with no spaces: icu, chinese or spaces")
    add("--tokenizer", metavar="FILE.py:FUNCTION", help="your own function from a text to words")


def _add_training(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("training")
    add, length = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add(
        "--recipe",
        choices=["auto", "fast", "exact", "paper"],
        default="auto",
        help="auto, the default, is exact for a model that pools or adds latents, or else fast",
    )
    length("--steps", metavar="N", type=int, help="how long to train (default: by corpus size)")
    length("--epochs", metavar="N", type=int, help="the same, in passes over the corpus")
    _add_option(add, "recipe", "a setting of the recipe, such as learning_rate=0.01")


def _add_option(add: Any, kind: str, meaning: str) -> None:
    add(
        f"--{kind}-option",
        dest=f"{kind}_options",
        metavar="KEY=VALUE",
        type=values.option,
        action="append",
        default=[],
        help=f"{meaning} (repeatable)",
    )


def _labels(flags: list[str], corpus: ps.Corpus) -> dict[str, Any]:
    from pyro_scholar.data.metadata.columns import has_column

    labels = {}
    for flag in flags:
        # A column's own name may hold colons, so the longest that is a column is the one meant.
        ends = [end for end, sign in enumerate(flag + ":") if sign == ":"]
        end = max((end for end in ends if has_column(corpus.metadata, flag[:end])), default=ends[0])
        if flag[:end] in labels:
            raise InputError(f"--label names {flag[:end]!r} twice.")
        labels[flag[:end]] = _family(flag[end + 1 :])
    return labels


def _family(text: str) -> Any:
    name, _, value = text.partition("=")
    if value and name.lower() == "ordinal":
        return ps.families.Ordinal([level.strip() for level in value.split(",")])
    if value and name.lower() == "multilabel":
        return ps.families.Multilabel(value)
    if value and (plain := name.lower().replace("-", "_")) in ("binomial", "log_normal", "weibull"):
        builtin: Any = ps.families.BY_NAME[plain]
        return builtin(value)
    return values.code(text) if ".py" in text else text or None


def _sparsity(flags: list[str]) -> dict[str, str] | str | None:
    chosen = {role: prior for role, _, prior in (flag.rpartition("=") for flag in flags)}
    everywhere = chosen.pop("", None)
    if everywhere and chosen:
        return dict.fromkeys(["topics", "content", "interactions"], everywhere) | chosen
    return chosen or everywhere


def _recipe(args: Namespace) -> Any:
    changes = dict(args.recipe_options) | values.given(args, ["steps", "epochs"])
    known = [field.name for field in dataclasses.fields(ps.Recipe)]
    if unknown := [name for name in changes if name not in known]:
        raise InputError(f"The recipe has no {listing(unknown)}. It has {listing(known, 50)}.")
    if not changes:
        return args.recipe
    makers: dict[str, Any] = {"auto": dict, "exact": ps.Recipe.exact, "paper": ps.Recipe.paper}
    return makers.get(args.recipe, ps.Recipe)(**changes)


def _preprocessing(args: Namespace) -> ps.Preprocessing:
    readers: dict[str, Any] = {
        "stop_words": _stop_words,
        "extra_stop_words": values.words,
        "keep": values.words,
        "max_words": lambda size: size or None,
        "phrases": lambda phrases: phrases is True or values.words(phrases),
        "tokenizer": values.code,
    }
    return ps.Preprocessing(
        **values.given(args, ["min_length", "min_df", "max_df", "segmenter", "stem"]),
        **{name: readers[name](value) for name, value in values.given(args, readers).items()},
    )


def _stop_words(text: str) -> str | list[str] | None:
    if text.lower() == "none":
        return None
    return (
        text
        if text.replace("+", "").isalpha() and not values.path(text).is_file()
        else values.words(text)
    )
