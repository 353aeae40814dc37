"""Surfaces, connectomes, regions, smoothing and clusters, each against what it should achieve.

python -m benchmarks.spaces [regions cost smoothing tfce nulls designs faint cifti connectivity stroke territories]

Times are CPU seconds on one thread. The real data are read from MINDREAD_SHARED.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.mass_univariate._utils import calculate_tfce
from scipy import ndimage, stats

import mindread as mr
from benchmarks.maps import null
from mindread.brain.images.reading import open_image
from mindread.brain.maps.enhancement import enhance
from mindread.brain.simulate import template
from mindread.brain.spaces import Edges, Surface, Volume

AFFINE = np.diag([3.0, 3, 3, 1])
QUICK = {"cv": 5, "repeats": 1}
TESTED = {"cv": 2, "repeats": 1, "permutations": 19}


def shared(name: str) -> Path:
    return Path(os.environ["MINDREAD_SHARED"], "data", name)


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def classify(images, y, **options):
    """From an array of volumes (person, x, y, z), or a list of images."""
    if isinstance(images, np.ndarray):
        images = [nib.Nifti1Image(each.astype("f4"), AFFINE) for each in images]
    table = pd.DataFrame({"participant_id": [f"sub-{n}" for n in range(len(y))], "y": y})
    return mr.classify(table, images=images, label="y", positive=1, n_jobs=1, **options)


def noise(rng, n, shape, sd=1.0):
    values = ndimage.gaussian_filter(rng.standard_normal((n, *shape), "f4"), (0, sd, sd, sd), mode="wrap")
    return values / values.std()


def blocks(shape, side):
    x, y, z = np.indices(shape) // side
    return (1 + x + (x.max() + 1) * (y + (y.max() + 1) * z)).astype(np.int16)


def regions(studies: int) -> None:
    """100 regions of 125 voxels, in 200 people whose images also differ in their overall level."""
    atlas, y = blocks((25, 25, 20), 5), np.arange(200) % 2
    cases = {"one region": (0.2, 0), "everywhere": (0, 0.09), "both": (0.13, 0.07), "none": (0, 0)}
    for case, (focal, spread) in cases.items():
        rows = []
        for seed in range(studies):
            rng = np.random.default_rng(seed)
            data = noise(rng, 200, atlas.shape, 0.7) + rng.normal(0, 0.2, (200, 1, 1, 1))
            field = noise(rng, 1, atlas.shape, 0.7)[0]
            data[y == 1] += focal * (atlas == 37) * (1.5 + field) + spread * field
            options = QUICK | {"seed": seed, "atlas": nib.Nifti1Image(atlas, AFFINE)}
            plain, weighed = (classify(data, y, by_region=each, **options) for each in (False, True))
            scores = [each.scores[name] for name in ("auc", "log_loss") for each in (plain, weighed)]
            rows.append([*scores, weighed.regions.number[0] == 37])
        print(
            "{}: AUC {:.3f} whole, {:.3f} by region; log loss {:.3f}, {:.3f}; first {:.0%}".format(
                case, *np.mean(rows, 0)
            )
        )


def cost(_: int) -> None:
    rng, y, shape = np.random.default_rng(0), np.arange(200) % 2, (29, 24, 24)
    atlas = nib.Nifti1Image(np.arange(np.prod(shape), dtype=np.int16).reshape(shape) // 144 + 1, AFFINE)
    data = noise(rng, 200, shape)
    data[1::2, :4, :4, :4] += 0.5
    classify(data[:30], y[:30], atlas=atlas, by_region=True, **QUICK)
    times = [timed(lambda each=each: classify(data, y, atlas=atlas, by_region=each))[1] for each in (False, True)]
    print(
        f"116 regions, 200 people, 50 folds: {times[0]:.2f} s plain, "
        f"{times[1]:.2f} s by region, {times[1] / times[0]:.1f} times"
    )


def smoothing(studies: int) -> None:
    widths, y = [0, 6, 12], np.arange(60) % 2
    for case, size in (("no effect", 0), ("a wide effect", 0.2)):
        rows = []
        for seed in range(studies):
            data = np.random.default_rng(seed).standard_normal((60, 14, 14, 14), "f4")
            data[1::2, 3:10, 3:10, 3:10] += size
            each = [classify(data, y, smoothing=w, seed=seed, **QUICK).scores["auc"] for w in (*widths, widths)]
            rows.append([*each[:-1], max(each[:-1]), each[-1]])
        print(
            f"{case}: AUC at {widths} mm, the best of them, and chosen in folds:",
            np.mean(rows, 0).round(3),
            "±",
            stats.sem(rows)[-1].round(3),
        )


def tfce(_: int) -> None:
    """A smooth map in the template's brain, at 2 mm."""
    brain, affine = template("t1")
    step = round(2 / abs(affine[0, 0]))
    inside = brain[::step, ::step, ::step] > 0
    statistic = noise(np.random.default_rng(0), 1, inside.shape, 1.5)[0].astype(float) * inside
    positions = np.flatnonzero(inside.ravel("F"))
    graph, flat = Volume(inside.shape, (), 0).graph(positions), statistic.ravel("F")[positions]
    enhance(flat, graph, 0.5)
    ours, fast = timed(lambda: [enhance(flat, graph, 0.5) for _ in range(5)])
    theirs, slow = timed(lambda: calculate_tfce(statistic[..., None], ndimage.generate_binary_structure(3, 1)))
    theirs = np.abs(theirs.ravel("F")[positions]) * np.abs(flat).max() / 100  # nilearn leaves out dh
    print(
        f"{len(flat):,} voxels: largest difference {np.abs(ours[0] - theirs).max() / theirs.max():.1e} of the peak; "
        f"{fast / 5:.3f} s against {slow:.2f} s, {5 * slow / fast:.0f} times"
    )


