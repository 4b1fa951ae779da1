"""The result of extracting one PDF, and the limits on extraction. Importing this does not load pdfium."""

from dataclasses import dataclass, field
from typing import Literal

from archivesift.errors import InputError
from archivesift.messages import OptionName

Status = Literal["ok", "no_text", "locked", "truncated", "damaged", "too_large", "timed_out"]

READABLE_STATUSES: tuple[Status, ...] = ("ok", "no_text")
"""The statuses of PDFs that have pages, metadata and a layout, and so can be scored."""

PAGE_BREAK = "\f"

MIB = 1 << 20
MAX_LIMIT = 1_000_000

OCR_FAILURE_PREFIX = "OCR failed."
"""The prefix of `problem` for a scan whose OCR a retry repeats."""


@dataclass(frozen=True)
class Metadata:
    """The PDF's embedded metadata. Missing entries are None."""

    title: str | None = None
    author: str | None = None
    subject: str | None = None
    keywords: str | None = None
    creator: str | None = None
    producer: str | None = None
    created: str | None = None
    """An ISO date, as precise as the PDF gives it: 2004, 2004-05 or 2004-05-17."""


@dataclass(frozen=True)
class Layout:
    """Layout features from the first, second and middle pages. Lengths are in points."""

    page_width: float
    page_height: float
    column_count: float
    line_width_share: float
    centred_line_share: float
    font_count: int
    font_names: str
    font_size: float
    heading_size: float
    heading: str | None
    bold_share: float
    image_share: float
    images_per_page: float
    paths_per_page: float
    annotations_per_page: float
    has_outline: bool
    has_form: bool
    is_tagged: bool
    pdf_version: float


@dataclass(frozen=True)
class Extraction:
    """One extracted PDF. Only `READABLE_STATUSES` have `text`, `page_count` and `layout`."""

    status: Status
    size_bytes: int
    page_count: int | None = None
    text: str = ""
    """Newlines separate lines and `PAGE_BREAK` separates pages. No other control character occurs."""
    is_garbled: bool = False
    """The font map is broken. The status is then `no_text`, as for a scan."""
    is_ocr: bool = False
    ocr_page_count: int | None = None
    metadata: Metadata = field(default_factory=Metadata)
    layout: Layout | None = None
    problem: str | None = None
    """The reason why `status` is not `ok`."""

    def to_document_row(self) -> dict[str, object]:
        names = ("status", "problem", "size_bytes", "page_count", "is_garbled", "is_ocr", "ocr_page_count")
        return {**{name: getattr(self, name) for name in names}, **vars(self.metadata)}


@dataclass(frozen=True, kw_only=True)
class PdfLimits:
    """A PDF that exceeds a limit gets the status `too_large` or `timed_out`, and the run continues."""

    max_bytes: int = 512 * MIB
    """The size of one PDF, after any decompression."""
    max_pages: int = 20_000
    max_characters: int = 50_000_000
    max_memory_bytes: int = 2048 * MIB
    """Per worker. It also bounds decompression inside a PDF."""
    timeout_seconds: float = 120.0
    """Per PDF. OCR has a separate timeout of the same length."""
    max_ocr_pages: int = 3
    """Of a longer scan, OCR reads the first pages and the last."""

    @classmethod
    def from_options(cls, *, megabytes: float, pages: int, seconds: float) -> PdfLimits:
        """Return validated limits. The memory and character limits scale with `megabytes`."""
        for name, value, minimum in (
            ("max_megabytes", megabytes, 0.001),
            ("max_pages", min(pages, MAX_LIMIT), 1),  # Any larger number means no limit.
            ("timeout", seconds, 0.001),
        ):
            if not minimum <= value <= MAX_LIMIT:
                raise InputError(t"{OptionName(name)} is {value}. It must be between {minimum} and {MAX_LIMIT:,}.")
        scale = max(1.0, megabytes * MIB / cls.max_bytes)
        return cls(
            max_bytes=int(megabytes * MIB),
            max_pages=pages,
            max_characters=int(cls.max_characters * scale),
            max_memory_bytes=int(cls.max_memory_bytes * scale),
            timeout_seconds=seconds,
        )


DEFAULT_LIMITS = PdfLimits()
