"""Find a model or guide by name, path or class, and record which one a fit used."""

from __future__ import annotations

import ast
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
import textwrap
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import Any

from pyro_scholar.errors import InputError, listing, warn


def builtin_names(kind: str) -> list[str]:
    """The names of the models, or of the guides, that come with the package."""
    paths = files(f"pyro_scholar.{kind}s").iterdir()
    return sorted(p.name[:-3] for p in paths if p.name.endswith(".py") and p.name[0] != "_")


def find(kind: str, wanted: Any) -> type:
    """The class of a "model" or "guide": given itself, by name, as FILE.py or as FILE.py:Class."""
    if isinstance(wanted, type):
        return _checked(kind, wanted)
    text = os.fspath(wanted) if isinstance(wanted, os.PathLike) else wanted
    if isinstance(text, str) and text in builtin_names(kind):
        return _class_in(importlib.import_module(f"pyro_scholar.{kind}s.{text}"), kind, "")
    if not isinstance(text, str) or not (text.endswith(".py") or ".py:" in text):
        raise InputError(
            f"{kind}= must be a class, the path of a .py file or one of "
            f"{listing(builtin_names(kind), 30)}, not {wanted!r:.60}."
        )
    path, _, name = (text, "", "") if text.endswith(".py") else text.rpartition(":")
    return _class_in(_import_file(Path(path).expanduser()), kind, name)


def build(definition: type, *arguments: Any, options: Mapping[str, Any]) -> Any:
    """Make a model or guide, and refuse options that it would not use."""
    signature = inspect.signature(definition)
    try:
        signature.bind(*arguments, **options)
    except TypeError as error:
        known = listing(list(signature.parameters)[len(arguments) :], 20) or "none"
        raise InputError(f"{definition.__name__}: {error}. Its options are {known}.") from None
    return definition(*arguments, **options)


def describe(kind: str, definition: type) -> dict[str, Any]:
    """A built-in's name, or the class, source and hash of the user's own."""
    package, _, name = definition.__module__.rpartition(".")
    if package == f"pyro_scholar.{kind}s" and find(kind, name) is definition:
        return {"name": name}
    # A file that was named is recorded whole. A class from a script is recorded alone.
    source = getattr(sys.modules.get(definition.__module__), "__scholar_source__", None)
    try:
        source = source or textwrap.dedent(inspect.getsource(definition))
    except (OSError, TypeError):  # typed at a prompt, or in a notebook
        source = ""
    digest = hashlib.sha256(source.encode()).hexdigest()
    return {"class": definition.__name__, "source": source, "sha256": digest}


def recall(kind: str, saved: Mapping[str, Any], named: Any) -> type:
    """The class of a saved fit. One that is not built in must be named by the caller."""
    if "name" in saved:
        if saved["name"] not in builtin_names(kind):
            raise InputError(f"This version has no {kind} {saved['name']!r}. Upgrade pyro-scholar.")
        definition = find(kind, saved["name"])
        if named is not None and find(kind, named) is not definition:
            raise InputError(f"The fit used the built-in {kind} {saved['name']!r}: omit {kind}=.")
        return definition
    if named is None:
        raise InputError(
            f"The fit used a custom {kind}, {saved['class']}, and loading never runs stored code. "
            f"Name it: load(folder, {kind}=...), or --{kind} FILE.py."
        )
    definition = find(kind, named)
    check_same(kind, saved, definition)
    return definition


def check_same(kind: str, saved: Mapping[str, Any], definition: type) -> None:
    """Refuse a class whose code differs from the recorded one. Comments and layout may differ."""
    given = describe(kind, definition)
    then, now = _statements(saved["source"]), _statements(given.get("source", ""))
    name = saved["class"]
    if given.get("class") != name or (name in then and name in now and then[name] != now[name]):
        raise InputError(
            f"This is not the {kind} that was fitted, {name}: its name or its code differs. The "
            "source that was used is recorded in model.json."
        )
    if len(then) > 1 and len(now) > 1 and then != now:
        warn(f"The file of the {kind} {name} has changed outside that class since the fit.")


def _statements(source: str) -> dict[str, str]:
    """Each top-level statement's syntax tree, under its name if it has one. Nothing is run."""
    trees = ((getattr(node, "name", None), ast.dump(node)) for node in ast.parse(source).body)
    return {name or tree: tree for name, tree in trees}


def _import_file(path: Path) -> ModuleType:
    try:
        source = importlib.util.decode_source(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    name = "pyro_scholar_file_" + hashlib.sha256(source.encode()).hexdigest()[:16]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(__file__=str(path.resolve()), __scholar_source__=source)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _class_in(module: ModuleType, kind: str, name: str) -> type:
    """The class of that name, or the file's last one that is built as a model or guide is."""
    first = "schema" if kind == "model" else "model"
    classes: dict[str, Any] = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    fitting = [
        c
        for c in classes.values()
        if list(inspect.signature(c.__init__).parameters)[1:2] == [first]
    ]
    found = classes.get(name) if name else fitting[-1] if fitting else None
    if found is None:
        wanted = f"class {name!r}" if name else f"class whose __init__ begins (self, {first})"
        raise InputError(f"{module.__file__} has no {wanted}.")
    return _checked(kind, found)


def _checked(kind: str, definition: type) -> type:
    from pyro.nn import PyroModule

    if not issubclass(definition, PyroModule):
        raise InputError(f"The {kind} {definition.__name__} must subclass pyro.nn.PyroModule.")
    return definition
