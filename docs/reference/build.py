"""What the site needs to build these pages: a hook for MkDocs, and an extension for Griffe, which reads docstrings."""

import re
from html import escape
from typing import Any

import griffe
import typer.main

import mindread
from mindread.cli.main import app
from mindread.runtime.docstrings import in_full

_INTERNAL_ATTRIBUTES = re.compile(r"\n\S.*\n    Internal:.*")


class ForUsers(griffe.Extension):
    """Follow each "As in `fit`.", link public names, and leave out what is internal."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is None:
            return
        if obj.docstring.value.startswith("Internal:"):
            obj.docstring = None
            return
        text = _INTERNAL_ATTRIBUTES.sub("", in_full(obj.docstring.value))
        obj.docstring.value = re.sub(r"`(\w+)(\.\w+)?`", _linked, text)


def _linked(code: re.Match[str]) -> str:
    return f"[{code[0]}][mindread.{code[0].strip('`')}]" if code[1] in mindread.__all__ else code[0]


def on_page_markdown(markdown: str, **_: Any) -> str:
    if "<!-- commands -->" not in markdown:
        return markdown
    commands = typer.main.get_command(app).commands.values()
    return markdown.replace("<!-- commands -->", "\n\n".join(map(_section, commands)))


def _section(command: Any) -> str:
    command.explain()
    rows = []
    with command.make_context(f"mindread {command.name}", [], resilient_parsing=True) as context:
        for name, meaning in (flag.get_help_record(context) for flag in command.params):
            meaning = re.sub(r"--[a-z-]*[a-z]", r"<code>\g<0></code>", escape(meaning))
            rows.append(f"<dt><code>{escape(name)}</code></dt><dd>{meaning}</dd>")
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    return f"## mindread {command.name}\n\n{command.help}\n\n```text\n{usage}\n```\n\n<dl>{''.join(rows)}</dl>"
