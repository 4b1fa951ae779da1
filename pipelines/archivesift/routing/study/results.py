"""The result rows of a study, and the paper's published values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from archivesift.intervals import Interval
from archivesift.routing.evaluation.simulation import to_point_estimate

_TEXT_COLUMNS = ("exhibit", "metric", "variant", "archive_id")

CACHED_URIS = 1_219_999
TESTED_URIS = 187_449
ALL, NATIVE = "all archives", "native archives"

# URIs held by 0, 1, ... 6, and 7 or more archives.
TABLE_2 = (270_495, 407_998, 323_596, 120_829, 53_212, 25_947, 11_819, 6_100)

# URIs that an archive holds, and that it alone holds.
TABLE_3 = {
    "archive.is": (319_554, 9_971),
    "archiveit": (168_286, 1_498),
    "ba": (110_073, 236),
    "blarchive": (21_300, 659),
    "es": (4_170, 50),
    "gcwa": (1_001, 10),
    "hr": (1_245, 0),
    "ia": (920_934, 390_604),
    "is": (71_015, 2_221),
    "loc": (150_882, 1_012),
    "nara": (0, 0),
    "proni": (3_946, 8),
    "pt": (32_002, 224),
    "sg": (3_247, 9),
    "si": (0, 0),
    "swa": (895, 8),
    "uknationalarchives": (24_572, 368),
    "ukparliament": (14, 1),
    "webcite": (40_043, 108),
}

# Distinct features observed.
TABLE_5 = {
    "counts": 36,
    "suffix": 1_600,
    "3-gram": 40_712,
    "4-gram": 345_988,
    "5-gram": 864_992,
    "token": 315_798,
    "total": 1_569_126,
}

# Seconds to learn, and seconds for 100,000 predictions.
TABLE_7 = {
    "logistic regression": (18.47, 0.609),
    "multinomial Bayes": (5.14, 0.487),
    "random forest": (76.13, 11.45),
    "SVM": (261.94, 0.48),
}

TABLE_9_METRICS = ("requests", "recall", "sum_seconds_mean", "max_seconds_mean")
TABLE_9 = {
    ALL: {
        1.0: (17.00, 1.000, 10.90, 3.712),
        0.9: (9.134, 0.955, 6.533, 2.983),
        0.8: (7.429, 0.924, 5.562, 2.760),
        0.7: (6.213, 0.896, 4.792, 2.534),
        0.6: (5.220, 0.867, 4.233, 2.418),
        0.5: (4.303, 0.835, 3.614, 2.226),
    },
    NATIVE: {
        1.0: (11.00, 0.971, 6.640, 3.084),
        0.9: (6.447, 0.929, 4.506, 2.558),
        0.8: (5.384, 0.900, 3.995, 2.409),
        0.7: (4.619, 0.874, 3.597, 2.283),
        0.6: (3.958, 0.847, 3.229, 2.160),
        0.5: (3.349, 0.818, 2.867, 2.041),
    },
}

# The TPR of Tables 10 and 11 and Figure 6.
FEATURED_TPR = 0.6
# The paper's tables list brute force under this TPR.
BRUTE_FORCE_TPR = 1.0

# TP, FN, TN and FP. The paper prints ia's 65,348 empty answers under TN; as ia was asked, they are FP here.
TABLE_10 = {
    "archive.is": (14, 62, 185_541, 2_518),
    "archiveit": (7_694, 4_927, 124_580, 50_934),
    "ba": (19_888, 9_593, 95_988, 62_666),
    "blarchive": (1_665, 582, 131_985, 53_903),
    "es": (670, 284, 135_254, 51_927),
    "gcwa": (210, 113, 149_161, 38_651),
    "hr": (0, 3, 176_272, 11_860),
    "ia": (122_787, 0, 0, 65_348),
    "is": (5_362, 2_381, 94_760, 85_632),
    "loc": (6_625, 4_769, 111_518, 65_223),
    "proni": (489, 336, 140_201, 47_109),
    "pt": (2_289, 909, 119_650, 65_287),
    "sg": (0, 0, 188_135, 0),
    "swa": (2_320, 1_239, 93_093, 91_483),
    "uknationalarchives": (1_185, 531, 134_500, 51_919),
    "ukparliament": (0, 0, 188_135, 0),
    "webcite": (664, 575, 120_989, 65_907),
}

# Requests in all, by TPR, as printed: at 0.6 they leave out ia's empty answers.
TABLE_11 = {ALL: {1.0: 3_186_633, 0.6: 916_881}, NATIVE: {1.0: 2_061_393, 0.6: 676_884}}


class ResultRow(NamedTuple):
    """A row of the `routing_study` view, which explains the columns."""

    exhibit: str
    metric: str
    score: float | np.integer | Interval
    variant: str | None = None
    archive_id: str | None = None
    x: float | None = None
    y: float | None = None
    paper_value: float | None = None


@dataclass(frozen=True)
class ResultRows:
    frame: pl.DataFrame

    @classmethod
    def from_rows(cls, rows: Iterable[ResultRow]) -> Self:
        numbers = ("value", "low", "high", "x", "y", "paper_value")
        schema = dict.fromkeys(_TEXT_COLUMNS, pl.String()) | dict.fromkeys(numbers, pl.Float64())
        return cls(pl.DataFrame(list(map(_to_record, rows)), schema=schema, strict=False).fill_nan(None))

    def __bool__(self) -> bool:
        return not self.frame.is_empty()

    def filter(self, **values_by_column: str | float | None) -> Self:
        conditions = (pl.col(column).eq_missing(pl.lit(value)) for column, value in values_by_column.items())
        return type(self)(self.frame.filter(*conditions))

    def group_by(self, column: str) -> dict[Any, Self]:
        """Split the rows by `column`, in order of first appearance."""
        groups = self.frame.group_by(column, maintain_order=True)
        return {key: type(self)(rows) for (key,), rows in groups}

    def get_scores(self) -> dict[str, Interval]:
        rows = self.frame.select("metric", pl.col("value", "low", "high").fill_null(math.nan)).iter_rows()
        return {metric: Interval(*numbers) for metric, *numbers in rows}

    def get_value(self, metric: str, column: str = "value") -> float | None:
        values = self.frame.filter(metric=metric)[column]
        return values.item() if len(values) else None

    def get_paper_value(self, metric: str) -> float | None:
        return self.get_value(metric, "paper_value")

    def get_count(self, metric: str, column: str = "value") -> int | None:
        value = self.get_value(metric, column)
        return None if value is None else round(value)

    def get_series(self, metric: str) -> tuple[list[float], list[float]]:
        rows = self.frame.filter(metric=metric)
        return rows["x"].to_list(), rows["value"].to_list()


def build_table(rows: Iterable[dict[str, object]]) -> pl.DataFrame:
    """Return `rows` as a frame, inferring types from all rows since a column may start with nulls."""
    return pl.DataFrame(list(rows), infer_schema_length=None)


def to_percent(fraction: float | None) -> float | None:
    return None if fraction is None else 100 * fraction


def _to_record(row: ResultRow) -> dict[str, object]:
    score = row.score if isinstance(row.score, Interval) else to_point_estimate(float(row.score))
    return row._asdict() | score._asdict()
