"""Find a model or guide by name, path or class, and record which one a fit used."""

from __future__ import annotations

import ast
import hashlib
import importlib
import importlib.util
import inspect
import linecache
import os
import re
import symtable
import sys
import textwrap
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import Any

from pyro_scholar.core.tracebacks import explain
from pyro_scholar.errors import InputError, Option, listing, must_be, warn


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
        names = listing(builtin_names(kind), 30)
        raise must_be(kind, f"a class, the path of a .py file or one of {names}", wanted)
    path, _, name = (text, "", "") if text.endswith(".py") else text.rpartition(":")
    return _class_in(import_file(Path(path).expanduser(), kind), kind, name)


def build(definition: type, *arguments: Any, options: Mapping[str, Any]) -> Any:
    """Make a model or guide, and refuse options that it would not use."""
    signature = inspect.signature(definition)
    try:
        signature.bind(*arguments, **options)
    except TypeError as error:
        known = listing(list(signature.parameters)[len(arguments) :], 20) or "none"
        raise InputError(f"{definition.__name__}: {error}. Its options are {known}.") from None
    try:
        return definition(*arguments, **options)
    except InputError:
        raise
    except Exception as error:
        forgot = "_pyro_" in str(error) or "Module.__init__" in str(error)
        advice = " Begin it with super().__init__()." if forgot else ""
        raise InputError(
            f"{definition.__name__}.__init__ failed{explain(error)}{advice}"
        ) from error


def describe(kind: str, definition: type) -> dict[str, Any]:
    """A built-in's name, or the class, source and hash of the user's own."""
    package, _, name = definition.__module__.rpartition(".")
    if package == f"pyro_scholar.{kind}s" and find(kind, name) is definition:
        return {"name": name}
    # A file that was named is recorded whole. Of a script, only what the class needs is.
    source = getattr(sys.modules.get(definition.__module__), "__scholar_source__", None)
    source = source or _source_of(definition)
    digest = hashlib.sha256(source.encode()).hexdigest()
    return {"class": definition.__name__, "source": source, "sha256": digest}


def recall(kind: str, saved: Mapping[str, Any], named: Any) -> type:
    """The class of a saved fit. One that is not built in must be named by the caller."""
    if "name" in saved:
        if saved["name"] not in builtin_names(kind):
            raise InputError(f"This version has no {kind} {saved['name']!r}. Upgrade pyro-scholar.")
        definition = find(kind, saved["name"])
        if named is not None and find(kind, named) is not definition:
            problem = f"The fit used the built-in {kind} {saved['name']!r}: omit "
            raise InputError(problem, Option(kind), ".")
        return definition
    if named is None:
        problem = f"The fit used a custom {kind}, {saved['class']}, and loading never runs stored"
        option = Option(kind, "FILE.py", f"load(folder, {kind}=...), or --{kind} FILE.py")
        raise InputError(problem, " code. Name it: ", option, ".")
    definition = find(kind, named)
    check_same(kind, saved, definition)
    return definition


def check_same(kind: str, saved: Mapping[str, Any], definition: type) -> None:
    """Refuse a class whose code differs from the recorded one, or whose file's helpers do.

    Comments, docstrings and layout may differ. Sources are parsed, and never run.
    """
    given, name = describe(kind, definition), saved["class"]
    if given.get("class") != name:
        raise InputError(
            f"The {kind} that was fitted is the class {name}, not {definition.__name__}. Among "
            f"several classes in a file, name it as FILE.py:{name}."
        )
    then, now = (_needed(source, name) for source in (saved["source"], given["source"]))
    if not then or not now:
        warn(f"Python kept no source of the {kind} {name}, so only its name could be compared.")
    if changed := [key for key in then if key in now and _code(then[key]) != _code(now[key])]:
        raise InputError(
            f"This is not the {kind} that was fitted: the code of {listing(changed)} differs. The "
            "source that was used is recorded in model.json."
        )


