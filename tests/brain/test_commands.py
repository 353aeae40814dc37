"""The commands, their files and their report."""

import inspect
import json
import shlex
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from brain.cohorts import SHAPE, SPOT, draw, save, write
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from nilearn import image as nilearn_image

import mindread as mr
from mindread.brain.simulate import demo_study
from mindread.cli import brain as commands
from mindread.cli.main import run

HOSTILE = ["=1+1", "<script>console.error(1)</script>"]
QUICK = ["--cv", "3", "--repeats", "1"]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, (data, table) = tmp_path_factory.mktemp("cohort"), draw(30, effect=-5)
    table = table.assign(group=HOSTILE * 15, site=np.repeat(["a", "b", "c"], 10), speed=data[:, 0, 0, 0])
    table = table.assign(score=data[:, *SPOT].mean(axis=(1, 2, 3)), kind=["x", "y", "z"] * 10)
    table.loc[3, "participant_id"] = "../x"
    nib.save(
        nib.Nifti1Image(
            1 + (np.indices(SHAPE)[0] > 9).astype(np.uint8),
            nib.load(write(folder, data, table).with_name("sub-1.nii")).affine,
        ),
        folder / "atlas.nii",
    )
    return folder / "participants.tsv"


@pytest.fixture(scope="module")
def out(cohort):
    options = "--images image --features speed --label group --confounds age --strata site --permutations 19"
    arguments = ["classify", str(cohort), *options.split(), *QUICK, "--positive", HOSTILE[1]]
    assert run([*arguments, "--atlas", str(cohort.with_name("atlas.nii")), "--out", str(cohort.with_name("out"))]) == 0
    return cohort.with_name("out")


def test_classify_writes_its_files_on_the_inputs_grid(out, cohort):
    maps = [f"{name}.nii.gz" for name in ("weights", "pattern", "stability", "pattern_p", "cluster_p")]
    tables = [f"{name}.tsv" for name in ("predictions", "weights", "regions", "clusters")]
    assert {path.name for path in out.glob("[!.]*")} == {"report.html", "summary.json", "model.nc", *maps, *tables}
    source = nib.load(cohort.with_name("sub-1.nii"))
    for name in maps:
        image = nilearn_image.load_img(out / name)
        assert (image.shape, image.get_data_dtype()) == (SHAPE, np.float32)
        np.testing.assert_array_equal(image.affine, source.affine)
    summary = json.loads((out / "summary.json").read_text())
    assert summary["n_samples"] == 30
    assert summary["p_values"]["auc"] == 0.05 < summary["scores"]["auc"]
    assert set(summary["comparisons"]) == {"confounds only", "image alone", "features alone"}
    assert set(summary["site_scores"]) == {"a", "b", "c"}
    assert "3 strata" in summary["scheme"]
    assert pd.read_csv(out / "predictions.tsv", sep="\t").label[0] == "'=1+1"


def test_the_report_is_whole_offline_and_keeps_labels_as_text(out, open_page):
    page = open_page(out / "report.html")
    viewer = (Path(mr.__file__).parent / "report/templates/viewer.js").read_text(encoding="utf-8").rstrip()
    assert page.locator("script").all_text_contents() == [viewer]
    assert f"the images and features add to age in telling {HOSTILE[1]} from =1+1" in page.inner_text(
        "#answer p >> nth=0"
    )
    assert "peaks on the left" in page.inner_text("#answer")
    assert "--strata site" in page.inner_text("pre")