def flags(result) -> list[bool]:
    return [bool((result.values[0][name] <= 0.05).any()) for name in ("pattern_p", "cluster_p")]


def connectomes() -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
    table = pd.read_csv(shared("connectivity") / "edges.csv.gz")
    y = (table.pop("class") == "MDD").to_numpy(int)
    ends = pd.factorize(np.array([name.split(".") for name in table]).ravel())[0].reshape(-1, 2).T
    matrices = np.zeros((len(table), 78, 78))
    matrices[:, ends[0], ends[1]] = table
    return matrices + matrices.mT, table, y


def nulls(studies: int) -> None:
    """Real images are drawn 30 at a time, and given labels at random."""
    y, mesh = np.arange(30) % 2, Surface.of_overlay((642, 1, 1), "lh.mgh")
    blur, matrices = mesh.blur(25), connectomes()[0][:, :40, :40]
    paths = sorted((shared("stroke") / "lesions").iterdir())[:120]
    lesions = np.array([np.asarray(nib.load(path).dataobj)[::6, ::6, ::6] for path in paths])
    lesions = np.unique(lesions[lesions.any(axis=(1, 2, 3))], axis=0)
    with tempfile.TemporaryDirectory() as folder:

        def on_a_mesh(rng):
            values = np.array([blur(each) for each in rng.standard_normal((30, 642), "f4")])
            mesh.image(values, []).to_filename(path := Path(folder, "lh.stack.mgh"))
            return path

        def real_edges(rng):
            np.save(path := Path(folder, "stack.npy"), rng.permutation(matrices)[:30])
            return path

        cases = {
            "smooth volumes": (lambda rng: noise(rng, 30, (10, 10, 8)), {}),
            "three widths": (lambda rng: noise(rng, 30, (10, 10, 8), 0), {"smoothing": [0, 6, 12]}),
            "a mesh": (on_a_mesh, {}),
            "real connectomes": (real_edges, {}),
            "real lesions": (lambda rng: lesions[rng.permutation(len(lesions))[:30]], {}),
        }
        for case, (draw, options) in cases.items():
            found = [
                flags(classify(draw(np.random.default_rng(seed)), y, seed=seed, **TESTED, **options))
                for seed in range(studies)
            ]
            print(f"{case}: pattern_p and cluster_p flag", np.sum(found, 0), f"of {studies}", flush=True)


def designs(studies: int) -> None:
    for case in ("sites", "block design", "three classes", "regression"):
        count = sum(null(case, seed, "cluster_p") for seed in range(studies))
        print(f"{case}: cluster_p flags {count} of {studies}", flush=True)


def faint(studies: int) -> None:
    found = []
    for seed in range(studies):
        data = noise(np.random.default_rng(seed), 40, (20, 20, 20), 0.7)
        data[1::2, 5:15, 5:15, 5:15] += 0.35
        result = classify(data, np.arange(40) % 2, seed=seed, **TESTED | {"permutations": 39})
        found.append(
            [(result.maps()[name].get_fdata()[5:15, 5:15, 5:15] <= 0.05).mean() for name in ("pattern_p", "cluster_p")]
        )
    print(
        "pattern_p and cluster_p find it in",
        (np.array(found) > 0).sum(0),
        f"of {studies}, and flag",
        np.mean(found, 0).round(4),
    )


