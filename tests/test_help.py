"""What `help()`, editors and `--help` show of every public name."""

import ast
import doctest
import inspect
import re
import textwrap
import typing
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import pandas as pd
import pytest
import typer.main
import xarray as xr

import mindread as mr
from mindread.cli.main import app, run
from mindread.runtime.docstrings import explained

NAMES = {name: getattr(mr, name) for name in mr.__all__ if not name.startswith("_")}
MAIN = "read_trials fit Fit simulate plan compare classify regress BrainResult cross_validate GPClassifier GPRegressor"


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("mindread.")


def members(owner):
    """The public methods and properties, as functions."""
    for name in dir(owner):
        member = inspect.getattr_static(owner, name)
        if isinstance(member, property | cached_property | classmethod):
            member = getattr(member, "fget", None) or getattr(member, "func", None) or member.__func__
        if not name.startswith("_") and inspect.isfunction(member) and is_ours(member):
            yield name, member


def hints(thing):
    return typing.get_type_hints(thing, localns={**NAMES, "pd": pd, "xr": xr})


def within(kind):
    kind = kind.__value__ if isinstance(kind, typing.TypeAliasType) else kind
    return [kind, *(part for argument in typing.get_args(kind) for part in within(argument))]


def public():
    """The package's names, their members, and the same of every class that those return to users."""
    found, waiting = {}, list(NAMES.items())
    while waiting:
        name, thing = waiting.pop()
        if found.setdefault(name, thing) is not thing:
            continue
        if inspect.isclass(thing):
            waiting += [(f"{name}.{each}", member) for each, member in members(thing)]
        elif not (thing.__doc__ or "").startswith("Internal:") and "return" in thing.__annotations__:
            returned = [kind for kind in within(hints(thing)["return"]) if inspect.isclass(kind) and is_ours(kind)]
            waiting += [(kind.__name__, kind) for kind in returned if kind.__name__ not in found]
    return dict(sorted(found.items()))


def parameters(thing):
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return {}
    return {name: each for name, each in inspect.signature(thing).parameters.items() if name not in ("self", "cls")}


def section(text, title):
    parts = re.split(r"^(\w+)\n---+\n", text or "", flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "")


def described(text):
    """Each name in Parameters, or in the Attributes of a result that users do not make, with its type and text."""
    listing = section(text, "Parameters") or section(text, "Attributes")
    entries = re.findall(r"^(\S.*?)(?: : (.*))?\n((?: .*\n|\n)*)", listing + "\n", re.MULTILINE)
    return {
        name.lstrip("*"): (kind, " ".join(words.split()))
        for names, kind, words in entries
        for name in names.split(", ")
    }


def in_source(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


PUBLIC = public()
every_name = pytest.mark.parametrize("name", PUBLIC)


def test_the_walk_reaches_methods_properties_and_what_they_return():
    assert {"fit", "Fit.n_trials", "BrainResult.maps", "Prediction.summary", "Page.save", "Divergence"} <= set(PUBLIC)


@every_name
def test_each_parameter_is_described_with_its_type_and_default(name):
    thing = PUBLIC[name]
    text = inspect.cleandoc(thing.__doc__ or "")
    assert text
    entries = described(text)
    assert set(entries) == set(parameters(thing))
    for parameter in parameters(thing).values():
        kind, words = entries[parameter.name]
        assert words.endswith((".", ".)", '."')), parameter.name
        assert "As in `" not in words, f"{name} needs @explained"
        assert kind or words.startswith("Internal:"), parameter.name
        if section(text, "Parameters"):
            assert stated_default(kind) == actual_default(parameter), parameter.name


def stated_default(kind):
    _, has_default, default = kind.partition(", default ")
    return ast.literal_eval(default) if has_default else "optional" if kind.endswith(", optional") else "required"


def actual_default(parameter):
    if parameter.default is parameter.empty:
        return "required"
    is_value = isinstance(parameter.default, str | int | float | tuple) and parameter.default != ()
    return parameter.default if is_value else "optional"


@every_name
def test_each_function_says_what_it_returns(name):
    thing = PUBLIC[name]
    if inspect.isfunction(thing) and not is_property(name) and thing.__annotations__["return"] is not None:
        assert section(inspect.getdoc(thing), "Returns")


def is_property(name):
    owner, _, member = name.partition(".")
    return bool(member) and isinstance(inspect.getattr_static(PUBLIC[owner], member), property | cached_property)


@every_name
def test_nothing_is_typed_any(name):
    thing = PUBLIC[name]
    types = {each.name: each.annotation for each in parameters(thing).values()}
    if inspect.isfunction(thing):
        types["return"] = inspect.signature(thing).return_annotation
    assert [each for each, kind in types.items() if kind is inspect.Parameter.empty or "Any" in repr(kind)] == []


@every_name
def test_editors_find_each_parameter_in_the_source(name):
    """They do not run the code, so they would miss a signature or a docstring that is made when it runs."""
    thing, node = PUBLIC[name], in_source(PUBLIC[name])
    assert set(described(ast.get_docstring(node) or "")) == set(parameters(thing))
    if inspect.isfunction(thing):
        written = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        assert written - {"self", "cls"} == set(parameters(thing))


def test_no_meaning_is_written_twice():
    places = defaultdict(set)
    for thing in PUBLIC.values():
        for name, (_, words) in described(ast.get_docstring(in_source(thing)) or "").items():
            if len(words) > 70 and not words.startswith("As in"):
                places[name, words].add(thing.__qualname__)
    assert {name: where for (name, _), where in places.items() if len(where) > 1} == {}


def test_each_public_name_is_on_a_page_of_the_reference():
    pages = (Path(__file__).parents[1] / "docs" / "reference").glob("*.md")
    listed = [name for page in pages for name in re.findall(r"^::: mindread\.(\w+)$", page.read_text("utf-8"), re.M)]
    assert sorted(listed) == sorted(NAMES)


def test_a_pointer_brings_the_meaning_and_keeps_what_is_added():
    @explained
    def example(seed, n_jobs, pooling):
        """Do it.

        Parameters
        ----------
        seed, n_jobs
            As in `regress`.
        pooling : str
            As in `fit`. And more.

        Returns
        -------
        int
        """

    ours, fits = described(example.__doc__), described(inspect.getdoc(mr.fit))
    pooling = ("str", fits["pooling"][1] + " And more.")
    assert ours == {"seed": fits["seed"], "n_jobs": fits["n_jobs"], "pooling": pooling}
    assert example.__doc__.endswith("\n\nReturns\n-------\nint")


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_each_flag_has_help(name):
    command = typer.main.get_command(app).commands[name]
    command.explain()
    assert [
        flag.name for flag in command.params if not flag.help or flag.help.startswith(("Can repeat", "Repeat"))
    ] == []


def test_a_flag_has_the_first_paragraph_in_terms_of_flags(capsys):
    assert run(["classify", "--help"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert 'With --groups, "loo" leaves out one group at a time. [default: 10] --repeats' in shown
    assert "splitter" not in shown


@pytest.mark.parametrize(
    "name", sorted({*MAIN.split(), *(n for n, it in PUBLIC.items() if ">>>" in (it.__doc__ or ""))})
)
def test_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    failed, tried = doctest.DocTestRunner(verbose=False).run(example)
    assert tried
    assert not failed
