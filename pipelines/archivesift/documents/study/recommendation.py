"""The study's recommended method, and its tests of the papers' claims."""

import polars as pl

from archivesift.documents.models.methods import PAPER_METHODS
from archivesift.documents.models.papers.fusion_rules import BASES, LATE_FUSIONS
from archivesift.documents.study.data import BY_SITE
from archivesift.documents.study.experiments import DEFAULT_METHOD
from archivesift.documents.study.figures import SUMMARY_SERIES
from archivesift.documents.study.measures import METRICS, Key
from archivesift.documents.study.results import StudyResults, make_key
from archivesift.intervals import Interval
from archivesift.reports.report import Report

MIN_F1_DIFFERENCE = 0.005


def format_interval(score: Interval, sign: str = "") -> str:
    return f"{score.value:{sign}z.2f} ({score.low:{sign}z.2f} to {score.high:{sign}z.2f})"


def add_advice(report: Report, results: StudyResults) -> None:
    method, collection = results.recommended, results.collection
    summary = "archivesift's default" if method == DEFAULT_METHOD else PAPER_METHODS[method].summary
    precision, recall, f1, _ = (results.measures.get_interval(make_key(method), metric) for metric in METRICS)
    report.add_text(
        f"Use the method `{method}`, {summary}. Among PDFs that it had not seen, it found "
        f"{recall.value:.0%} of those that belong in {collection}, and {precision.value:.0%} of those it "
        f"picked did belong. Its F1, which balances the two, is {f1.value:.2f}; with this many labels the "
        f"true figure could be from {f1.low:.2f} to {f1.high:.2f}.",
        is_lead=True,
    )
    if BY_SITE in results.splits:
        unseen = results.measures.get_interval(make_key(method, split=BY_SITE))
        report.add_text(
            f"On PDFs from sites that it had not seen, its F1 is {format_interval(unseen)}. Go by that figure "
            "if your crawl reaches beyond the sites you labelled."
        )
    report.add_text(_describe_best_paper_method(results))
    for caveat in results.caveats:
        report.add_text(caveat)


def _describe_best_paper_method(results: StudyResults) -> str:
    method, measures = results.best_paper_method, results.measures
    difference = measures.compare_f1(make_key(method), make_key(DEFAULT_METHOD))
    direction = "ahead of the default" if difference.value > 0 else "behind the default"
    is_significant = difference.low > 0 or difference.high < 0
    comparison = f"clearly {direction}" if is_significant else f"{direction}, but within chance"
    if abs(difference.value) < MIN_F1_DIFFERENCE:
        comparison = "level with the default"
    return (
        f"Of the papers' methods, `{method}` did best on the development sets: {PAPER_METHODS[method].summary}. "
        f"Its test F1 is {format_interval(measures.get_interval(make_key(method)))}, which is {comparison}. "
        "The default is advised unless that method clearly beats it."
    )


def evaluate_claims(results: StudyResults) -> pl.DataFrame:
    """Compare the winner of each claim with the alternative that has the highest test F1."""
    portion, full_text = (make_key(name, series=SUMMARY_SERIES) for name in ("BoW-PD", "BoW-all"))
    claims = {"Portions beat the full text": (portion, [full_text])}
    for series, subject in (("bow_learners", "words"), ("structure_learners", "structure")):
        alternatives = [make_key(name, series=series) for name in results.list_names(series) if name != "forest"]
        claims[f"The forest is best for {subject}"] = make_key("forest", series=series), alternatives
    if "dcsdc" in results.methods:
        claims["DCSDC7 beats the base classifiers"] = make_key("dcsdc"), [make_key(name) for name in BASES]
        claims["DCSDC7 beats their late fusions"] = (make_key("dcsdc"), [make_key(name) for name in LATE_FUSIONS])
    return pl.DataFrame(_evaluate_claim(results, claim, *sides) for claim, sides in claims.items())


def _evaluate_claim(results: StudyResults, claim: str, claimed_best: Key, alternatives: list[Key]) -> dict[str, str]:
    best_alternative = max(alternatives, key=lambda key: results.measures.get_interval(key).value)
    difference = results.measures.compare_f1(claimed_best, best_alternative)
    _, _, name, _ = best_alternative
    verdict, interval = _describe_difference(difference), format_interval(difference, "+")
    return {"Finding": claim, "Here": verdict, "Best rival": name, "Lead in F1": interval}


def _describe_difference(difference: Interval) -> str:
    if difference.low > 0:
        return "holds"
    if difference.high < 0:
        return "does not hold"
    if abs(difference.value) < MIN_F1_DIFFERENCE:
        return "level"
    return f"{'ahead' if difference.value > 0 else 'behind'}, within chance"
