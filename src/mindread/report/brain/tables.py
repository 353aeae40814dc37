"""The tables of the brain report."""

import pandas as pd

from mindread.brain.findings import wording
from mindread.brain.findings.digest import predictive_words, reported_predictive_values
from mindread.brain.findings.verdict import at_chance
from mindread.brain.findings.wording import in_sentence, score_names, sources
from mindread.brain.result import BrainResult
from mindread.report.page import Listing

_MOST_ROWS = 40
_ENDS = {"lower": "from", "upper": "to"}


def tables(result: BrainResult) -> list[Listing]:
    parts = (_participants, _added_value, _scores, _predictive_values, _sites, _modalities, _places, _edges)
    return [listing for part in parts for listing in part(result)]


def _by_score(result: BrainResult, table: pd.DataFrame) -> pd.DataFrame:
    names = score_names(result)
    table = table.loc[[name for name in names if name in table.index]].dropna(axis=1, how="all")
    return table.rename(index=names, columns=_ENDS).rename_axis("").reset_index()


def _participants(result: BrainResult) -> list[Listing]:
    if result.participants is None:
        return []
    cells: dict[str, dict[tuple[str, str], str]] = {}
    repeats = result.identified is not None and result.identified.n_people < result.n_samples
    are_people = not repeats and bool(result.identified and result.identified.how)
    for group, rows in result.participants.groupby("group", sort=False):
        column, total = cells.setdefault(str(group), {}), rows.n[rows.kind == "rows"].item()
        for row in rows.to_dict("records"):
            kind, variable, n = row["kind"], row["variable"], row["n"]
            if kind == "rows" or (kind == "people" and repeats):
                column[kind, "Number" if are_people else kind.capitalize()] = f"{n:,}"
            elif kind == "quantity":
                column[kind, f"{variable}, mean (SD)"] = _mean_and_sd(row["mean"], row["sd"])
            elif kind != "people":
                name = f"{variable}: {row['level']}" if kind == "level" else f"Lacking some or all of {variable}"
                column[kind, name] = f"{n:,} ({n / total:.0%})"
    table = pd.DataFrame(cells).droplevel(0)
    if result.classes:
        table = table.rename(columns=dict(zip(result.classes, wording.spoken(result), strict=True)))
    table.insert(0, "", table.index, allow_duplicates=True)
    caption = "Those who were analysed." if are_people else "What was analysed, counted by rows of the table."
    return [Listing("Participants", table, caption)]


def _mean_and_sd(mean: float, sd: float) -> str:
    """Both to the SD's third figure."""
    exponent = int(f"{sd if sd > 0 else mean:.2e}".partition("e")[2])
    form = f"z,.{max(2 - exponent, 0)}f"
    return f"{mean:{form}} ({sd:{form}})".replace("-", "−").replace("nan", "–")


def _added_value(result: BrainResult) -> list[Listing]:
    if result.added_value is None:
        return []
    inputs = sources(result)
    names = {"confounds": "confounds alone", "both": f"with {inputs}"}
    errors = "the log loss and the Brier score" if result.classes else "the errors and the log loss"
    caption = (
        f"Two models, tested on the same folds. The difference is paired by person, with its 95% interval. "
        f"Lower is better for {errors}."
    )
    return [Listing(f"What {inputs} add", _by_score(result, result.added_value.rename(columns=names)), caption)]


def _scores(result: BrainResult) -> list[Listing]:
    table = pd.DataFrame(result.intervals, list(_ENDS)).T
    table.insert(0, "score", pd.Series(result.scores))
    table["p"] = pd.Series(wording.own_p_values(result), dtype=float)
    others = result.study.comparisons[list(result.scores)].T
    if result.added_value is not None:
        others = others.drop(columns="confounds only")
    if wording.has_confounds_in_model(result):
        others = others.rename(columns=lambda name: name.removesuffix("alone") + "and confounds")
    caption = f"Of held-out predictions, with 95% intervals. {wording.whose_scores(result)}".strip()
    return [Listing("Scores", _by_score(result, pd.concat([table, others], axis=1)), caption)]


