"""The public surface. A name, an argument or a flag that is listed here can never be removed.

After adding one on purpose, run this file with Python to write public.txt again.
"""

import inspect
from argparse import ArgumentParser
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pyro_scholar as ps
from pyro_scholar import cli, definitions, parts

LISTED = Path(__file__).with_name("public.txt")


def call(name, function):
    """Arguments' names and kinds, which callers depend on. Defaults may be improved."""
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in signature.parameters.values()
        if p.name not in ("self", "fit")
    ]
    return name + str(inspect.Signature(bare)).replace("Ellipsis", "...")


def describe(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value) and issubclass(value, Exception):
        yield name
    else:
        yield call(name, value)
        for member in sorted(vars(value)) if inspect.isclass(value) else ():
            found = getattr(value, member)
            if member.startswith("_") or member.endswith("_request"):  # scikit-learn adds these
                continue
            if isinstance(found, property | cached_property):
                yield f"{name}.{member}"
            elif inspect.isroutine(found):
                yield call(f"{name}.{member}", found)


def surface():
    yield from describe("ps", ps)
    yield from describe("parts", parts)
    for kind in ("model", "guide"):
        for name in definitions.builtin_names(kind):
            definition = definitions.find(kind, name)
            yield call(f"{kind}s.{name}.{definition.__name__}", definition.__init__)
    for command in cli.COMMANDS:
        parser = ArgumentParser(add_help=False)
        import_module(f"pyro_scholar.cli.{command}").configure(parser)
        yield " ".join(["pyro-scholar", command, *sorted(parser._option_string_actions)])


def test_the_public_surface_is_the_listed_one():
    assert list(surface()) == LISTED.read_text().splitlines()


if __name__ == "__main__":
    LISTED.write_text("".join(f"{line}\n" for line in surface()))
