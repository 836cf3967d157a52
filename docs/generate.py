"""Write the pages in docs/reference from the docstrings and the command's parser.

`make docs` runs this, and a test fails if the pages are out of date.
"""

import argparse
import inspect
import re
import textwrap
from dataclasses import fields
from pathlib import Path

import pyro_scholar as ps
from pyro_scholar import cli, parts, variational
from pyro_scholar.analysis.checking.draws import Draws
from pyro_scholar.analysis.checking.recovery import Recovery
from pyro_scholar.analysis.checking.simulation import Simulation
from pyro_scholar.analysis.effects.result import Effects
from pyro_scholar.analysis.effects.robustness import Search
from pyro_scholar.analysis.topics.topic_count import TopicCount
from pyro_scholar.analysis.verdict import Verdict
from pyro_scholar.cli import scripts
from pyro_scholar.fitting import scikit
from pyro_scholar.fitting.run import Run
from pyro_scholar.validation.scores import Scores

FOLDER = Path(__file__).with_name("reference")
NOTICE = "<!-- Written by `make docs`. To change it, edit {}. -->"
# Users are handed these, and never build one.
RESULTS = (Effects, Search, TopicCount, Scores, Recovery, Simulation, Draws, Verdict, Run)
# Methods that have no underscore because the library's own layers call them.
INTERNAL = {
    ps.InputError: ["without_advice"],
    ps.Recipe: ["count_steps", "idle_settings", "rate_factor"],
    parts.Batch: ["take", "to"],
    parts.Content: ["start_of"],
    parts.Meaning: ["standardise", "restore"],
    parts.Schema: [
        *("blank", "blank_batch", "encode", "gaps", "seal", "usable_rows"),
        *("with_policies", "with_recipe", "with_temperatures"),
    ],
}
# Attributes of the same kind.
INTERNAL_ATTRIBUTES = r"\n- `(choices|frame_index|places|study|products|origins|worded)`: .*"
# Groups of flags that several commands have, and that are listed once.
SHARED_GROUPS = (
    *("reading the file", "labels and covariates", "the model and the guide"),
    *("from texts to words", "training", "scoring documents"),
)


def as_markdown(docstring):
    """A heading such as `Args:` with its indented entries becomes a list."""
    return "\n\n".join(map(_paragraph, docstring.split("\n\n")))


def _paragraph(text):
    heading, _, body = text.partition("\n")
    if text.startswith("  "):
        return f"```text\n{textwrap.dedent(text)}\n```"
    if not (heading.endswith(":") and body.startswith("    ")):
        return text
    body = textwrap.dedent(body)
    if not re.match(r"[\w, .]+: ", body):
        return f"**{heading}** {body}"
    lines = [f"**{heading}**", ""]
    for entry in re.split(r"\n(?=\S)", body):
        names, _, meaning = " ".join(entry.split()).partition(": ")
        lines.append(f"- `{names}`: {meaning}")
    return re.sub(INTERNAL_ATTRIBUTES, "", "\n".join(lines))


def call(name, function, is_method=False):
    """How it is called, without annotations."""
    given = list(inspect.signature(function).parameters.values())[is_method:]
    bare = [each.replace(annotation=each.empty) for each in given]
    line = name + str(inspect.Signature(bare))
    return "```text\n" + textwrap.fill(line, 96, subsequent_indent="    ") + "\n```"


def own_members(kind):
    """Those that the package defines, in the class or in a base that is not public itself."""
    public = [getattr(module, name) for module in (parts, ps.families) for name in module.__all__]
    members = dict(vars(kind))
    for base in kind.__mro__[1:]:
        if base.__module__.startswith("pyro_scholar") and base not in public:
            for name, member in vars(base).items():
                members.setdefault(name, member)
    return members


def methods(kind):
    """The public ones that have a docstring, and whether each takes an instance."""
    for name, member in own_members(kind).items():
        is_function = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        is_public = not name.startswith("_") and not name.endswith("_request")
        if is_function and is_public and member.__doc__ and name not in INTERNAL.get(kind, ()):
            yield name, inspect.isfunction(member)


