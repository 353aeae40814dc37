import re
import threading

import units

import mindread as mr
from mindread.runtime import progress
from mindread.runtime.progress import track


def test_a_pipe_gets_plain_lines_with_the_latest_status(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.01)
    lines, n_threads = [], threading.active_count()

    def printed(text):
        out, err = capsys.readouterr()
        assert out == ""
        lines.extend(err.splitlines())
        return any(line.endswith(f"] {text}") for line in lines)

    with mr.show_progress(), track("People [red]", 1200) as count:
        count(3)
        with track("Warming up", None):
            units.wait_until(lambda: printed("People [red]: 3 of 1,200; Warming up"))
        with track("Sampling", 1.0) as advance:
            advance(0.25, "R-hat 1.30")
            advance(0, status="R-hat 1.08")
            advance(0.25)
            units.wait_until(lambda: printed("People [red]: 3 of 1,200; Sampling: 50%, R-hat 1.08"))
    assert all(re.fullmatch(r"\[\d:\d\d:\d\d\] [ -~]+", line) for line in lines if line)
    assert threading.active_count() <= n_threads


def test_short_work_and_work_outside_the_block_print_nothing(capsys):
    with mr.show_progress(), track("Sampling", 1.0) as advance:
        advance(1, "R-hat 1.00")
    with track("Sampling", 1.0) as advance:
        advance(1, status="R-hat 1.00")
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_bar_with_the_status(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with mr.show_progress(), track("Sampling", 1.0) as advance:
        advance(0.5, "R-hat [1.08]")
        units.wait_until(lambda: "R-hat [1.08]" in capsys.readouterr().err)
