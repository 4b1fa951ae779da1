"""Reads the links in a Word document's body, footnotes, endnotes, headers and footers."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from docx.opc.exceptions import OpcError
from docx.opc.package import OpcPackage
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml

from archivesift.errors import InputError
from archivesift.links.reading.citations import Citation, Span, iter_citations

MAX_UNPACKED_BYTES = 512 << 20
MAX_XML_BYTES = 64 << 20

_PART_TYPE = re.compile(r"wordprocessingml\.(document|footnote|endnote|header|footer)(?:s|\.main)?\+xml")
_FIELD = re.compile(r'HYPERLINK\s+"([^"]+)"')
_CHARACTERS = {qn("w:tab"): " ", qn("w:br"): " ", qn("w:noBreakHyphen"): "-"}


def read_docx(data: bytes) -> Iterator[Citation]:
    """Yield the citations in the DOCX file `data`. Raise `InputError` if it is damaged or exceeds a limit."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
        xml_bytes = sum(entry.file_size for entry in entries if entry.filename.endswith((".xml", ".rels")))
        if xml_bytes > MAX_XML_BYTES or sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
            raise InputError(
                t"It unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB, or to over {MAX_XML_BYTES >> 20} MiB of XML."
            )
        for part in OpcPackage.open(io.BytesIO(data)).iter_parts():
            if part_type := _PART_TYPE.search(part.content_type):
                targets = {key: relation.target_ref for key, relation in part.rels.items() if relation.is_external}
                yield from _read_part(parse_xml(part.blob), part_type[1], targets)
    except (
        OpcError,
        EOFError,
        KeyError,
        RuntimeError,
        SyntaxError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(t"It is damaged or encrypted ({error}).") from error


def _read_part(root: Any, part_type: str, targets: Mapping[str, str]) -> Iterator[Citation]:
    # Word's separators are notes with a type, and are not numbered.
    notes = [note for note in root.findall(qn(f"w:{part_type}")) if note.get(qn("w:type"), "normal") == "normal"]
    if notes:
        for number, note in enumerate(notes, start=1):
            for paragraph in note.iter(qn("w:p")):
                yield from _read_paragraph(paragraph, f"{part_type} {number}", targets)
    else:
        for number, paragraph in enumerate(root.iter(qn("w:p")), start=1):
            location = f"paragraph {number}" if part_type == "document" else part_type
            yield from _read_paragraph(paragraph, location, targets)


def _read_paragraph(paragraph: Any, location: str, targets: Mapping[str, str]) -> Iterator[Citation]:
    text, instructions, spans = "", "", list[Span]()
    for element in paragraph.iter():
        if element.tag == qn("w:hyperlink") and (target := targets.get(element.get(qn("r:id")))):
            length = sum(len(_get_text(child)) for child in element.iter())
            anchor = element.get(qn("w:anchor"))
            spans.append(Span(len(text), len(text) + length, f"{target}#{anchor}" if anchor else target))
        instructions += (element.text or "") if element.tag == qn("w:instrText") else element.get(qn("w:instr"), "")
        text += _get_text(element)
    spans += (Span(len(text), len(text), target) for target in _FIELD.findall(instructions))
    seen_uris = set[str]()  # A field's target is often also its text.
    for _, citation in iter_citations(text, spans, location):
        if citation.link.uri_r not in seen_uris:
            seen_uris.add(citation.link.uri_r)
            yield citation


def _get_text(element: Any) -> str:
    return str(element.text or "") if element.tag == qn("w:t") else _CHARACTERS.get(element.tag, "")
