"""The F1 of `--method best` on PDFs that are in no label set, and on which no design was chosen.

    python -m benchmarks.other_sites DATA --workspace build/classifiers

They are the catalogued, crawled and government PDFs. A paper or report is in scope, by its model-labelled kind.
Most of those in scope are excerpts of five pages.
"""

import polars as pl
from threadpoolctl import threadpool_limits

from archivesift.documents.features.document_types import PUBLICATION_KINDS, get_top_kinds
from archivesift.documents.models.best.classifier import add_kind_columns
from archivesift.reports.report import Report
from benchmarks.classifier_accuracy import run_best, run_word_pairs
from benchmarks.fit_kinds import fit_kinds, fit_without_corpus
from benchmarks.label_sets import GREY, make_metric, open_label_sets

TRAINING_SETS = ("govdocs-narrow", "webmix", GREY)
"""The label sets whose scope is papers and reports."""


def main() -> None:
    _, sets = open_label_sets(__doc__, has_grey=True)
    labelled, rows = sets[0].labelled_kinds, []
    test = labelled.join(labelled.remove(corpus="other"), on="site", how="anti", maintain_order="left")
    test = test.with_columns(in_scope=pl.col("kind").is_in(PUBLICATION_KINDS))
    remainder = labelled.join(test, on="site", how="anti", maintain_order="left")
    accuracy = (pl.Series(get_top_kinds(fit_kinds(remainder).predict_probabilities(test))) == test["kind"]).mean()
    for data in filter(lambda data: data.name in TRAINING_SETS, sets):
        kinds = fit_without_corpus(remainder, data.corpus)
        pair = add_kind_columns(data.examples, kinds), add_kind_columns(test, kinds)
        for method, learner in ("best", run_best), ("word pairs", run_word_pairs):
            scored = test.select("in_scope").with_columns(**learner(*pair, 0))
            scores = {measure: make_metric(measure)(scored) for measure in ("f1", "precision", "recall")}
            rows.append({"trained on": data.name, "method": method, **scores})
    report = Report(f"{len(test)} PDFs of {test['site'].n_unique()} other sites").add_table(pl.DataFrame(rows))
    report.add_text(f"Accepting all has an F1 of {make_metric('f1')(test.with_columns(accepted=True)):.3f}.")
    print(report.add_text(f"The model of kinds names the right one for {accuracy:.0%}.").to_markdown())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