def _predictive_values(result: BrainResult) -> list[Listing]:
    if result.kind != "binary" or (at_chance(result) and not result.settings.get("prevalence")):
        return []
    values, (negative, positive) = reported_predictive_values(result), wording.spoken(result)
    origins = ["as stated", "in this sample"][-len(values) :]
    rows = [
        [f"{100 * share:.3g}% ({origin})", *predictive_words(values.iloc[at])]
        for at, (origin, share) in enumerate(zip(origins, values.index, strict=True))
    ]
    table = pd.DataFrame(rows, columns=["prevalence", "positive predictive value", "negative predictive value"])
    caption = (
        f"The first is how often a call of {positive} is right, and the second a call of {negative}, in a population "
        "where this share is positive. They follow from the sensitivity and specificity above, so hold only for people "
        "like these. A test of no use has the prevalence itself as its positive predictive value."
    )
    caption += wording.whose_model(result)
    if len(values) == 1:
        caption += " For a clinic or a population, give its share as --prevalence."
    return [Listing("Predictive values", table, caption)]


def _sites(result: BrainResult) -> list[Listing]:
    sites, main, names = result.study.site_scores, result.study.main_score, score_names(result)
    if sites is None:
        return []
    others = {"binary": ["sensitivity", "specificity"], "multiclass": ["auc"], "regression": ["mae", "coverage"]}
    columns = [name for name in ("n_samples", main, *_ENDS, *others[result.kind]) if name in sites]
    table, site = sites[columns].rename(columns=names | _ENDS | {"n_samples": "rows"}), wording.site_column(result)
    table = table.sort_index(key=lambda labels: pd.to_numeric(labels, errors="coerce"), kind="stable")  # 9 before 10
    table.insert(0, site, list(map(str, table.index)), allow_duplicates=True)
    caption = "Each among its own rows"
    caption += f", with the 95% interval of the {in_sentence(names[main])}." if "lower" in sites else "."
    if wording.has_confounds_in_model(result):
        caption += f" The error and the coverage are of the confounds and {sources(result)} together."
    if table.isna().any(axis=None):
        caption += " A dash stands where there are too few rows, or too few labels."
    return [Listing(f"Scores by {site}", *_head(table, caption, "summary.json"))]


def _modalities(result: BrainResult) -> list[Listing]:
    if len(result.modalities) < 2:
        return []
    rows = [(m.name, m.source, len(m.positions), result.study.modality_shares[m.name]) for m in result.modalities]
    caption = "The share of the signal's variance that the evidence gave to each modality."
    return [Listing("Modalities", pd.DataFrame(rows, columns=["name", "source", "size", "share"]), caption)]


def _places(result: BrainResult) -> list[Listing]:
    clusters = "Touching points with a corrected p of 0.05 or less, at their peaks. Any x, y and z are in millimetres."
    order = "their share of the absolute weights" if "weight_share" in result.regions else "the size of their pattern"
    if "share" in result.regions:
        order = "their share of the kernel. Its stability is the share of folds that gave the region extra weight"
    if "test" in result.clusters:
        clusters += " Those of cluster_p show that there is an effect somewhere in the cluster, and not at each point."
    parts = [("Clusters", result.clusters, clusters), ("Regions", result.regions, f"By {order}.")]
    if at_chance(result):
        caption = f"{clusters} They come from the tests of the map itself, and are no finding of the model."
        parts = [("Clusters", result.clusters, caption)]
    units, listings = list({m.unit for m in result.modalities if m.space}), []
    for title, table, caption in parts:
        if len(table):
            shown = table.drop(columns=["number", "mean_weight", "mean_stability", "mean_rank"], errors="ignore")
            shown = shown.rename(columns={"n_voxels": units[0] if len(units) == 1 else "size"})
            if "vertex" in shown:
                shown["vertex"] = shown.vertex.astype("string")  # a name, with no thousands
            shown = shown.rename(columns=lambda name: name.removeprefix("n_").replace("_", " "))
            listings.append(
                Listing(title, *_head(shown.round(dict.fromkeys("xyz", 1)), caption, f"{title.lower()}.tsv"))
            )
    return listings


def _edges(result: BrainResult) -> list[Listing]:
    listings = []
    for modality in [] if at_chance(result) else result.modalities:
        if modality.unit == "edges":
            table = result.edges(modality.name).rename(columns=lambda name: name.replace("_", " "))
            title = f"Edges: {modality.name}" if len(result.modalities) > 1 else "Edges"
            listings.append(Listing(title, *_head(table, "By the size of their pattern.", "the file of edges")))
    return listings


def _head(table: pd.DataFrame, caption: str, file: str) -> tuple[pd.DataFrame, str]:
    if len(table) > _MOST_ROWS:
        caption += f" These are the first {_MOST_ROWS} of {len(table):,}; {file} has all."
    return table.head(_MOST_ROWS), caption