def test_predict_scores_and_explains(out, cohort, tmp_path, capsys):
    arguments = ["predict", str(out), str(cohort), "--out", str(tmp_path / "new.tsv")]
    assert run([*arguments, "--explain", "nobody"]) == 1
    assert not list(tmp_path.iterdir())
    assert run([*arguments, "--explain", "../x"]) == 0
    assert "30 are of people whom the model was trained on" in capsys.readouterr().out
    names = {"new.tsv", "new_summary.json", "new_explain_image.nii.gz", "new_explain_features.tsv"}
    assert {path.name for path in tmp_path.glob("[!.]*")} == names
    total = nib.load(tmp_path / "new_explain_image.nii.gz").get_fdata().sum()
    total += pd.read_csv(tmp_path / "new_explain_features.tsv", sep="\t").contribution.sum()
    assert total == pytest.approx(pd.read_csv(tmp_path / "new.tsv", sep="\t").latent_mean[3], rel=1e-4)
    assert run(arguments) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_a_reports_command_reproduces_a_regression_from_python(cohort, tmp_path):
    result = mr.regress(cohort, images="image", target="score", confounds=["age", "site"], where="age>21", cv=3, seed=4)
    words = shlex.split(mr.brain_report(result).command)
    assert run([{"TABLE": str(cohort), "DIR": str(tmp_path / "out")}.get(word, word) for word in words[1:]]) == 0
    assert json.loads((tmp_path / "out/summary.json").read_text())["scores"] == result.scores


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--images imag --label kind", '"imag"'),
        ("--images {participant_id}.img --label kind --where participant_id!=../x", "sub-1"),
        ("--images image --label kind --where kind=x", "single class"),
        ("--images image --label kind --mask absent.nii", "absent.nii"),
        ("--images image --label kind --cv many", "many"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cohort, tmp_path, capsys, options, named):
    assert run(["classify", str(cohort), *options.split(), "--out", str(tmp_path / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["classify", "regress"])
def test_python_and_the_command_have_the_same_options(name):
    python, command = (set(inspect.signature(getattr(home, name)).parameters) for home in (mr, commands))
    assert command - python == {"out", "overwrite", "scheduler"}
    assert python <= command


@pytest.mark.parametrize(("name", "predicted"), [("classify", "label"), ("regress", "target")])
def test_each_option_is_in_the_signature_the_docstring_and_the_help(name, predicted, capsys):
    function = getattr(mr, name)
    parameters = inspect.signature(function).parameters
    assert list(parameters)[:2] == ["table", predicted]
    assert (parameters[predicted].default, parameters["cv"].default) == (inspect.Parameter.empty, 10)
    assert parameters["groups"].annotation == str | None
    assert run([name, "--help"]) == 0
    flags = capsys.readouterr().out
    for option in list(parameters)[1:]:
        assert f"\n{option} : " in function.__doc__
        assert f"--{option.replace('_', '-')} " in flags
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'confound'"):
        function("absent.tsv", **{predicted: "group"}, confound="age")


@pytest.mark.parametrize("name", ["brain_report", "plot_scores", "plot_slices", "plot_features"])
def test_a_study_given_in_place_of_a_result_gets_one_line(name, out):
    with pytest.raises(mr.MindreadError, match="Study") as error:
        getattr(mr, name)(mr.load(out).study)
    assert "\n" not in str(error.value)


def test_noise_is_not_reported_as_a_finding(tmp_path):
    data, table = draw(40, effect=0)
    options = {"images": "image", "label": "group", "positive": 1, "cv": 3, "repeats": 1, "permutations": 19}
    result = mr.classify(write(tmp_path, data, table.assign(group=[0, 1] * 20)), **options)
    answer = mr.brain_report(result).answer
    assert answer[0].startswith("This study does not show that the images can tell group = 1 from group = 0.")
    assert answer[-1].startswith("The maps are left out")


def test_every_figure_draws_for_several_classes(cohort):
    options = {"strata": "site", "atlas": cohort.with_name("atlas.nii"), "cv": 2, "repeats": 1, "permutations": 3}
    result = mr.classify(cohort, images="image", features="speed,score", label="kind", **options)
    figures = [panel.figure for panel in mr.brain_report(result).figures]  # at chance, so without its maps
    figures += [mr.plot_slices(result), mr.plot_slices(result, "stability"), mr.plot_glass_brain(result)]
    figures += [mr.plot_regions(result), mr.plot_features(result, "features")]
    assert len(figures) == 9
    for figure in figures:
        assert isinstance(figure, Figure)
        figure.draw_without_rendering()


@pytest.mark.parametrize("turn", [[[0, 1], [1, 1], [2, 1]], [[0, -1], [1, 1], [2, 1]], [[2, -1], [0, 1], [1, -1]]])
def test_the_left_of_the_brain_is_drawn_under_the_l(tmp_path, turn):
    data, table = draw(effect=-8)
    path = write(tmp_path, data, table)
    for name in table.image:
        nib.save(nib.load(tmp_path / name, mmap=False).as_reoriented(turn), tmp_path / name)
    result = mr.classify(save(path.parent, table), images="image", label="group", positive="patient", cv=2, repeats=1)
    for figure, views in ((mr.plot_slices(result, "pattern"), np.s_[:-1]), (mr.plot_glass_brain(result), np.s_[1:3])):
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        pixels, sides = np.asarray(canvas.buffer_rgba())[::-1].astype(int), []
        for axes in figure.axes[views]:
            left, bottom, right, top = map(int, axes.get_window_extent().extents)
            red, _, blue, _ = pixels[bottom:top, left:right].T
            sides += list(np.nonzero((blue > red + 60) & (red < 40))[0] / (right - left))
        assert sides
        assert max(sides) < 0.5
        assert min(figure.axes[views][0].texts, key=lambda text: text.get_position()[0]).get_text() == "L"


def test_the_demo_says_that_it_is_simulated_and_shows_the_truth():
    result = demo_study(n_jobs=1)
    page, maps = mr.brain_report(result), result.maps()
    assert "simulated" in page.notice
    assert [axes.get_ylabel() for axes in page.figures[0].figure.axes[:7:6]] == ["Planted truth", "Pattern"]
    assert page.checks[0].passed
    assert np.corrcoef(maps["truth"].get_fdata().ravel(), maps["pattern"].get_fdata().ravel())[0, 1] > 0.5
