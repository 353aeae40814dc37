"""The report on a planned study."""

from pathlib import Path
from typing import Any

import pandas as pd

from mindread.choices.experiments.planning import ERRORS
from mindread.files.writers import write_tsv
from mindread.report.choices.figures import plot_plan
from mindread.report.page import Check, Listing, Page, Panel

_ENOUGH = 0.8


def mean_errors(plan: pd.DataFrame) -> pd.DataFrame:
    """Or, with an effect, the mean power and the share of studies that detected it."""
    names = [name for name in ERRORS if name != "population_error" or plan["participants"].max() > 1]
    names = ["power", "detected", "estimate"] if "power" in plan else names
    return plan.groupby(["participants", "n_trials"], as_index=False)[names].mean()


def write_plan(plan: pd.DataFrame, folder: Path, command: str | None = None) -> None:
    means = mean_errors(plan)
    answer, title, caption, measure = _of_power(means) if "power" in plan else _of_errors(means)
    write_tsv(folder / "plan.tsv", plan)
    converged = plan["converged"]
    Page(
        title="How many trials and people",
        answer=answer,
        figures=[Panel(f"{title} against size", plot_plan(plan), caption)],
        tables=[
            Listing(
                f"Mean {title.lower()}",
                means.rename(columns=lambda name: name.replace("_", " ")),
                "The figure's dots. plan.tsv has every simulated study.",
            )
        ],
        checks=[Check("Convergence", bool(converged.all()), f"{converged.sum()} of {len(plan)} fits converged.")],
        methods=(
            f"For each size we simulated {plan['repeat'].max()} studies with stimuli uniform over the bounds, "
            f"and fitted them with partial pooling. {measure}"
        ),
        command=command,
        notice="These data are simulated. Real people may be noisier than the model allows.",
    ).save(folder / "report.html")


def _size(row: Any) -> str:
    return f"{row.participants} {'person' if row.participants == 1 else 'people'} and {row.n_trials:,} trials each"


def _of_errors(means: pd.DataFrame) -> tuple[list[str], str, str, str]:
    """The answer, what is measured, the figure's caption, and how it was measured."""
    sizes = [
        f"With {_size(row)}, an estimate misplaces {row.density_error:.0%} of a person's distribution, "
        f"and a predicted probability is off by {row.choice_error:.3f} on average."
        for row in means.iloc[sorted({0, len(means) - 1})].itertuples()
    ]
    return (
        [" ".join(sizes), "Take the smallest study whose error is below the effect that you want to see."],
        "Error",
        "Dots are means, and bars hold 80% of simulated studies.",
        "A distribution's error is the total variation distance between its posterior mean and the truth inside the "
        "bounds. Categorisation does not determine each distribution, so for that task go by the error in predicted "
        "choices.",
    )


def _of_power(means: pd.DataFrame) -> tuple[list[str], str, str, str]:
    by_cost: list[Any] = list(
        means.iloc[(means["participants"] * means["n_trials"]).argsort(kind="stable")].itertuples()
    )
    if enough := next((row for row in by_cost if row.power >= _ENOUGH), None):
        finding = (
            f"Of these sizes, the one with the fewest trials in all that has {_ENOUGH:.0%} power is {_size(enough)}"
        )
    else:
        enough = next(means.nlargest(1, "power").itertuples())
        finding = f"None of these sizes has {_ENOUGH:.0%} power. The best is {_size(enough)}"
    return (
        [
            f"{finding}, with a power of about {enough.power:.0%}.",
            "That is for one effect, named beforehand. A report's claims allow for all the effects in a fit, and so "
            "need more.",
        ],
        "Power",
        "Dots are means, and bars are two standard errors over the simulated studies.",
        "An effect is detected if its 95% interval leaves out 0 on the right side. Each study's power is that of a "
        "normal test of the true effect, with the standard error that its interval implies.",
    )
