"""OCR of scanned pages with Tesseract, in the most legible orientation."""

import io
import math
import shutil
import subprocess
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import pypdfium2

from archivesift.crawls.extraction.garbled_text import PLACEHOLDER_PROBLEM
from archivesift.crawls.extraction.result import OCR_FAILURE_PREFIX, PAGE_BREAK, Extraction
from archivesift.crawls.extraction.text import clean_text
from archivesift.errors import MissingToolError
from archivesift.messages import RunShellCommand

DOTS_PER_INCH = 200
MAX_PIXELS = 16_000_000
"""Larger pages, such as maps, are rendered at a lower resolution."""
MIN_WORDS = 3
MIN_WORD_CONFIDENCE = 80
"""On Tesseract's scale of 0 to 100."""
MIN_LEGIBLE_FRACTION = 0.4
MIN_UPRIGHT_FRACTION = 0.7
"""A page with this `confident_fraction` is not tried in another orientation."""
MAX_NOISE_CHARACTERS = 40
"""Tesseract reports up to this many characters for specks and photographs."""


class _Word(NamedTuple):
    line_id: tuple[str, ...]
    confidence: float
    text: str


@dataclass(frozen=True)
class RecognizedPage:
    words: list[_Word]

    @property
    def character_count(self) -> int:
        return sum(len(word.text) for word in self.words)

    @property
    def confident_character_count(self) -> int:
        return sum(len(word.text) for word in self.words if word.confidence >= MIN_WORD_CONFIDENCE)

    @property
    def confident_fraction(self) -> float:
        return self.confident_character_count / max(self.character_count, 1)

    @property
    def is_gibberish(self) -> bool:
        return self.confident_fraction < MIN_LEGIBLE_FRACTION and self.character_count > MAX_NOISE_CHARACTERS

    @property
    def text(self) -> str:
        """The page's lines, or "" if it is not legible."""
        if self.confident_fraction < MIN_LEGIBLE_FRACTION:
            return ""
        lines = (" ".join(word.text for word in line) for _, line in groupby(self.words, lambda w: w.line_id))
        return clean_text("\n".join(lines).replace("-\n", ""))


def check_tesseract(language: str) -> None:
    """Raise `MissingToolError` unless Tesseract is installed with `language`, such as "eng+spa"."""
    if not shutil.which("tesseract"):
        raise MissingToolError(
            t"OCR needs Tesseract, which is not on the PATH. "
            t"On Debian or Ubuntu, {RunShellCommand('apt install tesseract-ocr')}. "
            t"On Fedora, {RunShellCommand('dnf install tesseract')}. "
            t"On a Mac, {RunShellCommand('brew install tesseract')}."
        )
    listing = subprocess.run(["tesseract", "--list-langs"], capture_output=True, text=True, check=False)
    installed = listing.stdout.splitlines()[1:]
    if missing := [name for name in language.split("+") if name not in installed]:
        missing_language, installed_languages = missing[0], ", ".join(installed)
        package = "tesseract-ocr-" + missing_language.lower().replace("_", "-")
        raise MissingToolError(
            t"Tesseract has no language {missing_language!r}, only {installed_languages}. Choose among "
            t"those or, on Debian or Ubuntu, {RunShellCommand(f'apt install {package}')}."
        )


def apply_ocr(extraction: Extraction, data: bytes, language: str, max_pages: int) -> Extraction:
    """Return `extraction` with the text that Tesseract reads in the PDF `data`.

    A PDF of more than `max_pages` pages has its first `max_pages - 1` and its last read. The status becomes
    `ok` only if there are words and no page is gibberish.
    """
    if extraction.problem == PLACEHOLDER_PROBLEM:  # OCR would only read the same notice.
        return replace(extraction, is_ocr=True, ocr_page_count=0)
    page_count = extraction.page_count or 0
    with pypdfium2.PdfDocument(data) as document:
        indices = sorted({*range(min(max_pages - 1, page_count)), page_count - 1})
        pages = {index: recognize_page(document[index], language) for index in indices}
    text = PAGE_BREAK.join(pages[index].text if index in pages else "" for index in range(page_count))
    extraction = replace(extraction, is_ocr=True, ocr_page_count=len(pages))
    has_words = sum(len(word) > 2 and word.isalpha() for word in text.split()) >= MIN_WORDS
    if has_words:
        extraction = replace(extraction, text=text, is_garbled=False)
    if illegible := [index + 1 for index, page in pages.items() if page.is_gibberish]:
        problem = f"{OCR_FAILURE_PREFIX} Page {illegible[0]} is not legible in the language {language}."
        return replace(extraction, problem=problem)
    if not has_words:
        return replace(extraction, problem=f"{extraction.problem} OCR found no words either.")
    return replace(extraction, status="ok", problem=None)


def recognize_page(page: pypdfium2.PdfPage, language: str) -> RecognizedPage:
    """Return the OCR result for `page` in the orientation with the most confident characters.

    Tesseract's orientation detection needs its optional `osd` data, and fails on pages with few words.
    """
    width, height = page.get_size()
    scale = min(DOTS_PER_INCH / 72, math.sqrt(MAX_PIXELS / max(width * height, 1)))
    image = page.render(scale=scale, grayscale=True).to_pil()
    candidates = []
    for degrees in (0, 180, 90, 270):
        image.rotate(degrees, expand=True).save(file := io.BytesIO(), format="PPM")
        candidates.append(candidate := _run_tesseract(file.getvalue(), max(70, round(scale * 72)), language))
        if candidate.confident_fraction >= MIN_UPRIGHT_FRACTION:
            break
    return max(candidates, key=lambda candidate: (candidate.confident_character_count, candidate.character_count))


def _run_tesseract(image_bytes: bytes, dots_per_inch: int, language: str) -> RecognizedPage:
    command = ["tesseract", "stdin", "stdout", "-l", language, "--dpi", str(dots_per_inch)]
    command += ["-c", "tessedit_create_tsv=1"]
    output = subprocess.run(command, input=image_bytes, capture_output=True, check=True).stdout
    # The columns are the level, page, block, paragraph, line, word, four of the box, confidence and text.
    rows = (line.split("\t") for line in output.decode(errors="ignore").split("\n")[1:] if line)
    return RecognizedPage([_Word(tuple(row[2:5]), float(row[10]), row[11]) for row in rows if row[11].strip()])
