"""Whole studies on real data, and how near a saved model comes to the exact one.

MINDREAD_SHARED=... python -m benchmarks.studies [stroke] [abide] [haxby] [decoder] [saved] [curved] [untidy]

Each study's report is left in benchmarks/results/studies.
"""

import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import sparse

import mindread as mr
from benchmarks.speed.peers import RESULTS
from mindread.brain.findings.wording import SCORE_NAMES
from mindread.brain.result import BrainResult
from mindread.decoding.covariates import confound_maps
from mindread.gp.link import probabilities
from mindread.report.brain.report import write_brain

DATA = Path(os.environ.get("MINDREAD_SHARED", "")) / "data"
SEVERITY = {"images": "image", "label": "severity", "positive": "major"}
THICKNESS = {"features": "?h_*", "label": "DX_GROUP", "positive": 1}
AGE = {"features": "?h_*", "target": "AGE_AT_SCAN"}


def exact_latent(
    result: BrainResult, old: Sequence, new: Sequence, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The final model's latent mean and variance (row, output) for new people, from every training image.

    `old` and `new` hold each modality's (row, position) values, dense or sparse, and `design` is the new people's.
    """
    fits, n = result.study.fits, result.n_samples
    clean = np.eye(n + len(design))
    clean[:, :n] -= np.vstack([fits.design, design]) @ fits.regressor
    kernels = []
    for modality, ours, theirs in zip(result.modalities, old, new, strict=True):
        if sparse.issparse(ours):
            x = sparse.vstack([ours, theirs]).tocsc()
            pieces = (x[:, start : start + 20_000].toarray() for start in range(0, x.shape[1], 20_000))
            product = sum((piece @ piece.T).astype(float) for piece in pieces)  # exact, for counts of voxels
        else:
            x = np.vstack([ours, theirs]) / (1 if modality.space else fits.scales[modality.name])
            product = (x - x[0]) @ (x - x[0]).T
        kernels.append(clean @ product @ clean.T)
    for each in confound_maps(fits.confounds, fits.design) if fits.baseline else ():
        terms = (np.vstack([fits.design, design]) - fits.design.mean(axis=0)) @ each
        kernels.append(terms @ terms.T)
    means, variances = [], []
    for posterior in fits.posteriors:
        kernel = np.tensordot(posterior.signal_variances, kernels, 1) + posterior.bias_variance
        cross = kernel[n:, :n]
        means.append(cross @ posterior.alpha + posterior.centre)
        root = np.sqrt(posterior.site_precision)
        solved = np.linalg.solve(np.eye(n) + root[:, None] * kernel[:n, :n] * root, (cross * root).T)
        variances.append(kernel.diagonal()[n:] - np.vecdot(cross * root, solved.T))
    return np.column_stack(means), np.column_stack(variances)


def exact_and_saved(
    call: Callable[..., BrainResult], table: pd.DataFrame, **options: object
) -> tuple[pd.DataFrame, pd.DataFrame, BrainResult, int]:
    """Predict every fourth row from the others: as a fold, which is exact, and by a model that was saved and loaded.

    Also give that model's result, and the size of its file.
    """
    test = np.arange(len(table)) % 4 == 0
    exact = call(table, cv=[(~test, test)], **options).predictions.query("row % 4 == 1").reset_index(drop=True)
    result = call(table[~test], cv=2, repeats=1, **options)
    with tempfile.TemporaryDirectory() as folder:
        result.save(path := Path(folder, "model.nc"))
        return exact, mr.load(path).predict(table[test]).predictions, result, path.stat().st_size


def rows(name: str, result: BrainResult) -> Iterator[str]:
    folder = RESULTS / "studies" / "_".join(name.replace(",", "").split())
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    write_brain(result, folder)
    main = result.study.main_score
    low, high = result.intervals[main]
    others = {"binary": ["balanced_accuracy", "bits"], "multiclass": ["auc", "bits"], "regression": ["mae", "coverage"]}
    notes = [f"{SCORE_NAMES[score]} {result.scores[score]:.2f}" for score in others[result.kind]]
    notes += [f"p = {result.p_values[main]:.2g}"] if result.p_values else []
    notes += [f"{other}: {value:.3f}" for other, value in result.study.comparisons[main].items()]
    score = f"{SCORE_NAMES[main]} {result.scores[main]:.3f} ({low:.3f} to {high:.3f})"
    yield f"| {name} | {result.n_samples:,} | {score} | {'; '.join(notes)} |"


def stroke() -> Iterator[str]:
    table, atlas = DATA / "stroke/labels.csv", DATA / "stroke/ArterialAtlas136.nii.gz"
    yield from rows("stroke severity", mr.classify(table, **SEVERITY, atlas=atlas))
    yield from rows("stroke severity, less lesion volume", mr.classify(table, **SEVERITY, confounds="lesion_voxels"))
    yield from rows("stroke NIHSS", mr.regress(table, images="image", target="nihss", atlas=atlas))


def abide() -> Iterator[str]:
    table, sites = DATA / "abide/abide_thickness.csv", {"groups": "SITE_ID", "cv": "loo", "permutations": 199}
    yield from rows("abide", mr.classify(table, **THICKNESS))
    yield from rows(
        "abide by site, less age and sex", mr.classify(table, **THICKNESS, **sites, confounds="AGE_AT_SCAN,SEX")
    )
    yield from rows("abide age", mr.regress(table, **AGE))
    yield from rows("abide age, rbf", mr.regress(table, **AGE, kernel="rbf"))
    result = mr.regress(table, **AGE, confounds="SITE_ID", strata="SITE_ID")
    yield from rows("abide age, with site", result)
    yield f"| | | | Least coverage in a site {result.study.site_scores.coverage.min():.0%} |"


def haxby_table() -> pd.DataFrame:
    table = pd.read_csv(DATA / "haxby/attributes_literal.txt", sep=" ", names=["category", "run"])
    return table.assign(category=table.category.where(table.category != "rest"), image=DATA / "haxby/bold.nii.gz")


def classify_haxby(table: pd.DataFrame, **options: object) -> BrainResult:
    by_run = {"groups": "run", "cv": "loo", "standardise_within": "run", "mask": DATA / "haxby/mask.nii.gz"}
    return mr.classify(table, images="image", label="category", **by_run | options)


def haxby_values(table: pd.DataFrame) -> np.ndarray:
    """(x, y, z, volume), z-scored within runs."""
    data = nib.load(DATA / "haxby/bold.nii.gz").get_fdata()
    for run in table.groupby("run").indices.values():
        data[..., run] -= data[..., run].mean(axis=-1, keepdims=True)
        data[..., run] /= np.maximum(data[..., run].std(axis=-1, keepdims=True), 1e-12)
    return data


def haxby() -> Iterator[str]:
    yield from rows("haxby by run", classify_haxby(haxby_table()))


def decoder() -> Iterator[str]:
    from nilearn.decoding import Decoder
    from sklearn.model_selection import GroupKFold, LeaveOneGroupOut

    table = haxby_table()
    mask, shown = nib.load(DATA / "haxby/mask.nii.gz"), table.category.notna().to_numpy()
    data, y, runs = haxby_values(table)[..., shown], table.category[shown].to_numpy(str), table.run[shown].to_numpy()
    right = 0
    # Decoder's own cv_scores_ are of one class against the rest, and of its best setting on the test fold.
    for train, test in LeaveOneGroupOut().split(y, y, runs):
        with warnings.catch_warnings(action="ignore"):
            decoder = Decoder(mask=mask, standardize=None, cv=GroupKFold(3), screening_percentile=100)
            decoder.fit(nib.Nifti1Image(data[..., train], mask.affine), y[train], groups=runs[train])
            right += (decoder.predict(nib.Nifti1Image(data[..., test], mask.affine)) == y[test]).sum()
    yield f"| haxby by run, nilearn's Decoder | {len(y)} | Balanced accuracy {right / len(y):.3f} | |"


def saved() -> Iterator[str]:
    """Train on some rows, save, load, and predict the others."""

    def compare(name: str, result: BrainResult, table: pd.DataFrame, values: list, design: np.ndarray) -> str:
        with tempfile.TemporaryDirectory() as folder:
            result.save(path := Path(folder, "model.nc"))
            frame, size = mr.load(path).predict(table).predictions, path.stat().st_size
        frame = frame[frame.label.notna()]
        expected = probabilities(*exact_latent(result, values[:1], values[1:], design), result.model.calibration)
        found = frame.filter(like="probability_") if result.kind == "multiclass" else frame[["probability"]]
        errors = np.abs(found.to_numpy() - expected[:, -found.shape[1] :])
        counts = f"{result.n_samples} | {len(frame)} | {size / 1e6:.1f}"
        return f"| {name} | {counts} | {errors.mean():.5f} | {errors.max():.4f} | {frame.far.mean():.1%} |"

    yield "\n| Saved model | Trained on | Applied to | File (MB) | Mean error | Largest error | Flagged as far |"
    yield "|---|---|---|---|---|---|---|"
    table = pd.read_csv(DATA / "stroke/labels.csv").dropna(subset="severity")
    table["image"] = [DATA / "stroke" / name for name in table.image]
    parts = table[np.arange(len(table)) % 4 > 0], table[::4]
    result = mr.classify(parts[0], **SEVERITY, cv=2, repeats=1)
    mask = result.modalities[0].positions
    lesions = [
        sparse.vstack(
            [sparse.csr_array(nib.load(p).dataobj[...].ravel("F")[None, mask], dtype="f4") for p in part.image]
        )
        for part in parts
    ]
    yield compare("stroke", result, parts[1], lesions, np.ones((len(parts[1]), 1)))

    table = pd.read_csv(DATA / "abide/abide_thickness.csv")
    for name, parts in (
        ("abide", (table[table.index % 4 > 0], table[::4])),
        ("abide, few", (table[::12], table[1::4])),
    ):
        result = mr.classify(parts[0], **THICKNESS, confounds="AGE_AT_SCAN,SEX", cv=2, repeats=1)
        values = [part[list(result.modalities[0].features)].to_numpy() for part in parts]
        yield compare(name, result, parts[1], values, result.confounds.design(parts[1], len(parts[1])))

    table = haxby_table()
    table["image"] = [f"{path},{number}" for number, path in enumerate(table.image, 1)]
    result = classify_haxby(table[table.run < 9], cv=2, repeats=1)
    data = haxby_values(table).reshape(-1, len(table), order="F")[result.modalities[0].positions].T
    values = [data[table.category.notna() & runs] for runs in (table.run < 9, table.run >= 9)]
    yield compare("haxby", result, table[table.run >= 9], values, np.ones((len(values[1]), 1)))


def curved() -> Iterator[str]:
    yield "\n| Saved RBF model | File (MB) | Mean error | Largest | Of the SD | Exact, saved | Own estimate, true |"
    yield "|---|---|---|---|---|---|---|"
    thickness, lesions = pd.read_csv(DATA / "abide/abide_thickness.csv"), pd.read_csv(DATA / "stroke/labels.csv")
    lesions = lesions.assign(image=[DATA / "stroke" / name for name in lesions.image]).dropna(subset="nihss")
    for name, table, options in (
        ("abide age", thickness, AGE),
        ("abide age, with site", thickness, AGE | {"confounds": "SITE_ID"}),
        ("stroke NIHSS", lesions, {"images": "image", "target": "nihss"}),
    ):
        exact, found, result, size = exact_and_saved(mr.regress, table, kernel="rbf", **options)
        errors, maes = (
            (found.predicted - exact.predicted).abs(),
            [(f.predicted - f.observed).abs().mean() for f in (exact, found)],
        )
        true = np.sqrt((errors**2).mean() / (exact.sd**2).mean())
        yield (
            f"| {name} | {size / 1e6:.1f} | {errors.mean():.3f} | {errors.max():.2f} | "
            f"{(found.sd / exact.sd - 1).abs().mean():.1%} | MAE {maes[0]:.2f}, {maes[1]:.2f} | "
            f"{result.model.error:.2f}, {true:.2f} |"
        )


def untidy() -> Iterator[str]:
    """Cells that are missing at random, and each large site held out and shifted by 0.2 mm."""
    table, rng = pd.read_csv(DATA / "abide/abide_thickness.csv"), np.random.default_rng(0)
    thickness = table.filter(regex="^.h_")
    yield "\n| Cells missing | Rows kept | Complete rows | MAE of age | Coverage |\n|---|---|---|---|---|"
    for share in (0, 0.01, 0.1):
        holed = thickness.mask(rng.random(thickness.shape) < share)
        result = mr.regress(table.assign(**holed), **AGE)
        scores = f"{result.scores['mae']:.2f} | {result.scores['coverage']:.1%}"
        yield f"| {share:.0%} | {result.n_samples} | {len(holed.dropna())} | {scores} |"

    yield "\n| New site | MAE of age | Coverage, and least in a site | Far | Sensitivity | Specificity |"
    yield "|---|---|---|---|---|---|"
    found = {"as it is": [], "shifted": [], "shifted, with controls": []}
    for site in table.SITE_ID.value_counts().loc[lambda counts: counts >= 50].index:
        here, options = site == table.SITE_ID, {"confounds": "SITE_ID", "repeats": 1}
        models = mr.regress(table[~here], **AGE, **options), mr.classify(table[~here], **THICKNESS, **options)
        for name, frames in found.items():
            new = table.assign(**thickness + (0 if name == "as it is" else 0.2))[here]
            age, autism = (
                m.predict(new, controls="DX_GROUP=2" if "controls" in name else None).predictions for m in models
            )
            frames.append(age.assign(site=site, label=autism.label, right=autism.label == autism.predicted))
    for name, frames in found.items():
        frame = pd.concat(frames, ignore_index=True)
        covered, right = frame.observed.between(frame.lower, frame.upper), frame.groupby("label").right.mean()
        yield (
            f"| {name} ({len(frames)} sites, {len(frame)} rows) | "
            f"{(frame.predicted - frame.observed).abs().mean():.2f} | "
            f"{covered.mean():.0%}, {covered.groupby(frame.site).mean().min():.0%} | "
            f"{frame.far.mean():.0%} | {right['1']:.2f} | {right['2']:.2f} |"
        )


def main() -> None:
    if not os.environ.get("MINDREAD_SHARED"):
        print("Skipped: MINDREAD_SHARED is not set.")
        return
    parts = {part.__name__: part for part in (stroke, abide, haxby, decoder, saved, curved, untidy)}
    names = sys.argv[1:] or list(parts)
    lines = (
        ["| Study | Rows | Score (95% interval) | Also |", "|---|---|---|---|"] if names[0] in list(parts)[:4] else []
    )
    print(*lines, sep="\n")
    for line in (line for name in names for line in parts[name]()):
        print(line, flush=True)
        lines.append(line)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / "studies.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
