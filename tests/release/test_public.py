"""The public surface. It is listed, so that no name, argument or flag changes by accident.

After a change on purpose, run this file with Python to write public.txt again.
"""

import inspect
import runpy
from argparse import ArgumentParser
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pyro_scholar as ps
from pyro_scholar import cli, parts, variational
from pyro_scholar.analysis.effects.result import Effects
from pyro_scholar.analysis.effects.robustness import Search
from pyro_scholar.analysis.verdict import Verdict
from pyro_scholar.fitting import definitions
from pyro_scholar.fitting.run import Run
from pyro_scholar.validation.scores import Scores

LISTED = Path(__file__).with_name("public.txt")
own_members = runpy.run_path(LISTED.parents[2] / "docs/generate.py")["own_members"]
# What the library's own layers call.
INTERNAL = {
    "ps.Scholar": ["state_"],
    "ps.Recipe": ["count_steps", "rate_factor"],
    "parts.Schema": [
        "blank",
        "from_json",
        "seal",
        "to_json",
        "usable_rows",
        "with_policies",
        "with_recipe",
        "with_temperatures",
    ],
    "parts.Content": ["draw", "start_of"],
    "parts.Interactions": ["draw", "start_of"],
    "parts.Prevalence": ["draw", "start_of"],
}
# Users are handed these, and never build one.
RESULTS = (Effects, Run, Search, Verdict, Scores)


def call(name, function, is_method=False):
    """Arguments' names and kinds, which callers depend on. Defaults may be improved."""
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in list(signature.parameters.values())[is_method:]
    ]
    return name + str(inspect.Signature(bare)).replace("Ellipsis", "...")


def describe(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value) and issubclass(value, Exception):
        yield name
    else:
        if value not in RESULTS:
            yield call(name, value)
        members = own_members(value) if inspect.isclass(value) else {}
        for member in sorted(members):
            found = getattr(value, member)
            if member.startswith("_") or member.endswith("_request"):  # scikit-learn adds these
                continue
            if member in INTERNAL.get(name, ()):
                continue
            if inspect.isdatadescriptor(found) or isinstance(found, cached_property):
                yield f"{name}.{member}"
            elif inspect.isroutine(found):
                yield call(f"{name}.{member}", found, inspect.isfunction(members[member]))


def surface():
    yield from describe("ps", ps)
    for result in RESULTS:
        yield from describe(result.__name__, result)
    yield from describe("parts", parts)
    yield from describe("variational", variational)
    for kind in ("model", "guide"):
        for name in definitions.builtin_names(kind):
            definition = definitions.find(kind, name)
            yield call(f"{kind}s.{name}.{definition.__name__}", definition.__init__, True)
    for command in cli.COMMANDS:
        parser = ArgumentParser(add_help=False)
        import_module(f"pyro_scholar.cli.{command}").configure(parser)
        yield " ".join(["pyro-scholar", command, *sorted(parser._option_string_actions)])


def test_the_public_surface_is_the_listed_one():
    assert list(surface()) == LISTED.read_text().splitlines()


if __name__ == "__main__":
    LISTED.write_text("".join(f"{line}\n" for line in surface()))
