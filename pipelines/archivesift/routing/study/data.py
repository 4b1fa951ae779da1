"""The three datasets of a study, and their statistics: the paper's Tables 2, 3, 5 and 8."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from archivesift.errors import TrainingDataError
from archivesift.memento.archives import ArchiveList
from archivesift.messages import Operation, RunOperation
from archivesift.reports.report import Report
from archivesift.routing.evaluation.report import UNANSWERED, format_list
from archivesift.routing.evaluation.response_times import TABLE_8_MILLISECONDS, ResponseTimes
from archivesift.routing.evaluation.uri_filter import BlockList, FilterCounts, filter_uris
from archivesift.routing.features.outcomes import Outcomes, read_outcomes
from archivesift.routing.features.uri_features import TERM_KINDS
from archivesift.routing.loading.load import count_invalid_uris
from archivesift.routing.options import DEFAULT_ALWAYS
from archivesift.routing.study import results
from archivesift.routing.study.results import ResultRow, ResultRows, build_table, to_percent
from archivesift.routing.training.data import prepare_split
from archivesift.routing.training.learners.paper import MIN_HITS
from archivesift.routing.training.learners.paper_terms import FeatureTables
from archivesift.store.checks import run_checks
from archivesift.store.workspace import Workspace

ALWAYS = DEFAULT_ALWAYS
ROLES = ("train", "calibrate", "test")

MAX_HOLDERS = len(results.TABLE_2) - 1
LETTERS_AND_DIGITS = 36
TIME_METRICS = {"Min": "min_milliseconds", "Mean": "mean_milliseconds", "Max": "max_milliseconds"}


@dataclass(frozen=True)
class StudyData:
    """`train` and `calibration` are what `train_router` would fit on. `test` may append archives."""

    train: Outcomes
    calibration: Outcomes
    test: Outcomes
    filter_counts: FilterCounts
    is_native: np.ndarray

    @classmethod
    def read(cls, workspace: Workspace, train: str, calibrate: str, test: str, block_list: BlockList) -> Self:
        with workspace.open_reader() as reader:
            cache, calibration, requests = (read_outcomes(reader, name) for name in (train, calibrate, test))
            invalid_count = count_invalid_uris(reader, test)
        for name in (train, calibrate):
            run_checks(workspace, "routing", dataset=name)
        is_seen = np.isin(requests.hash_keys(), np.concatenate([cache.hash_keys(), calibration.hash_keys()]))
        requests, filter_counts = filter_uris(
            requests, is_seen=is_seen, block_list=block_list, invalid_count=invalid_count
        )
        cache, calibration = prepare_split(cache, calibration)
        _check_hits(cache)
        requests = requests.select_archives(list(dict.fromkeys(cache.archives + requests.archives)))
        is_native = np.array(list(map(ArchiveList.load(workspace.root).is_native, requests.archives)))
        return cls(cache, calibration, requests, filter_counts, is_native)

    @property
    def is_always(self) -> np.ndarray:
        """The mask of `test.archives` that are always asked."""
        return np.isin(self.test.archives, [a for a in ALWAYS if a in self.train.archives])


def list_routed_columns(cache: Outcomes) -> list[int]:
    hits, misses = cache.is_held.sum(axis=0), (cache.is_known & ~cache.is_held).sum(axis=0)
    is_eligible = (np.minimum(hits, misses) >= MIN_HITS) & ~np.isin(cache.archives, ALWAYS)
    return [int(column) for column in np.argsort(-hits, kind="stable") if is_eligible[column]]


def _check_hits(train: Outcomes) -> None:
    if not list_routed_columns(train):
        raise TrainingDataError(
            t"A study needs an archive other than {format_list(ALWAYS)} with at least {MIN_HITS} hits and "
            t"{MIN_HITS} misses, and {train.name!r} has none. Load more lookups into it."
        )


def measure_datasets(data: StudyData) -> Iterator[ResultRow]:
    for role, outcomes in zip(ROLES, (data.train, data.calibration, data.test), strict=True):
        yield ResultRow("data", "uris", len(outcomes), role)
        yield ResultRow("data", "domains", outcomes.uris["domain"].n_unique(), role)
        yield ResultRow("data", "uris_held", outcomes.is_held.any(axis=1).sum(), role)
        yield ResultRow("data", "pairs", outcomes.is_held.sum(), role)
        aligned = outcomes.select_archives(sorted(data.test.archives))
        for archive, is_held, is_known in zip(aligned.archives, aligned.is_held.T, aligned.is_known.T, strict=True):
            yield ResultRow("archives", f"{role}_hits", is_held.sum(), archive_id=archive)
            yield ResultRow("archives", f"{role}_answers", is_known.sum(), archive_id=archive)
    yield from (ResultRow("screening", reason, count) for reason, count in asdict(data.filter_counts).items())


def find_sparse_archives(result_rows: ResultRows) -> dict[str, list[str]]:
    """Return the archives with fewer than `MIN_HITS` in some dataset, each with those datasets' roles."""
    archives = result_rows.filter(exhibit="archives").group_by("archive_id")
    sparse = {
        a: [role for role in ROLES if (rows.get_count(f"{role}_hits") or 0) < MIN_HITS] for a, rows in archives.items()
    }
    return {archive: roles for archive, roles in sparse.items() if roles}