def _source_of(definition: type) -> str:
    """A class with the functions, classes and literal constants beside it that it uses."""
    name = definition.__name__
    try:
        lines, start = inspect.findsource(definition)
    except (OSError, TypeError):
        # A notebook keeps each cell's text, which only the class's methods can lead to.
        codes = [value.__code__ for value in vars(definition).values() if inspect.isfunction(value)]
        heads = [
            (text, row)
            for code in codes
            for text in [linecache.getlines(code.co_filename)]
            for row, line in enumerate(text[: code.co_firstlineno])
            if re.match(rf"\s*class {name}\b", line)
        ]
        if not heads:
            return ""
        lines, start = heads[-1]
    alone = textwrap.dedent("".join(inspect.getblock(lines[start:])))
    if definition.__qualname__ != name:  # made inside a function
        return alone
    needed = _needed("".join(lines), name, start + 1).values()
    nodes = {node.lineno: node for nodes in needed for node in nodes if _is_plain(node)}
    return "\n\n".join(ast.unparse(nodes[row]) for row in sorted(nodes)) or alone


def _is_plain(node: ast.stmt) -> bool:
    """Whether a statement means the same in another script, as one that reads a file would not."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return True
    reads = (n for n in ast.walk(node) if isinstance(getattr(n, "ctx", None), ast.Load))
    return not any(isinstance(n, ast.Name) for n in reads)


def _needed(source: str, name: str, row: int = 0) -> dict[str, list[ast.stmt]]:
    """The top-level statements that define a class, and those that it uses in turn, by name.

    If the source defines the class twice, `row` chooses. Otherwise the last is the one.
    """
    try:
        body = ast.parse(source).body
    except SyntaxError:  # a notebook's cell with a magic command
        return {}
    defined: dict[str, list[ast.stmt]] = {}
    for node in body:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            for symbol in _scope(node).get_symbols():
                if symbol.is_assigned():
                    defined.setdefault(symbol.get_name(), []).append(node)
    classes = [node for node in defined.get(name, ()) if isinstance(node, ast.ClassDef)]
    chosen = [node for node in classes if node.lineno >= row][: 1 if row else None][-1:]
    needed: dict[str, list[ast.stmt]] = {name: [*chosen]} if chosen else {}
    waiting: list[ast.stmt] = [*chosen]
    while waiting:
        for used in _globals(_scope(waiting.pop())):
            if used in defined and used not in needed:
                needed[used] = defined[used]
                waiting += defined[used]
    return needed


def _scope(node: ast.stmt) -> symtable.SymbolTable:
    return symtable.symtable(ast.unparse(node), "<source>", "exec")


def _globals(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced())
    for inner in scope.get_children():
        yield from _globals(inner)


def _code(nodes: list[ast.stmt]) -> list[str]:
    """Their syntax trees, without docstrings."""
    for node in (inner for top in nodes for inner in ast.walk(top)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:]
    return [ast.dump(node) for node in nodes]


def import_file(path: Path, kind: str = "model") -> ModuleType:
    try:
        source = importlib.util.decode_source(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, UnicodeDecodeError):
        raise InputError(f"Cannot read {path}: save it as UTF-8.") from None
    name = "pyro_scholar_file_" + hashlib.sha256(source.encode()).hexdigest()[:16]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(__file__=str(path.resolve()), __scholar_source__=source)
        module.__package__ = f"pyro_scholar.{kind}s"  # a copy of a built-in keeps its imports
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException as error:
            del sys.modules[name]
            if not isinstance(error, Exception):
                raise
            raise InputError(f"Running {path} failed{explain(error)}") from error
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

    if definition.__module__.startswith("pyro.infer.autoguide"):
        raise InputError(
            f"{definition.__name__} is an autoguide, which could not score new documents. The "
            'default guide correlates the global latents under the recipe "exact". To use an '
            f"autoguide for them, call {definition.__name__}(poutine.block(model, expose=[...])) "
            "inside a guide of your own: see docs/writing-models.md."
        )
    if not issubclass(definition, PyroModule):
        raise InputError(f"The {kind} {definition.__name__} must subclass pyro.nn.PyroModule.")
    return definition
