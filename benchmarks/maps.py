"""Does the corrected map find a planted effect, and stay silent when there is none?

python -m benchmarks.maps [--studies 300]
"""

import argparse
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage, stats

import mindread as mr
from benchmarks.speed.peers import RESULTS
from mindread.brain.simulate import CENTRE

NULLS = {
    "smooth images": "20 v 20 people",
    "unequal classes": "10 v 30 people",
    "lesions": "binary maps, mostly zeros",
    "sites": "sites differ, and 80% of a site is one class; `strata`, site as a confound",
    "block design": "one 4-D file of autocorrelated volumes; `groups`",
    "three classes": "a map for each",
    "two modalities": "images and features",
    "regression": "a skewed score, with age as a confound",
    "beside an effect": "a strong effect in one corner, and one source that dominates; other voxels are counted",
}
_SHAPE, _PERMUTATIONS = (10, 10, 8), 19


def planted(seed: int, voxel_size: int = 4, permutations: int = 99) -> dict[str, float]:
    """One simulated cohort with loss in the left hippocampus, judged from the maps as nibabel gives them."""
    with tempfile.TemporaryDirectory() as folder:
        table = mr.simulate_cohort(folder, voxel_size=voxel_size, seed=seed)
        options = {"cv": 2, "repeats": 1, "permutations": permutations, "seed": seed, "n_jobs": 1}
        maps = mr.classify(table, images="image", label="group", positive="patient", **options).maps()
        truth = nib.load(Path(folder, "truth.nii.gz")).get_fdata()
    flagged, pattern = maps["pattern_p"].get_fdata() <= 0.05, maps["pattern"].get_fdata()
    points = nib.affines.apply_affine(maps["pattern"].affine, np.argwhere(flagged))
    near = np.linalg.norm(points - CENTRE, axis=1) <= 18
    return {
        "found": near.any(),
        "right side": near.any() and np.median(points[:, 0]) < 0,
        "right sign": near.any() and (pattern[flagged][near] < 0).all(),
        "any voxel flagged outside the loss": not near.all(),
        "share of the planted voxels flagged": flagged[truth < 0].mean(),
    }


def null(case: str, seed: int, test: str = "pattern_p") -> bool:
    """Whether a study flags any voxel or feature on which the label has no effect."""
    rng, n = np.random.default_rng([seed, list(NULLS).index(case)]), 48 if case == "block design" else 40
    data = ndimage.gaussian_filter(rng.normal(size=(n, *_SHAPE)), (0, 1, 1, 1)) + rng.normal(0, 0.05, (n, 1, 1, 1))
    table = pd.DataFrame({"y": np.arange(n) % 2, "run": np.arange(n), "site": np.arange(n) // 20})
    options: dict = {"label": "y", "positive": 1}
    if case == "unequal classes":
        table["y"] = (np.arange(n) < 10).astype(int)
    elif case == "lesions":
        data = (data > np.quantile(data.reshape(n, -1), 0.95, axis=1)[:, None, None, None]).astype(float)
    elif case == "sites":
        table["y"] = (np.arange(n) % 5 == 0).astype(int) ^ table.site
        data = data * (1 + table.site.to_numpy()[:, None, None, None]) + rng.normal(size=(2, *_SHAPE))[table.site]
        options |= {"strata": "site", "confounds": "site"}
    elif case == "block design":
        blocks = np.concatenate([rng.permutation([0, 0, 1, 1]) for _ in range(4)])
        table["y"], table["run"] = np.repeat(blocks, 3), np.arange(n) // 12
        data = ndimage.gaussian_filter1d(data, 1.0, axis=0)
    elif case == "three classes":
        table["y"], options = np.arange(n) % 3, {"label": "y"}
    elif case == "two modalities":
        table[[f"f{at}" for at in range(10)]] = rng.normal(size=(n, 10))
        options |= {"features": "f?"}
    elif case == "regression":
        table["y"], table["age"] = rng.exponential(size=n), rng.uniform(20, 80, n)
        data += np.multiply.outer(table.age.to_numpy() / 100, rng.normal(size=_SHAPE))
        options = {"target": "y", "confounds": "age"}
    elif case == "beside an effect":
        data[:, :, :5] += rng.normal(0, 0.5, (n, 1, 1, 1))
        data[1::2, -2:, -2:, -2:] += 0.6
    with tempfile.TemporaryDirectory() as folder:
        nib.save(nib.Nifti1Image(np.moveaxis(data, 0, -1), np.eye(4)), path := Path(folder, "all.nii"))
        options |= {"images": path, "groups": "run", "cv": 2, "repeats": 1, "seed": seed, "n_jobs": 1}
        result = (mr.regress if "target" in options else mr.classify)(table, permutations=_PERMUTATIONS, **options)
    if case == "beside an effect":
        flagged = result.maps()[test].get_fdata() <= 0.05
        return bool(flagged.sum() > flagged[-2:, -2:, -2:].sum())
    return any((maps[test] <= 0.05).any() for maps in result.values if test in maps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=300, help="null studies of each kind")
    parser.add_argument("--planted", type=int, default=30, help="studies with an effect")
    arguments = parser.parse_args()
    found = pd.DataFrame([planted(seed) for seed in range(arguments.planted)]).mean()
    lines = [f"| In {arguments.planted} studies with a planted loss | |", "|---|---|"]
    lines += [f"| {name} | {share:.0%} |" for name, share in found.items()]
    lines += ["", f"| {arguments.studies} null studies | | Flag any voxel | 95% interval |", "|---|---|---|---|"]
    for case, detail in NULLS.items():
        count = sum(null(case, seed) for seed in range(arguments.studies))
        low, high = stats.binomtest(count, arguments.studies).proportion_ci()
        lines.append(f"| {case} | {detail} | {count / arguments.studies:.1%} | {low:.1%} to {high:.1%} |")
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / "maps.md").write_text("\n".join(lines) + "\n")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