def describe_datasets(report: Report, result_rows: ResultRows, names: tuple[str, str, str]) -> None:
    roles = result_rows.filter(exhibit="data").group_by("variant")
    columns = {"URIs": "uris", "Domains": "domains", "Held somewhere": "uris_held", "Held pairs": "pairs"}
    counts = result_rows.filter(exhibit="screening").get_scores()
    filter_counts = FilterCounts(**{reason: round(count.value) for reason, count in counts.items()})
    report.add_table(
        build_table(
            {"Use": role, "Dataset": name} | {label: roles[role].get_count(m) for label, m in columns.items()}
            for role, name in zip(ROLES, names, strict=True)
        ),
        f"What the study used. Left out of the test data: {filter_counts}.",
    )
    sparse = find_sparse_archives(result_rows)
    archives = result_rows.filter(exhibit="archives").group_by("archive_id")
    report.add_table(
        build_table(
            {"Archive": archive}
            | {f"Hits, {role}": rows.get_count(f"{role}_hits") for role in ROLES}
            | {"Too few to judge in": sparse.get(archive, [])}
            for archive, rows in archives.items()
        ),
        f"Judging an archive takes {MIN_HITS} hits in each dataset. With fewer in the training data, the "
        "paper's method never asks it.",
    )
    if unanswered := [archive for archive, rows in archives.items() if not rows.get_count("test_answers")]:
        report.add_text(f"The test data has no answers from {format_list(unanswered)}. {UNANSWERED}")


def measure_holdings(cache: Outcomes) -> Iterator[ResultRow]:
    holder_counts = cache.is_held.sum(axis=1)
    counts = np.bincount(np.minimum(holder_counts, MAX_HOLDERS), minlength=MAX_HOLDERS + 1)
    for k, (count, paper_count) in enumerate(zip(counts, results.TABLE_2, strict=True)):
        yield ResultRow("table 2", "uris", count, x=k, paper_value=paper_count)
        yield ResultRow("table 2", "share", count / len(cache), x=k, paper_value=paper_count / results.CACHED_URIS)
    for column in np.flatnonzero(cache.is_known.any(axis=0)):
        yield from _build_table_3_rows(cache.archives[column], cache.is_held[:, column], holder_counts)


def _build_table_3_rows(archive: str, is_held: np.ndarray, holder_counts: np.ndarray) -> Iterator[ResultRow]:
    counts = (is_held.sum(), (is_held & (holder_counts == 1)).sum())
    paper_counts = results.TABLE_3.get(archive, (np.nan, np.nan))
    for metric, count, paper_count in zip(("stored", "unique"), counts, paper_counts, strict=True):
        fraction, paper_fraction = count / len(is_held), paper_count / results.CACHED_URIS
        yield ResultRow("table 3", metric, count, archive_id=archive, paper_value=paper_count)
        yield ResultRow("table 3", f"{metric}_share", fraction, archive_id=archive, paper_value=paper_fraction)


