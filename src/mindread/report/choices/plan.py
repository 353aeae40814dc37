"""The report on a planned study."""

from pathlib import Path

import pandas as pd

from mindread.choices.experiments.planning import ERRORS
from mindread.files.writers import write_tsv
from mindread.report.choices.figures import plot_plan
from mindread.report.page import Check, Listing, Page, Panel


def mean_errors(plan: pd.DataFrame) -> pd.DataFrame:
    names = [name for name in ERRORS if name != "population_error" or plan["participants"].max() > 1]
    return plan.groupby(["participants", "n_trials"], as_index=False)[names].mean()


def write_plan(plan: pd.DataFrame, folder: Path, command: str | None = None) -> None:
    means = mean_errors(plan)
    sizes = [
        f"With {row.participants} {'person' if row.participants == 1 else 'people'} and {row.n_trials:,} trials each, "
        f"an estimate misplaces {row.density_error:.0%} of a person's distribution, "
        f"and a predicted probability is off by {row.choice_error:.3f} on average."
        for row in means.iloc[sorted({0, len(means) - 1})].itertuples()
    ]
    write_tsv(folder / "plan.tsv", plan)
    Page(
        title="How many trials and people",
        answer=[" ".join(sizes), "Take the smallest study whose error is below the effect that you want to see."],
        figures=[
            Panel("Error against size", plot_plan(plan), "Dots are means, and bars hold 80% of simulated studies.")
        ],
        tables=[
            Listing(
                "Mean errors",
                means.rename(columns=lambda name: name.replace("_", " ")),
                "The figure's dots. plan.tsv has every simulated study.",
            )
        ],
        checks=[
            Check(
                "Convergence",
                bool(plan["converged"].all()),
                f"{plan['converged'].sum()} of {len(plan)} fits converged.",
            )
        ],
        methods=(
            f"For each size we simulated {plan['repeat'].max()} studies with stimuli uniform over the bounds, "
            "and fitted them with partial pooling. A distribution's error is the total variation distance between its "
            "posterior mean and the truth inside the bounds. Categorisation does not determine each distribution, so "
            "for that task go by the error in predicted choices."
        ),
        command=command,
        notice="These data are simulated. Real people may be noisier than the model allows.",
    ).save(folder / "report.html")
