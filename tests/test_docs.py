"""The manual's examples run, and its commands can be typed in any shell."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer
from doc_examples import FENCE, run_examples

from mindread.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
# What cmd.exe or PowerShell would read differently from a POSIX shell: outside double quotes, and then inside them.
PORTABLE = re.compile(r"""(?:[^"'\\,;&|<>(){}*?$%`#@]|"[^"$%`\\]*")*""")


def commands_in(page):
    """Those that start a line of a block, or fill a span of code."""
    text = page.read_text(encoding="utf-8")
    lines = [line.strip() for fence in FENCE.finditer(text) for line in fence[3].splitlines()]
    spans = re.findall(r"`([^`]+)`", FENCE.sub("", text))
    return [it for it in lines + spans if it.startswith(tuple(f"mindread {name} " for name in COMMANDS))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    finished = run_examples(page, tmp_path)
    assert finished.returncode == 0, finished.stderr[-4000:]


@pytest.mark.parametrize(("last", "said"), [("python\nassert x == 2", "line 8"), ("sh\nfalse\ntrue", "line 7")])
def test_a_broken_example_fails_at_its_line(tmp_path, last, said):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nx = 1; open('made', 'w')\n```\n```sh\ntest -f made\n```\n```{last}\n```\n")
    finished = run_examples(page, tmp_path)
    assert finished.returncode != 0
    assert said in finished.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", FENCE.sub("", page.read_text(encoding="utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_suit_every_shell_and_have_real_flags(page):
    for command in commands_in(page):
        assert PORTABLE.fullmatch(command), command
        _, name, *words = shlex.split(command)
        flags = {"--help", *(flag for parameter in COMMANDS[name].params for flag in parameter.opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags, command


@pytest.mark.parametrize("words", ["--where 'a<3'", "--bounds 1,8", "--images {id}.nii", "data \\", '"$HOME"'])
def test_what_only_a_posix_shell_reads_is_noticed(words):
    assert not PORTABLE.fullmatch(f"mindread fit {words}")


def test_the_citation_and_the_changelog_are_of_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
