"""A minimal PDF writer that uses the standard Type 1 fonts."""

import zlib
from collections.abc import Iterator, Sequence

Colour = tuple[float, float, float]

BLACK: Colour = (0.1, 0.1, 0.1)
WHITE: Colour = (1, 1, 1)
MARGIN = 64

_FONTS = {
    ("serif", False): "Times-Roman",
    ("serif", True): "Times-Bold",
    ("sans", False): "Helvetica",
    ("sans", True): "Helvetica-Bold",
    ("mono", False): "Courier",
    ("mono", True): "Courier-Bold",
}


class PageLayout:
    """Pages with text flowing in columns. Coordinates are in points, from the bottom left."""

    def __init__(self, family: str = "serif", *, size: float = 11, width: float = 612, height: float = 792) -> None:
        self.family, self.size, self.width, self.height = family, size, width, height
        self.pages: list[list[str]] = []
        self._columns = 1
        self.add_page()

    def add_page(self) -> None:
        self.pages.append([])
        self._column = 0
        self.y = self._top = self.height - MARGIN

    def set_columns(self, count: int) -> None:
        self._columns, self._column, self._top = count, 0, self.y

    def write(
        self, text: str, *, size: float = 0, bold: bool = False, centred: bool = False, colour: Colour = BLACK
    ) -> None:
        """Typeset `text` as a paragraph. A newline forces a line break."""
        size = size or self.size
        for line in self._wrap(text, size, bold):
            self._reserve_height(size * 1.3)
            indent = (self._column_width - self._measure(line, size, bold)) / 2 if centred else 0
            self._draw_text(line, self._left + indent, size, bold, colour)
        self.y -= size * 0.6

    def add_heading(self, text: str, colour: Colour = BLACK) -> None:
        self.y -= 4
        self.write(text, size=self.size + 1.5, bold=True, colour=colour)

    def add_row(self, cells: Sequence[str], *, bold: bool = False) -> None:
        """Typeset `cells` as an underlined table row. The first cell has double width."""
        self._reserve_height(self.size * 1.8)
        step = self._column_width / (len(cells) + 1)
        for index, cell in enumerate(cells):
            self._draw_text(cell, self._left + step * (index + bool(index)), self.size, bold, BLACK)
        self.add_box(self._left, self.y - 5, self._column_width, 0.4, (0.6, 0.6, 0.6))

    def add_chart(self, values: Sequence[float], colour: Colour, *, height: float = 90) -> None:
        """Draw a bar for each of `values`, which range from 0 to 1."""
        self._reserve_height(height + 8)
        step = self._column_width / len(values)
        for index, value in enumerate(values):
            self.add_box(self._left + step * (index + 0.15), self.y, step * 0.7, height * value, colour)
        self.add_box(self._left, self.y, self._column_width, 0.6, BLACK)
        self.y -= 6

    def add_box(self, x: float, y: float, width: float, height: float, colour: Colour) -> None:
        self.pages[-1].append(f"{_format_fill_colour(colour)} {x:.1f} {y:.1f} {width:.1f} {height:.1f} re f")

    def to_pdf(self, **metadata: str) -> bytes:
        """Return the file. `metadata` has the keys of a PDF's information dictionary, such as Title."""
        fonts = " ".join(
            f"/{name} << /Type /Font /Subtype /Type1 /BaseFont /{name} /Encoding /WinAnsiEncoding >>"
            for name in _FONTS.values()
        )
        kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(self.pages)))
        objects = [
            "<< /Type /Catalog /Pages 2 0 R >>",
            f"<< /Type /Pages /Count {len(self.pages)} /Kids [{kids}] "
            f"/MediaBox [0 0 {self.width} {self.height}] /Resources << /Font << {fonts} >> >> >>",
            "<< " + " ".join(f"/{key} {_format_string_literal(value)}" for key, value in metadata.items()) + " >>",
        ]
        encoded = [text.encode("cp1252") for text in objects]
        for page in self.pages:
            encoded.append(b"<< /Type /Page /Parent 2 0 R /Contents %d 0 R >>" % (len(encoded) + 2))
            encoded.append(build_stream_object("\n".join(page).encode("cp1252")))
        return assemble_pdf(encoded)

    @property
    def _column_width(self) -> float:
        return (self.width - 2 * MARGIN - 20 * (self._columns - 1)) / self._columns

    @property
    def _left(self) -> float:
        return MARGIN + self._column * (self._column_width + 20)

    def _reserve_height(self, height: float) -> None:
        if self.y - height < MARGIN:
            self._column, self.y = self._column + 1, self._top
            if self._column == self._columns or self.y - height < MARGIN:
                self.add_page()
        self.y -= height

    def _draw_text(self, line: str, x: float, size: float, bold: bool, colour: Colour) -> None:
        style = f"{_format_fill_colour(colour)} /{_FONTS[self.family, bold]} {size} Tf"
        self.pages[-1].append(f"BT {style} {x:.1f} {self.y:.1f} Td {_format_string_literal(line)} Tj ET")

    def _wrap(self, text: str, size: float, bold: bool) -> Iterator[str]:
        for part in text.split("\n"):
            words, line_width = list[str](), 0.0
            for word in part.split():
                width = self._measure(f"{word} ", size, bold)
                if words and line_width + width > self._column_width:
                    yield " ".join(words)
                    words, line_width = [], 0.0
                words.append(word)
                line_width += width
            yield " ".join(words)

    def _measure(self, text: str, size: float, bold: bool) -> float:
        """Estimate the width of `text` from three classes of letter width."""
        if self.family == "mono":
            return 0.6 * size * len(text)
        ems = sum(0.28 if char in " .,:;ijltfrI" else 0.76 if char in "mw" or char.isupper() else 0.55 for char in text)
        return ems * size * (0.92 if self.family == "serif" else 1) * (1.07 if bold else 1)


def build_stream_object(data: bytes, entries: bytes = b"") -> bytes:
    """Return `data` as a compressed PDF stream, with `entries` added to its dictionary."""
    compressed = zlib.compress(data)
    return b"<< %b /Filter /FlateDecode /Length %d >>\nstream\n%b\nendstream" % (entries, len(compressed), compressed)


def assemble_pdf(objects: Sequence[bytes]) -> bytes:
    """Return a PDF of `objects`, numbered from 1. The first is the catalog and the third the metadata."""
    file, offsets = bytearray(b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n"), []
    for number, content in enumerate(objects, start=1):
        offsets.append(b"%010d 00000 n \n" % len(file))
        file += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    size = len(objects) + 1
    index = b"xref\n0 %d\n0000000000 65535 f \n%b" % (size, b"".join(offsets))
    trailer = b"trailer\n<< /Size %d /Root 1 0 R /Info 3 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (size, len(file))
    return bytes(file) + index + trailer


def _format_fill_colour(colour: Colour) -> str:
    return "{} {} {} rg".format(*colour)


def _format_string_literal(text: str) -> str:
    return "(" + text.replace("\\", "\\\\").replace("(", "\\(").replace(")", "\\)") + ")"
