"""Make the manual's figures and quoted results: `python -m benchmarks.manual [readme] [choices] [brain]`.

A worked study's own examples are run. The figures that they save are copied to docs/images, and the text between each
`<!-- made: NAME -->` and `<!-- end -->` on its page is written again from the results.
"""

import re
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import mindread as mr
from mindread.report.page import Page
from tests.doc_examples import run_examples

DOCS = Path(__file__).parents[1] / "docs"


def quoted(*paragraphs: str) -> str:
    filled = (textwrap.fill(it, 118, break_on_hyphens=False) for it in paragraphs)
    return textwrap.indent("\n\n".join(filled), "> ", lambda line: True).replace("> \n", ">\n")


def first_rows(path: Path, separator: str) -> str:
    table = pd.read_csv(path, sep=separator, dtype=str, nrows=3)
    return "\n".join(f"| {' | '.join(row)} |" for row in [table.columns, ["---"] * table.shape[1], *table.to_numpy()])


def from_report(report: Page) -> dict[str, str]:
    return {"finding": quoted(*report.answer), "methods": quoted(report.methods)}


def choices(folder: Path) -> dict[str, str]:
    fit = mr.load(folder / "fish")
    losses, contrasts = mr.compare(fit), fit.contrasts().dropna().set_index("quantity")
    peak, tolerance = contrasts.loc["peak"], contrasts.loc["tolerance"]
    excess, error = losses["excess"], losses["excess_standard_error"]
    # What the sentences below claim in words.
    assert fit.checks()["passed"].all() and (excess > 2 * error)[["flat observer", "rbf GP"]].all()
    assert peak["adjusted_lower"] * peak["adjusted_upper"] > 0 > tolerance["lower"] * tolerance["upper"]

    def place(pond: str) -> str:
        row = fit.summary(condition=pond).loc["peak"]
        return f"{row['median']:.2f} cm (90% credible interval {row['lower']:.2f} to {row['upper']:.2f})"

    def difference(row: pd.Series) -> str:
        sign = 1 if row["condition"] == "large" else -1
        lower, upper = sorted(sign * row[["adjusted_lower", "adjusted_upper"]])
        return f"{sign * row['difference']:.2f} cm, adjusted 95% interval {lower:.2f} to {upper:.2f}"

    results = (
        f"People came to expect the fish of their own pond. The most expected height was {place('small')} for the "
        f"pond of small fish, and {place('large')} for the pond of large fish (difference {difference(peak)}). "
        f"Tolerance did not clearly differ between the groups (difference {difference(tolerance)}). On left-out "
        f"trials, the observer's log loss was {losses.loc['observer', 'log_loss']:.3f} nats a trial. It was "
        f"{excess['flat observer']:.3f} higher with a flat distribution (standard error {error['flat observer']:.3f}), "
        f"and {excess['rbf GP']:.3f} higher for a model-free Gaussian process (standard error {error['rbf GP']:.3f}). "
        "We found no drift over the session, and no effect of the previous trial."
    )
    texts = {"table": first_rows(folder / "data" / "p01.csv", ","), "results": quoted(results.replace(" -", " −"))}
    return texts | from_report(mr.choices_report(fit, comparison=losses))


def brain(folder: Path) -> dict[str, str]:
    result = mr.load(folder / "study")
    added, cluster = result.added_value.loc["auc"], result.clusters.iloc[0]
    assert added["lower"] > 0 > cluster["pattern"]  # as the sentences below claim in words

    def score(name: str) -> str:
        lower, upper = result.intervals[name]
        return f"{result.scores[name]:.2f} (95% CI {lower:.2f} to {upper:.2f})"

    results = (
        f"Grey matter improved the classification of patients beyond age and site. The cross-validated AUC rose from "
        f"{added['confounds']:.2f} to {added['both']:.2f} (difference {added['difference']:.2f}, 95% CI "
        f"{added['lower']:.2f} to {added['upper']:.2f}; permutation p = {added['p']:.3f}). With age and site removed "
        f"from the images, the AUC was {score('auc')}, the sensitivity {score('sensitivity')} and the specificity "
        f"{score('specificity')}. Patients had less grey matter in a cluster of {cluster['n_voxels']} voxels, which "
        f"peaked at MNI {cluster['x']:.1f}, {cluster['y']:.1f}, {cluster['z']:.1f} mm (p = {cluster['p']:.3f}, "
        "corrected for the family-wise error over voxels)."
    )
    table = first_rows(folder / "cohort" / "participants.tsv", "\t")
    return {"table": table, "results": quoted(results.replace(" -", " −"))} | from_report(mr.brain_report(result))


def worked_study(page: Path, texts_from: Callable[[Path], dict[str, str]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if (finished := run_examples(page, folder)).returncode:
            sys.exit(finished.stderr)
        texts = texts_from(Path(folder))
        for picture in Path(folder).glob("*.png"):
            shutil.copy(picture, DOCS / "images")
    made = re.compile(r"(<!-- made: (\w+) -->).*?(<!-- end -->)", re.DOTALL)
    text = made.sub(lambda it: f"{it[1]}\n\n{texts[it[2]]}\n\n{it[3]}", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


def readme() -> None:
    fit, study = mr.demo()
    density = mr.plot_density(fit, truth=fit.trials[0].truth)
    density.set_size_inches(7, 3.3)
    density.savefig(DOCS / "images" / "choices.png", dpi=110)
    mr.plot_slices(study, ["truth", "pattern"]).savefig(DOCS / "images" / "brain.png", dpi=80)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["readme", "choices", "brain"]:
        if name == "readme":
            readme()
        else:
            worked_study(DOCS / f"{name}-study.md", {"choices": choices, "brain": brain}[name])
