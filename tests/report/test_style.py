"""What every public plot and report has in common."""

import inspect
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import mindread as mr
from mindread.choices.arguments import Label
from mindread.report.style import styled

PUBLIC = [name for name in mr.__all__ if name.startswith("plot_") or name.endswith("_report")]


@pytest.fixture(scope="module")
def study():
    return mr.cross_validate(np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2, cv=2)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_wrong_object_gets_one_line_that_says_what_to_give(name, study):
    function = getattr(mr, name)
    first = next(iter(inspect.signature(function).parameters))
    wrongs = [
        (study, "a Study .* has no figures"),
        (None, "None"),
        (mr.Fit, "the class Fit"),
        ("fit", "a str .* mr.load"),
        (Path("fit"), "a .*Path .* mr.load"),
        (np.eye(2), "an array"),
        (pd.DataFrame({"a": [1]}), "a (DataFrame|table with no column)"),
    ]
    for wrong, said in wrongs:
        for call in (function, lambda it: function(**{first: it})):
            with pytest.raises(mr.MindreadError, match=f"^{name} was given {said}") as error:
                call(wrong)
            assert f"`{first}`. Give the " in str(error.value)
            assert " mr." in str(error.value) and "\n" not in str(error.value)


def test_every_annotated_argument_is_checked():
    @styled
    def plot(most: int = 3, name: str | None = None, table: pd.DataFrame | None = None):
        return most, {"known": 1}[name or "known"]

    assert plot(np.int64(2), np.str_("known"), None) == (2, 1)
    with pytest.raises(mr.MindreadError, match=r"a float as `most`\. Give a whole number"):
        plot(2.5)
    with pytest.raises(mr.MindreadError, match=r"a DataFrame as `name`\. Give text"):
        plot(2, pd.DataFrame())
    with pytest.raises(KeyError):
        plot(name="other")


def test_threads_that_draw_at_once_leave_the_settings_alone():
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    @styled
    def draw(entered, leave_after):
        entered.set()
        leave_after.wait(0.2)

    with mpl.rc_context({"font.size": 30}), ThreadPoolExecutor(2) as pool:
        pool.submit(draw, first_in, second_in).add_done_callback(lambda _: first_out.set())
        first_in.wait()
        pool.submit(draw, second_in, first_out).result()
        assert mpl.rcParams["font.size"] == 30


DRAWING = """
import sys
import matplotlib as mpl
mpl.rcParams["font.size"] = 30

def state():
    return dict(dict.items(mpl.rcParams)), list(mpl.colormaps), "matplotlib.pyplot" in sys.modules

before = state()
import mindread as mr
from mindread.choices.arguments import Label
for name in mr.__all__:
    getattr(mr, name)
assert state() == before, "importing"
table = mr.simulate_cohort("cohort", n=20, voxel_size=8)
result = mr.classify(table, images="image", label="group", positive="patient", cv=2)
fit = mr.fit(mr.simulate("default", mr.random_trials("preference", 20, [(0, 1)])), min_ess=50)
mr.plot_glass_brain(result).savefig("glass.pdf")
mr.brain_report(result).save("brain.html")
mr.choices_report(fit).save("choices.html")
assert state() == before, "drawing"
"""


def test_importing_and_drawing_neither_change_the_settings_nor_load_pyplot(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    finished = subprocess.run([sys.executable, "-c", DRAWING], cwd=tmp_path, env=environment, capture_output=True)
    assert finished.returncode == 0, finished.stderr.decode()[-2000:]


def test_an_argument_whose_type_is_an_alias_is_checked_too():
    @styled
    def draw(participant: Label | None = None):
        return participant

    assert [draw("a"), draw(7), draw()] == ["a", 7, None]
    with pytest.raises(mr.MindreadError, match="as `participant`"):
        draw(["a", "b"])
