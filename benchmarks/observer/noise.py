"""Noise by condition on real data, each person apart. Differences in log loss leave out one trial at a time."""

import numpy as np
import pandas as pd

from benchmarks.observer.common import bounds_of, heading, orientation, people, run_all, show
from mindread.choices.checking.comparison import left_out_loss
from mindread.choices.fitting import fit_quietly

DATA = {
    "orientation A": (orientation, {"where": "task=A"}, "reliability_level"),
    "orientation B": (orientation, {"where": "task=B"}, "reliability_level"),
    "heading": (heading, {"where": None}, "visual_noise_level"),
}
SIDES = {"orientation A": {"boundary": 0}, "orientation B": {"lower": -1, "upper": 1}}


def person(name, number):
    read, options, column = DATA[name]
    fits = [
        fit_quietly(people(trials)[number], bounds_of(trials))
        for trials in (read(**options), read(**options, noise_by=column))
    ]
    medians = fits[1].summary()["median"].filter(regex="noise_sd|boundary")
    gain = left_out_loss(fits[0]) - left_out_loss(fits[1])
    converged = sum(fit.converged for fit in fits)
    return {"gain": gain, "names": list(medians.index), "medians": medians.values, "converged": converged}


def boundary(row, level, side):
    """The person's only boundary (side 0), or their nearest below or above 0."""
    values = np.array(
        [
            value
            for name, value in zip(row["names"], row["medians"], strict=True)
            if "boundary" in name and f"[{level}]" in name
        ]
    )
    values = values[np.sign(values) == side] if side else values
    return values[np.abs(values).argmin()] if len(values) else np.nan


def main():
    for name, (read, options, _) in DATA.items():
        runs = run_all(person, [(name, at) for at in range(len(people(read(**options))))], ["data", "person"])
        noise = pd.DataFrame(
            [pd.Series(row["medians"], row["names"]).filter(like="noise") for _, row in runs.iterrows()]
        )
        table = noise.median().rename(lambda name: name[9:-1]).to_frame("noise SD").rename_axis("level")
        for column, side in SIDES.get(name, {}).items():
            found = pd.DataFrame(
                {level: [boundary(row, level, side) for _, row in runs.iterrows()] for level in table.index}
            )
            table[column], table[f"people with {column}"] = found.median(), found.count()
        gain, better = np.concatenate(list(runs["gain"])), sum(each.mean() > 0 for each in runs["gain"])
        title = (
            f"{name}: log loss falls by {gain.mean():.4f} ± "
            f"{gain.std() / len(gain) ** 0.5:.4f}, and in {better} of {len(runs)} people"
        )
        show(table, f"{title}; {runs['converged'].sum()} of {2 * len(runs)} fits converged", 2)


if __name__ == "__main__":
    main()
