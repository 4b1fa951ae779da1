"""The study's report: advice first, then the tables and figures of both papers."""

import json
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from archivesift.documents.models.methods import PAPER_METHODS
from archivesift.documents.models.papers.cnn import SEARCHES
from archivesift.documents.models.papers.fusion_rules import BASES
from archivesift.documents.models.papers.tuning import PAPERS_RATIO, RATIOS, format_settings
from archivesift.documents.study.data import BY_SITE, RANDOM
from archivesift.documents.study.experiments import DEFAULT_METHOD, METHODS_SERIES
from archivesift.documents.study.figures import SUMMARY_SERIES
from archivesift.documents.study.measures import METRICS, Key
from archivesift.documents.study.recommendation import add_advice, evaluate_claims, format_interval
from archivesift.documents.study.results import IS_RANDOM, IS_TABLE_3, StudyResults, make_key
from archivesift.intervals import Interval
from archivesift.messages import MessageLike, QueryView, SetOption
from archivesift.reports.charts import draw_bar_chart
from archivesift.reports.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUMMARY_ROWS = {
    "BoW-all": "the whole text",
    "BoW-PD": "the best portion",
    "FS-BoW": "selected words",
    "Str": "43 structural features",
    "CNN": "the best network",
}
FIGURES = {
    "bow_portions": "Bag of words by portion (JCDL Figure 2): the first X words, or X from both ends.",
    "bow_features": "Bag of words on the whole text, by the number of stems kept (JCDL Figure 3).",
    "structure_features": "Structure, by the number of features kept (JCDL Figure 4).",
    "cnn_portions": "CNN by portion (JCDL Figure 5).",
}


def build_study_report(results: StudyResults) -> Report:
    report = Report(f"Which PDFs belong in {results.collection}? A study of methods")
    add_advice(report, results)
    report.add_contents()
    _add_methods_section(report, results)
    report.add_heading("Do the papers' findings hold here?")
    report.add_table(evaluate_claims(results), "Paired differences on the random splits' test sets.")
    _add_portions_section(report, results)
    _add_features_section(report, results)
    _add_agreement_section(report, results)
    _add_ratios_section(report, results)
    _add_procedure_section(report, results)
    return report


def _build_score_table(results: StudyResults, keys: Mapping[str, Key]) -> pl.DataFrame:
    return pl.DataFrame(
        {"Method": name}
        | {metric.capitalize(): format_interval(results.measures.get_interval(key, metric)) for metric in METRICS}
        for name, key in keys.items()
    )


def _add_methods_section(report: Report, results: StudyResults) -> None:
    report.add_heading("Every method").add_text(
        "Precision is the share of the picked PDFs that belong, and recall the share of those that belong "
        "that were picked. Each figure is a mean over the seeds' test sets, with its 95% interval."
    )
    names = {"dcsdc (DCSDC7)" if method == "dcsdc" else method: method for method in results.methods}
    names[f"{DEFAULT_METHOD} (archivesift's own)"] = DEFAULT_METHOD
    tables = {
        split: _build_score_table(results, {name: make_key(method, split=split) for name, method in names.items()})
        for split in results.splits
    }
    if BY_SITE in tables:
        tables[RANDOM] = tables[RANDOM].with_columns(tables[BY_SITE]["F1"].alias("F1, unseen sites"))
    report.add_table(tables[RANDOM], "Random splits (LREC Table 3).")
    if BY_SITE in tables:
        report.add_table(tables[BY_SITE], "Unseen sites: no site is in two parts. Few sites give wide intervals.")


def _add_portions_section(report: Report, results: StudyResults) -> None:
    get_interval = results.measures.get_interval
    report.add_heading("Portions, numbers of features and learners")
    names = [name for name in SUMMARY_ROWS if name in results.list_names(SUMMARY_SERIES)]
    keys = {f"{name}: {SUMMARY_ROWS[name]}": make_key(name, series=SUMMARY_SERIES) for name in names}
    summary = _build_score_table(results, keys)
    report.add_table(summary, "Summary (JCDL Table 4). Here and in the figures, all but the CNN are random forests.")
    for series, caption in FIGURES.items():
        if names := results.list_names(series):
            keys = {name: make_key(name, series=series) for name in sorted(names, key=_parse_numeric_suffix)}
            bars = {name: (results.development_f1[key], get_interval(key)) for name, key in keys.items()}
            report.add_chart(partial(_draw_bars, bars), caption)
    learners = {"Learner": results.list_names("bow_learners")}
    for subject, series in ("Words", "bow_learners"), ("Structure", "structure_learners"):
        intervals = (get_interval(make_key(name, series=series)) for name in learners["Learner"])
        learners[subject] = list(map(format_interval, intervals))
    report.add_table(pl.DataFrame(learners), "Test F1 of each learner, with the settings that served it best.")


def _parse_numeric_suffix(name: str) -> float:
    return float(number) if (number := name.rpartition("-")[2]).isdigit() else np.inf


def _draw_bars(bars: Mapping[str, tuple[float, Interval]]) -> Figure:
    development, (test, low, high) = [f1 for f1, _ in bars.values()], np.array([f1 for _, f1 in bars.values()]).T
    figure = draw_bar_chart(list(bars), {"development": development, "test": test}, y_label="F1")
    [axes] = figure.axes
    axes.errorbar(np.arange(len(bars)) + 0.2, test, [test - low, high - test], fmt="none", color="#1d2530")
    axes.set_ylim(0, 1)
    axes.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return figure