def cifti(_: int) -> None:
    axis = nib.cifti2.BrainModelAxis
    models = sum(
        (axis.from_surface(np.arange(29700), 32492, f"Cortex{side}") for side in ("Left", "Right")),
        axis.from_mask(np.ones((32, 32, 31)), "ThalamusLeft", np.eye(4)),
    )
    image = nib.Cifti2Image(np.ones((1, len(models)), "f4"), (nib.cifti2.ScalarAxis(["a"]), models))
    image.nifti_header.set_intent("ConnDenseScalar")
    with tempfile.TemporaryDirectory() as folder:
        nib.save(image, path := Path(folder, "a.dscalar.nii"))
        ours = timed(lambda: [next(open_image(path).read()) for _ in range(20)])[1]
        theirs = timed(lambda: [nib.load(path).get_fdata() for _ in range(20)])[1]
    print(f"20 files of {len(models):,} grayordinates: {ours / theirs:.2f} of nibabel's time")


def connectivity(_: int) -> None:
    matrices, table, y = connectomes()
    assert Edges(78).size == table.shape[1]
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "all.npy"), matrices)
        flat = [mr.cross_validate(table, y, standardise=True, seed=seed, n_jobs=1).scores["auc"] for seed in range(3)]
        own = [classify(path, y, seed=seed).scores["auc"] for seed in range(3)]
        tangent = classify(path, y, tangent=True).scores["auc"]
    print(f"AUC over 3 seeds: {np.mean(flat):.3f} flat, {np.mean(own):.3f} as matrices; tangent, seed 0: {tangent:.3f}")


def stroke(_: int) -> None:
    folder = shared("stroke")
    options = {"images": "image", "label": "severity", "positive": "major", "cv": 5, "repeats": 1, "n_jobs": 1}
    for each in (False, True):
        result = mr.classify(folder / "labels.csv", atlas=folder / "ArterialAtlas136.nii.gz", by_region=each, **options)
        print(
            {name: round(result.scores[name], 3) for name in ("auc", "log_loss")}, result.intervals["auc"], flush=True
        )
    print(result.regions[["region", "share", "share_sd", "share_stability"]].head(6).to_string())


def territories(studies: int) -> None:
    """200 real lesion maps at 5 mm. The label is drawn from the damage to one territory, for each of several."""
    coarse, folder = np.s_[::5, ::5, ::5], shared("stroke")
    lesions = np.array([np.asarray(nib.load(path).dataobj)[coarse] for path in sorted(folder.glob("lesions/*"))[:260]])
    lesions = np.unique(lesions[lesions.any(axis=(1, 2, 3))], axis=0)[-200:]
    atlas = np.rint(nib.load(folder / "ArterialAtlas136.nii.gz").get_fdata()[coarse]).astype(np.int16)
    damaged = {number: lesions[:, atlas == number].sum(axis=1) for number in np.unique(atlas)[1:]}
    causes = {
        "amount": lambda damage, rng: np.sqrt(damage / damage.var() ** 0.5) + rng.normal(0, 0.5, 200) > 0.6,
        "any damage": lambda damage, rng: rng.random(200) < np.where(damage > 0, 0.9, 0.2),
    }
    options = QUICK | {"atlas": nib.Nifti1Image(atlas, AFFINE)}
    for case, cause in causes.items():
        rows = []
        for number in sorted(damaged, key=lambda number: -np.count_nonzero(damaged[number]))[:studies]:
            y = cause(damaged[number], np.random.default_rng(number)) * 1
            results = [classify(lesions, y, by_region=each, **options) for each in (False, True)]
            rows.append([*(each.scores["auc"] for each in results), results[1].regions.number[0] == number])
        print("{}: AUC {:.3f} whole, {:.3f} by region; first {:.0%}".format(case, *np.mean(rows, 0)))


def main() -> None:
    parts = {
        each.__name__: each
        for each in (regions, cost, smoothing, tfce, nulls, designs, faint, cifti, connectivity, stroke, territories)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--studies", type=int, help="of each kind: 200 nulls, 300 designs, 30 smoothing, and else 10")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.studies or {"nulls": 200, "designs": 300, "smoothing": 30}.get(name, 10))


if __name__ == "__main__":
    main()
