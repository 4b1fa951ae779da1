"""Parses XMP, the only metadata in PDF 2.0, from the file's bytes, since pdfium has no API for it."""

import re
import zlib
from xml.etree import ElementTree

MAX_PACKET_BYTES = 4 << 20
MAX_PACKETS = 50

_DC, _PDF, _XMP = (
    "{http://purl.org/dc/elements/1.1/}",
    "{http://ns.adobe.com/pdf/1.3/}",
    "{http://ns.adobe.com/xap/1.0/}",
)
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_PROPERTIES = {
    f"{_DC}title": "Title",
    f"{_DC}creator": "Author",
    f"{_DC}description": "Subject",
    f"{_DC}subject": "Keywords",
    f"{_PDF}Keywords": "Keywords",
    f"{_PDF}Producer": "Producer",
    f"{_XMP}CreatorTool": "Creator",
    f"{_XMP}CreateDate": "CreationDate",
}
_REFERENCE = re.compile(rb"/Metadata\s+(\d+)\s+\d+\s+R")
_OBJECT_NUMBER = re.compile(rb"(\d+)\s+\d+\s+\Z")
_STREAM = re.compile(rb"obj\s*(<<.{0,500}?>>)\s*stream\r?\n", re.DOTALL)
_ROOT = re.compile(rb"<(\w+:xmpmeta|\w+:xapmeta|rdf:RDF)\b")
_IMAGE_PACKET = re.compile(rb">image/|\"image/|postscript<|<(tiff|exif):")


def read_xmp(data: bytes) -> dict[str, str]:
    """Return the document-level XMP properties of the PDF `data`, keyed as in an Info dictionary."""
    packet = _find_document_packet(data)
    if not (root := _ROOT.search(packet)):
        return {}
    try:  # Slicing out the root element also drops any entity declarations.
        tree = ElementTree.fromstring(packet[root.start() : packet.rfind(root[1])] + root[1] + b">")
    except ElementTree.ParseError:
        return {}
    entries: dict[str, str] = {}
    for description in tree.iterfind(f".//{_RDF}RDF/{_RDF}Description") if tree.tag != f"{_RDF}RDF" else tree:
        properties = description.attrib | {
            child.tag: _get_property_value(child) for child in description if child.tag in _PROPERTIES
        }
        entries |= {_PROPERTIES[name]: value for name, value in properties.items() if name in _PROPERTIES and value}
    return entries


def _get_property_value(element: ElementTree.Element) -> str:
    items = [item for item in element.iter(f"{_RDF}li") if item.text and item.text.strip()]
    if element.find(f"{_RDF}Alt") is not None:
        items = sorted(items, key=lambda item: item.get(_LANGUAGE) != "x-default")[:1]
    return "; ".join(item.text or "" for item in items) or (element.text or "").strip()


def _find_document_packet(data: bytes) -> bytes:
    """Return the packet that the catalog references or, if that is compressed, the last not of an image."""
    object_number = None
    if (offset := data.rfind(b"/Catalog")) >= 0:
        if not (reference := _REFERENCE.search(data, data.rfind(b"obj", 0, offset) + 1, data.find(b"endobj", offset))):
            return b""
        object_number = reference[1]
    offset = len(data)
    for _ in range(MAX_PACKETS):  # Search backwards, since incremental updates are appended.
        if (offset := data.rfind(b"/XML", 0, offset)) < 0:
            break
        start = data.rfind(b"obj", max(offset - 500, 0), offset)
        object_match = _OBJECT_NUMBER.search(data, max(start - 30, 0), start) if start >= 0 else None
        if object_match and object_number in (None, object_match[1]) and (stream := _STREAM.match(data, start)):
            packet = _read_stream(data, stream)
            if object_number or not _IMAGE_PACKET.search(packet):
                return packet
    return b""


def _read_stream(data: bytes, stream: re.Match[bytes]) -> bytes:
    content = data[stream.end() : max(data.find(b"endstream", stream.end(), stream.end() + MAX_PACKET_BYTES), 0)]
    try:
        return zlib.decompressobj().decompress(content, MAX_PACKET_BYTES) if b"/Fl" in stream[1] else content
    except zlib.error:
        return b""
