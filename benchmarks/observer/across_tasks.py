"""One distribution behind two tasks: predicting one from the other, fitting both, and telling two observers apart."""

import numpy as np

import mindread as mr
from benchmarks.observer.common import FISH, excess_loss, misplaced, peaked, points_over, run_all, show

TASKS = ("preference", "discrimination")


def both_tasks(seed, n_trials=400):
    observer, other = peaked(2, 1, 0.05, seed, bounds=FISH[0]), peaked(3, 1, 0.04, seed, bounds=FISH[0])
    sets = {task: mr.simulate(observer, task, n_trials, seed=2 * seed + at) for at, task in enumerate(TASKS)}
    fits = {name: mr.fit(trials, bounds=FISH) for name, trials in (sets | {"both": list(sets.values())}).items()}
    points, test, found = points_over(FISH), mr.random_trials("preference", 1000, FISH, seed=999), {}
    for name, fit in fits.items():
        draws, table = fit.density(points).values.reshape(-1, len(points)), fit.summary()
        found[name] = [
            np.ptp(np.quantile(draws, [0.05, 0.95], axis=0), axis=0).mean(),
            misplaced(draws.mean(axis=0), observer.density(points)),
            table["upper"]["noise_sd"] - table["lower"]["noise_sd"],
            excess_loss(observer.predict(test), fit.predict(test)),
        ]
    unlike = mr.fit(mr.simulate(other, "preference", n_trials, seed=seed), bounds=FISH)
    return found | {
        "chance": excess_loss(observer.predict(test), np.full((1000, 2), 0.5)),
        "same observer": mr.divergence(fits["preference"], fits["discrimination"]),
        "another observer": mr.divergence(unlike, fits["discrimination"]),
    }


def main(repeats=10):
    runs = run_all(both_tasks, [(seed,) for seed in range(repeats)], ["seed"])

    def means(names, columns):
        return runs[names].apply(lambda column: np.mean(list(column), axis=0)).set_axis(columns).T

    columns = [
        "width of the density's band",
        "misplaced",
        "width of the noise SD's interval",
        "excess loss in preference",
    ]
    show(means(["preference", "discrimination", "both"], columns).rename_axis("fitted"))
    print(f"\nGuessing has an excess loss of {runs['chance'].mean():.3f}.")
    show(
        means(["same observer", "another observer"], ["bits", "lower", "upper", "if the same"]).rename_axis(
            "preference fit of"
        ),
        "Divergence from the discrimination fit",
    )


if __name__ == "__main__":
    main()
