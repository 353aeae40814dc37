"""Whole commands whose --out is, or holds, something that must not be lost."""

import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import units

import mindread as mr
from mindread.cli.main import run
from mindread.runtime.checkpoints import Log

FIT = (
    "fit trials.csv --task preference --stimulus x_1 --stimulus x_2 --response response --responses 1,2 "
    "--participant participant --pooling none --min-ess 50"
)
CLASSIFY = "classify cohort/participants.tsv --images image --label group --positive patient --cv 2 --permutations 3"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        trials = mr.simulate("default", mr.random_trials("preference", 20, [(0, 1)], participants=2)).to_frame()
        trials.assign(note="=1+1").to_csv("trials.csv", index=False)
        mr.simulate_cohort("cohort", n=20, voxel_size=12)
        mr.simulate_cohort("new", n=6, voxel_size=12, seed=1)
        assert run(f"{FIT} --out fit".split()) == run(f"{CLASSIFY} --out study".split()) == 0
    return folder


@pytest.fixture(autouse=True)
def lab(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("predict fit trials.csv --out trials.csv", "never overwritten"),
        ("predict study new/participants.tsv --out new/../new/participants.tsv", "never overwritten"),
        ("predict study new/participants.tsv --out study/predictions.tsv", "never overwritten"),
        ("predict fit trials.csv --out fit/model.nc", "End the name with"),
        ("predict fit trials.csv --out p.parquet", "End the name with"),
        ("plan --task preference --pilot fit --out fit", "model.nc is an input"),
        ("plan --task preference --pilot link/model.nc --out ./fit/", "model.nc is an input"),
        ("plan --task preference --pilot fit --out link", "model.nc is an input"),
        (f"{CLASSIFY} --join fit --out fit", "participants.tsv is an input"),
        (f"{CLASSIFY} --mask study/weights.nii.gz --out study", "weights.nii.gz is an input"),
    ],
)
def test_a_command_that_would_lose_a_file_changes_nothing(capsys, command, said):
    Path("link").symlink_to("fit")
    before = contents()
    assert run([*command.split(), "--overwrite"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line
    assert contents() == before


def test_an_input_with_the_name_of_a_result_is_not_moved(capsys):
    Path("trials.csv").rename("density.tsv")
    before = contents()
    assert run([*FIT.replace("trials.csv", "density.tsv").split(), "--out", ".", "--overwrite"]) == 1
    assert "density.tsv is an input" in capsys.readouterr().err
    assert contents().items() >= before.items()


@pytest.mark.parametrize(
    "command",
    [
        f"{CLASSIFY} --out cohort",
        "predict fit trials.csv --out p.csv",
        "predict study new/participants.tsv --out p.xlsx",
    ],
)
def test_the_same_command_replaces_its_own_output(command):
    before = contents()
    for _ in range(2):
        assert run([*command.split(), "--overwrite"]) == 0
    assert contents().items() > before.items()
    assert not list(Path().rglob("kept-*"))


def test_earlier_predictions_that_are_the_input_are_kept(capsys):
    assert run(["predict", "fit", "trials.csv", "--out", "p.csv"]) == 0
    assert run(["predict", "fit", "p.csv", "--out", "p.csv", "--overwrite"]) == 1
    assert "p.csv is an input" in capsys.readouterr().err


def test_a_workbook_holds_what_the_text_file_does():
    for name in ("p.xlsx", "p.tsv"):
        assert run(["predict", "fit", "trials.csv", "--out", name]) == 0
    book, text = pd.read_excel("p.xlsx"), pd.read_csv("p.tsv", sep="\t")
    pd.testing.assert_frame_equal(book, text.assign(note="=1+1"), rtol=1e-12)
    assert {cell.data_type for row in openpyxl.load_workbook("p.xlsx").active for cell in row} == {"s", "n"}


def test_a_result_left_open_costs_no_work(capsys, monkeypatch):
    command, before = f"{FIT} --seed 1 --out fit --overwrite".split(), contents()
    with units.left_open("fit/participants.tsv"):
        assert run(command) == 1
    assert "participants.tsv: The file is being used" in capsys.readouterr().err
    assert contents().items() > before.items()
    monkeypatch.setattr(Log, "put", lambda *_: pytest.fail("work was done again"))
    assert run(command) == 0
    assert contents().keys() == before.keys()
    assert contents() != before