def _add_features_section(report: Report, results: StudyResults) -> None:
    report.add_heading("What tells the PDFs apart")
    top = results.rank_top_features()
    words, traits = (
        top.filter(kind=kind).select(Rank="rank", **{name: "feature", f"{name} gain": "information_gain"})
        for kind, name in (("word", "Stem"), ("structure", "Feature"))
    )
    report.add_table(
        traits.join(words, on="Rank", how="left", maintain_order="left"),
        "The top 30 by information gain in the training sets, in bits (JCDL Tables 2 and 3).",
    )
    overlaps = results.rows.overlaps.filter(IS_RANDOM)
    selected, occurring = overlaps.select("selected", "occurring").sum().row(0)
    if selected:
        report.add_text(
            f"Of the stems in the best selection from the whole text, {occurring / selected:.1%} also occur "
            "in the best portion. The JCDL paper found that all did."
        )
        headers = {"seed": "Seed", "portion": "Best portion", "selected": "Selected stems"}
        headers |= {"occurring": "In that portion", "used": "There in 5 PDFs or more"}
        report.add_table(overlaps.select(list(headers)).rename(headers))


def _add_agreement_section(report: Report, results: StudyResults) -> None:
    report.add_heading("Which classifier is right")
    percentages = {"In scope (%)": 100 * pl.col("share_in_scope"), "All (%)": 100 * pl.col("share_of_all")}
    report.add_table(
        results.compute_agreement().filter(IS_RANDOM).select(Case="outcome", **percentages),
        "Shares of the test PDFs (LREC Table 2). Choosing among them can at best reach the last row.",
        digits=1,
    )
    chosen = results.rows.predictions.filter(IS_RANDOM, IS_TABLE_3, method="dcsdc")["chosen"]
    if len(chosen):
        report.add_text(
            t"DCSDC7 selected a single classifier for {(chosen.list.len() == 1).sum() / len(chosen):.0%} of the test "
            t"PDFs, and broke the ties by a vote. For each PDF's selection, {QueryView('study_predictions')}."
        )


def _add_ratios_section(report: Report, results: StudyResults) -> None:
    has_supplement = "supplement" in results.rows.members["part"]
    source = "adding supplemental PDFs, then by repeating some" if has_supplement else "repeating PDFs"
    report.add_heading("Balancing the training set").add_text(
        f"A ratio of PDFs out of scope to PDFs in scope was reached by {source}. Development and test sets "
        f"stay as they are. Elsewhere in this report the papers' methods use their {PAPERS_RATIO}."
    )
    table = pl.DataFrame(
        {"Method": method}
        | {ratio: format_interval(results.measures.get_interval(make_key(method, ratio=ratio))) for ratio in RATIOS}
        for method in results.methods
    )
    report.add_table(table, f"Test F1. The base classifiers keep the settings chosen at {PAPERS_RATIO}.")


def _add_procedure_section(report: Report, results: StudyResults) -> None:
    report.add_heading("How this was measured").add_text(
        "Each seed splits the labels 60/20/20 by class, keeping near-duplicates together. Classifiers learn "
        "from the first part, settings are chosen on the second, and the third only scores them. A PDF is "
        "picked at a score of 0.5. The intervals show the sampling error of the test sets, not that of training."
    )
    report.add_text(_describe_search(results)).add_text(
        f"`{DEFAULT_METHOD}` learned from the training set alone, at its natural ratio and without a sentence "
        "embedding, and set its own cut-off there."
    )
    glossary = [(method, PAPER_METHODS[method].summary) for method in results.methods]
    report.add_table(pl.DataFrame(glossary, ["Method", "What it is"], orient="row"))
    sizes = (
        results.rows.members.group_by(Split="split", Seed="seed", part="part", maintain_order=True)
        .agg(size=pl.format("{} of {}", pl.col("in_scope").sum(), pl.len()))
        .with_columns(pl.col("part").str.to_titlecase())
        .pivot("part", index=["Split", "Seed"])
    )
    report.add_table(sizes, "PDFs in scope, of all in each part.")
    is_searched = pl.col("method").is_in([*BASES, "dcsdc3", "dcsdc", "dem", "knn"])
    choices = results.rows.choices.filter(IS_RANDOM, is_searched, series=METHODS_SERIES, ratio=PAPERS_RATIO)
    settings = pl.DataFrame(
        {"Method": row["method"], "Seed": row["seed"], "Settings": format_settings(json.loads(row["settings"]))}
        for row in choices.sort("method", "seed").iter_rows(named=True)
    )
    report.add_table(settings, "The settings chosen for the random splits.")


def _describe_search(results: StudyResults) -> MessageLike:
    note = "The bag of words, the structural classifier and DCSDC were searched over the papers' whole grids."
    if "cnn" not in results.methods:
        return note.replace(", the structural classifier and DCSDC", " and the structural classifier")
    if results.is_full:
        return f"{note} So was the CNN."
    return (
        t"{note} The CNN was searched coarsely, in {SEARCHES['coarse'].size} of {SEARCHES['full'].size} "
        t"settings: every portion with 100 filters of region size 1, which its figure shows, and then "
        t"regions of 3, 4 and 5 on the best portion. Splits by site try only the three shortest portions. "
        t"To try every setting, {SetOption('full', True)}."
    )
