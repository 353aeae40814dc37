"""An option's meaning stands once, in the Parameters of a docstring, where editors find it.

Another function that takes the option says "As in `fit`." `explained` puts the meaning there for `help()`, and the
command's help and the site take it too. Docstrings are read from the source, so that `--help` need not load NumPy.
"""

import ast
import inspect
import re
import textwrap
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).parents[1]
_PARAMETERS = re.compile(r"(?<=^Parameters\n-{10}\n).*?(?=\n\n[^\n]+\n-{3,}\n|\Z)", re.MULTILINE | re.DOTALL)
_POINTER = re.compile(r"As in `([\w.]+)`\.")


class Entry(NamedTuple):
    """What a docstring says of one parameter."""

    kind: str
    """Such as "int, default 400"."""
    text: str


def explained[Documented](documented: Documented) -> Documented:
    """Follow each "As in `name`." in the Parameters of a function, or of a class and its methods."""
    methods = filter(inspect.isfunction, vars(documented).values()) if inspect.isclass(documented) else []
    for each in (documented, *methods):
        if each.__doc__:
            each.__doc__ = in_full(inspect.cleandoc(each.__doc__))
    return documented


def in_full(docstring: str) -> str:
    """An unindented docstring, with an entry of its own for each parameter."""
    return _PARAMETERS.sub(lambda found: _written(found[0]), docstring)


@cache
def parameters_of(name: str) -> dict[str, Entry]:
    """The parameters of a public name, such as "fit" or "Fit.density"."""
    public, *members = name.split(".")
    imports = [node for node in _parsed("__init__.pyi").body if isinstance(node, ast.ImportFrom)]
    (module,) = (str(node.module) for node in imports if node.names[0].name == public)
    node: ast.Module | ast.ClassDef | ast.FunctionDef = _parsed(f"{module.replace('.', '/')}.py")
    for part in (public, *members):
        node = {each.name: each for each in node.body if isinstance(each, ast.ClassDef | ast.FunctionDef)}[part]
    section = _PARAMETERS.search(ast.get_docstring(node) or "")
    return _entries(section[0]) if section else {}


@cache
def _parsed(path: str) -> ast.Module:
    return ast.parse((_PACKAGE / path).read_bytes())


def _entries(section: str) -> dict[str, Entry]:
    entries = {}
    for block in re.split(r"\n(?=\S)", section):
        heading, _, text = block.partition("\n")
        (names, _, kind), text = heading.partition(" : "), textwrap.dedent(text).strip()
        for name in names.split(", "):
            entries[name] = Entry(kind, text)
            if pointer := _POINTER.match(text):
                original, more = parameters_of(pointer[1])[name], text[pointer.end() :].replace(" ", "\n", 1)
                entries[name] = Entry(kind or original.kind, original.text + more)
    return entries


def _written(section: str) -> str:
    entries = _entries(section).items()
    return "\n".join(f"{name} : {entry.kind}\n{textwrap.indent(entry.text, '    ')}" for name, entry in entries)