def measure_features(tables: FeatureTables) -> Iterator[ResultRow]:
    observed = {"counts": tables.counts.shape[1]} | {k: len(tables.get_table(k)[0]) for k in TERM_KINDS}
    observed["total"] = sum(count for kind, count in observed.items() if kind in results.TABLE_5)
    for kind, count in observed.items():
        yield ResultRow("table 5", "observed", count, kind, paper_value=results.TABLE_5.get(kind))
        if kind.endswith("-gram"):
            yield ResultRow("table 5", "possible", LETTERS_AND_DIGITS ** int(kind.partition("-")[0]), kind)


def measure_times(times: ResponseTimes, archives: Sequence[str]) -> Iterator[ResultRow]:
    for archive in sorted(archives):
        samples, source = 1000 * times.get_samples(archive), times.get_source(archive)
        values = (samples.min(), samples.mean(), samples.max())
        paper_values = TABLE_8_MILLISECONDS.get(archive, (None, None, None))
        for metric, value, paper_value in zip(TIME_METRICS.values(), values, paper_values, strict=True):
            yield ResultRow("table 8", metric, value, source, archive, paper_value=paper_value)
        yield ResultRow("table 8", "samples", len(times.measured.get(archive, ())), source, archive)


def describe_holdings(report: Report, result_rows: ResultRows) -> None:
    report.add_table(
        build_table(
            {
                "Archives": f"{k:.0f} or more" if k == MAX_HOLDERS else f"{k:.0f}",
                "URIs": rows.get_count("uris"),
                "%": to_percent(rows.get_value("share")),
                "Paper: %": to_percent(rows.get_paper_value("share")),
            }
            for k, rows in result_rows.filter(exhibit="table 2").group_by("x").items()
        ),
        "Table 2. By how many archives a URI of the training data is held.",
        digits=2,
    )
    report.add_table(
        build_table(
            {
                "Archive": archive,
                "URIs held": rows.get_count("stored"),
                "Held only there": rows.get_count("unique"),
                "% held": to_percent(rows.get_value("stored_share")),
                "Paper: % held": to_percent(rows.get_paper_value("stored_share")),
                "% only there": to_percent(rows.get_value("unique_share")),
                "Paper: % only there": to_percent(rows.get_paper_value("unique_share")),
            }
            for archive, rows in result_rows.filter(exhibit="table 3").group_by("archive_id").items()
        ),
        "Table 3. The URIs of the training data in each archive that it has answers from.",
        digits=2,
    )


def describe_features(report: Report, result_rows: ResultRows) -> None:
    uri_count = result_rows.filter(exhibit="cross-validation").get_count("uris")
    report.add_table(
        build_table(
            {
                "Features": kind,
                "Observed": rows.get_count("observed"),
                "Possible": rows.get_count("possible"),
                "Paper: observed": rows.get_count("observed", "paper_value"),
            }
            for kind, rows in result_rows.filter(exhibit="table 5").group_by("variant").items()
        ),
        f"Table 5. Distinct features in {uri_count:,} training URIs; the paper had {results.CACHED_URIS:,}. "
        "As there, the total leaves out 6-grams and 7-grams. The paper speaks of 36 counts but describes these 44.",
    )


def describe_times(report: Report, result_rows: ResultRows) -> None:
    report.add_table(
        build_table(
            {"Archive": archive, "Source": rows.frame["variant"][0], "Samples loaded": rows.get_count("samples")}
            | {label: rows.get_count(metric) for label, metric in TIME_METRICS.items()}
            | {f"Paper: {label.lower()}": rows.get_count(m, "paper_value") for label, m in TIME_METRICS.items()}
            for archive, rows in result_rows.filter(exhibit="table 8").group_by("archive_id").items()
        ),
        "Table 8. The response times that the simulation draws from, in milliseconds. Where the source is "
        "Table 8, they are a log-normal fitted to the paper's row and not a measurement.",
    ).add_text(t"To load measured response times, {RunOperation(Operation.LOAD_LATENCIES)}.")