def describe(name, value):
    yield f"### {name}"
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    if not (is_error or value in (*RESULTS, ps.Corpus, ps.Recipe, parts.Batch, parts.Schema)):
        yield call(name, value)
    yield as_markdown(inspect.cleandoc(value.__doc__))
    if value is ps.Recipe:
        yield recipe_table()
    # The parts of guides are explained where they are used, in guides/amortized.py.
    has_methods = inspect.isclass(value) and not name.startswith("variational.")
    for member, is_method in methods(value) if has_methods else ():
        function = getattr(value, member)
        yield f"#### {value.__name__}.{member}"
        yield call(member, function, is_method)
        yield as_markdown(inspect.getdoc(function))


def recipe_table():
    recipes = ps.Recipe(), ps.Recipe.exact(), ps.Recipe.paper()
    rows = ["| Setting | Fast | Exact | Paper |", "|---|---|---|---|"]
    for field in fields(ps.Recipe):
        values = [f"`{getattr(recipe, field.name)!r}`" for recipe in recipes]
        rows.append(f"| `{field.name}` | {' | '.join(values)} |")
    return "\n".join(rows)


def describe_module(title, prefix, module):
    yield f"## {title}"
    yield as_markdown(inspect.getdoc(module))
    for name in module.__all__:
        if not inspect.ismodule(member := getattr(module, name)):
            yield from describe(f"{prefix}.{name}", member)


def api_page():
    yield NOTICE.format("the docstrings")
    yield "# API"
    yield (
        "These are the public names, after `import pyro_scholar as ps` and `from pyro_scholar "
        "import parts, variational`. The classes in `pyro_scholar.models` and "
        "`pyro_scholar.guides` are public too. Anything else may change."
    )
    yield from describe_module("The package", "ps", ps)
    yield from describe("ps.datasets.state_of_the_union", ps.datasets.state_of_the_union)
    yield "## Results"
    for result in RESULTS:
        yield from describe(result.__name__, result)
    yield from describe_module("Figures", "ps.plots", ps.plots)
    yield from describe_module("Families", "ps.families", ps.families)
    yield from describe_module("Parts", "parts", parts)
    yield from describe_module("Parts of guides", "variational", variational)
    yield "## scikit-learn"
    yield inspect.getdoc(scikit).partition("\n\n")[2]


def commands_of(parser):
    (commands,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return commands.choices


def flag_list(group):
    """argparse has no public way to list a parser's flags."""
    lines = []
    for action in group._group_actions:
        if not isinstance(action, argparse._HelpAction) and action.help != argparse.SUPPRESS:
            value = argparse.HelpFormatter("")._format_args(action, action.dest.upper())
            flag = " ".join(filter(None, [", ".join(action.option_strings), value]))
            meaning = (action.help or "") % vars(action)
            if action.required and action.option_strings:
                meaning += " (required)"
            lines.append(f"- `{flag}`: {meaning}")
    return "\n".join(lines)


def command_page():
    parser = cli.make_parser()
    yield NOTICE.format("the files in pyro_scholar/cli")
    yield "# Commands"
    yield f"{parser.epilog} `python -m pyro_scholar` is the same as `pyro-scholar`."
    commands = commands_of(parser)
    del commands["legacy"]
    commands |= {f"legacy {name}": each for name, each in commands_of(scripts.parser()).items()}
    shared = {}
    for name, command in commands.items():
        yield f"## {name}"
        yield as_markdown((command.description or "").strip())
        links, own = [], []
        for group in command._action_groups:
            if group.title in SHARED_GROUPS:
                shared.setdefault(group.title, group)
                links.append(f"[{group.title}](#{group.title.replace(' ', '-')})")
            else:
                own.append(flag_list(group))
        yield "\n".join(filter(None, own))
        if links:
            yield f"It also takes these groups of flags: {', '.join(links)}."
    yield "## Shared flags"
    for title, group in shared.items():
        yield from (f"### {title.capitalize()}", group.description, flag_list(group))


def pages():
    made = {"api.md": api_page(), "commands.md": command_page()}
    return {FOLDER / name: "\n\n".join(filter(None, page)) + "\n" for name, page in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
