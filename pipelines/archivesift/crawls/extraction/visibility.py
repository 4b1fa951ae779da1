"""Finds the text of a page that a reader cannot see, or that is drawn twice for a shadow or for bold.

Geometry decides where it can. Text that may be covered, clipped or of the background's colour is decided by rendering
the page with and without it, which most pages do not need.
"""

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pypdfium2
import pypdfium2.raw as pdfium
from numpy.typing import NDArray

MAX_OBJECTS = 5000
"""A page with more objects, such as a map, is left unchanged."""
MAX_CLIP_SEGMENTS = 16
MAX_RENDERINGS = 4
RENDER_PIXELS = 500_000
MIN_CONTRAST = 12
"""The difference in a colour channel, of 255, at which a reader sees text."""
MAX_COPY_OFFSET = 0.3
"""The distance between a text and its shadow, as a fraction of the text's height."""
COPY_OFFSET_RANGE_POINTS = (0.8, 6.0)
MIN_SCAN_FRACTION = 0.5
"""The fraction of a page's area that the images of a scan fill."""

_WHITE = (255, 255, 255)
_OPTIONAL_CONTENT = "OC\0".encode("utf-16-le")

type Colour = tuple[int, int, int]


class _Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def area(self) -> float:
        return max(self.right - self.left, 0) * max(self.top - self.bottom, 0)

    def intersect(self, other: _Box) -> _Box:
        return _Box(max(self[0], other[0]), max(self[1], other[1]), min(self[2], other[2]), min(self[3], other[3]))

    def transform(self, matrix: pypdfium2.PdfMatrix | None) -> _Box:
        return _Box(*matrix.on_rect(*self)) if matrix else self


@dataclass(slots=True, eq=False)
class _PageObject:
    """A text, a filled path, an image or a shading. `box` and `clip` are in page coordinates."""

    handle: Any
    object_type: int
    box: _Box
    clip: _Box
    colour: Colour | None = None
    is_invisible: bool = False
    needs_rendering: bool = False
    copies: list[_PageObject] = field(default_factory=list)
    """The earlier objects that draw the same text at nearly the same position."""


def deactivate_hidden_text(page: pypdfium2.PdfPage) -> None:
    """Deactivate the hidden and duplicate text objects of `page`, so that a text page loaded later omits them.

    A scan's OCR layer stays active, whether it is invisible or lies under the image.
    """
    page_box = _Box(*page.get_bbox())
    objects = list(islice(_ObjectReader().iter_page_objects(page.raw, page_box), MAX_OBJECTS + 1))
    if len(objects) > MAX_OBJECTS or not 0 < page_box.area < math.inf:
        return
    texts = [item for item in objects if item.object_type == pdfium.FPDF_PAGEOBJ_TEXT]
    clipped = {text for text in texts if not text.box.intersect(text.clip).area}
    invisible = {text for text in texts if text.is_invisible} - clipped
    _flag_obscured_texts(objects)
    drawn = _merge_copies([text for text in texts if text not in clipped and text not in invisible])
    suspects = [text for text in drawn if all(item.needs_rendering for item in (text, *text.copies))]
    obscured = set(_iter_unrendered_texts(page, suspects))

    images = [item for item in objects if item.object_type == pdfium.FPDF_PAGEOBJ_IMAGE]
    is_scan = sum(image.box.intersect(image.clip).area for image in images) > MIN_SCAN_FRACTION * page_box.area
    has_visible_text = len(obscured) < len(drawn)
    if is_scan or (not has_visible_text and len(texts) < len(objects)):  # Such as glyphs converted to paths.
        visible = [text for text in drawn if text not in obscured]
        invisible = set() if _sum_areas(invisible) >= 0.5 * _sum_areas(visible) or not visible else invisible
        obscured = set() if is_scan and _sum_areas(obscured) > 10 * _sum_areas(visible) else obscured
    hidden = [*clipped, *invisible, *obscured, *(copy for text in drawn for copy in text.copies)]
    _set_active(hidden, is_active=False)
    for text in hidden:  # pdfium omits a text that repeats an earlier one at its position, even an inactive one.
        pdfium.FPDFPageObj_Transform(text.handle, 1, 0, 0, 1, 1e6, 1e6)


def _sum_areas(objects: Iterable[_PageObject]) -> float:
    return sum(item.box.area for item in objects)


def _set_active(objects: Iterable[_PageObject], *, is_active: bool) -> None:
    for item in objects:
        pdfium.FPDFPageObj_SetIsActive(item.handle, is_active)


class _ObjectReader:
    """Reads page objects in drawing order, reusing pdfium's output buffers."""

    def __init__(self) -> None:
        self._floats = [ctypes.c_float() for _ in range(4)]
        self._channels = [ctypes.c_uint() for _ in range(4)]
        self._fill_mode, self._is_stroked = ctypes.c_int(), ctypes.c_int()
        self._name, self._name_size = (ctypes.c_ushort * 3)(), ctypes.c_ulong()

    def iter_page_objects(self, page: Any, page_box: _Box) -> Iterator[_PageObject]:
        handles = (pdfium.FPDFPage_GetObject(page, index) for index in range(pdfium.FPDFPage_CountObjects(page)))
        return self._iter_objects(handles, None, page_box, is_optional=False)

    def _iter_objects(
        self, handles: Iterable[Any], matrix: pypdfium2.PdfMatrix | None, clip: _Box, *, is_optional: bool
    ) -> Iterator[_PageObject]:
        for handle in handles:
            object_type = pdfium.FPDFPageObj_GetType(handle)
            if object_type == pdfium.FPDF_PAGEOBJ_FORM:
                yield from self._iter_form_objects(handle, matrix, clip, is_optional=is_optional)
                continue
            pdfium.FPDFPageObj_GetBounds(handle, *self._floats)
            box = _Box(*[number.value for number in self._floats]).transform(matrix)
            if not 0 < box.area < math.inf:  # Such as a space.
                continue
            item = _PageObject(handle, object_type, box, clip)
            if object_type == pdfium.FPDF_PAGEOBJ_TEXT:
                self._read_text_state(item, matrix, is_optional=is_optional)
            elif object_type == pdfium.FPDF_PAGEOBJ_PATH:
                pdfium.FPDFPath_GetDrawMode(handle, self._fill_mode, self._is_stroked)
                if not self._fill_mode.value:
                    continue
                item.colour = self._read_fill(handle)[0]
            yield item

    def _iter_form_objects(
        self, form: Any, matrix: pypdfium2.PdfMatrix | None, clip: _Box, *, is_optional: bool
    ) -> Iterator[_PageObject]:
        pdfium.FPDFPageObj_GetMatrix(form, raw_matrix := pdfium.FS_MATRIX())
        form_matrix = pypdfium2.PdfMatrix.from_raw(raw_matrix)
        return self._iter_objects(
            (pdfium.FPDFFormObj_GetObject(form, index) for index in range(pdfium.FPDFFormObj_CountObjects(form))),
            form_matrix.multiply(matrix) if matrix else form_matrix,
            self._apply_clip_paths(form, matrix, clip),
            is_optional=is_optional or self._is_optional_content(form),
        )

    def _read_text_state(self, text: _PageObject, matrix: pypdfium2.PdfMatrix | None, *, is_optional: bool) -> None:
        mode = pdfium.FPDFTextObj_GetTextRenderMode(text.handle)
        text.colour, alpha = self._read_fill(text.handle)
        text.clip = self._apply_clip_paths(text.handle, matrix, text.clip)
        text.is_invisible = mode == pdfium.FPDF_TEXTRENDERMODE_INVISIBLE or (
            mode == pdfium.FPDF_TEXTRENDERMODE_FILL and alpha < MIN_CONTRAST
        )
        text.needs_rendering = is_optional or self._is_optional_content(text.handle)
        if mode >= pdfium.FPDF_TEXTRENDERMODE_FILL_CLIP:  # It masks what follows, even when it is inactive.
            text.colour, text.needs_rendering = None, False

    def _read_fill(self, handle: Any) -> tuple[Colour | None, int]:
        """Return the fill colour and the alpha of `handle`."""
        if not pdfium.FPDFPageObj_GetFillColor(handle, *self._channels):
            return None, 255
        red, green, blue, alpha = self._channels
        return (red.value, green.value, blue.value), alpha.value

    def _apply_clip_paths(self, handle: Any, matrix: pypdfium2.PdfMatrix | None, clip: _Box) -> _Box:
        """Return the intersection of `clip` with the bounding box of each clip path of `handle`."""
        paths, (x, y, *_) = pdfium.FPDFPageObj_GetClipPath(handle), self._floats
        for path_index in range(pdfium.FPDFClipPath_CountPaths(paths)):
            if 0 < (count := pdfium.FPDFClipPath_CountPathSegments(paths, path_index)) <= MAX_CLIP_SEGMENTS:
                points = []
                for index in range(count):
                    pdfium.FPDFPathSegment_GetPoint(pdfium.FPDFClipPath_GetPathSegment(paths, path_index, index), x, y)
                    points.append((x.value, y.value))
                xs, ys = zip(*points, strict=True)
                clip = clip.intersect(_Box(min(xs), min(ys), max(xs), max(ys)).transform(matrix))
        return clip

    def _is_optional_content(self, handle: Any) -> bool:
        """Return whether `handle` is in a layer, which can be switched off."""
        for index in range(pdfium.FPDFPageObj_CountMarks(handle)):
            mark = pdfium.FPDFPageObj_GetMark(handle, index)
            pdfium.FPDFPageObjMark_GetName(mark, self._name, len(_OPTIONAL_CONTENT), self._name_size)
            if self._name_size.value == len(_OPTIONAL_CONTENT) and bytes(self._name) == _OPTIONAL_CONTENT:
                return True
        return False


def _flag_obscured_texts(objects: list[_PageObject]) -> None:
    """Set `needs_rendering` for each text whose centre is under a later object, or on a similar colour."""
    shape_indices = [index for index, item in enumerate(objects) if item.object_type != pdfium.FPDF_PAGEOBJ_TEXT]
    text_indices = [index for index, item in enumerate(objects) if item.object_type == pdfium.FPDF_PAGEOBJ_TEXT]
    last_indices = _find_last_shapes(objects, shape_indices, text_indices)
    for index, last_index in zip(text_indices, last_indices, strict=True):
        if colour := (text := objects[index]).colour:
            background = (objects[last_index].colour if last_index >= 0 else None) or _WHITE
            text.needs_rendering |= last_index > index or _is_similar_colour(colour, background)


def _find_last_shapes(objects: list[_PageObject], shape_indices: list[int], text_indices: list[int]) -> list[int]:
    """Return, for each of `text_indices`, the last of `shape_indices` whose box has its centre, or -1."""
    if not shape_indices:
        return [-1] * len(text_indices)
    boxes: NDArray[np.float64] = np.fromiter(chain.from_iterable(item.box for item in objects), float).reshape(-1, 4)
    left, bottom, right, top = boxes[shape_indices].T
    centres: NDArray[np.float64] = (boxes[text_indices, :2] + boxes[text_indices, 2:]) / 2
    x, y = centres[:, :1], centres[:, 1:]
    is_inside: NDArray[np.bool_] = (left < x) & (x < right) & (bottom < y) & (y < top)
    inside_indices: NDArray[np.int16] = np.where(is_inside, np.array(shape_indices, np.int16), -1)
    last_indices: list[int] = inside_indices.max(axis=1).tolist()
    return last_indices


@lru_cache(maxsize=256)
def _is_similar_colour(first: Colour, second: Colour) -> bool:
    return max(abs(one - other) for one, other in zip(first, second, strict=True)) < MIN_CONTRAST


def _merge_copies(texts: list[_PageObject]) -> list[_PageObject]:
    """Return `texts` without those that a later text repeats, which become its `copies`."""
    cell_size = 2 * COPY_OFFSET_RANGE_POINTS[1]
    cells: dict[tuple[int, int], list[_PageObject]] = defaultdict(list)
    originals = []
    for text in reversed(texts):
        x, y = text.box.left / cell_size, text.box.bottom / cell_size
        neighbours = (
            other
            for column in (round(x) - 1, round(x))
            for row in (round(y) - 1, round(y))
            for other in cells.get((column, row), ())
        )
        if original := next((other for other in neighbours if _is_copy(text.box, other.box)), None):
            original.copies.append(text)
        else:
            cells[math.floor(x), math.floor(y)].append(text)
            originals.append(text)
    return originals


def _get_height(box: _Box) -> float:
    """Return the shorter side of `box`, which is the height of a line in any rotation."""
    return min(box.right - box.left, box.top - box.bottom)


def _is_copy(first: _Box, second: _Box) -> bool:
    """Return whether the boxes have nearly the same size and position. An outline is larger by its stroke."""
    if abs(first.left - second.left) > COPY_OFFSET_RANGE_POINTS[1]:
        return False
    height, length = sorted((first.right - first.left, first.top - first.bottom))
    # A narrow glyph, such as "l", has its height as the longer side.
    max_offset = max(MAX_COPY_OFFSET * height, min(0.1 * length, 1.5), COPY_OFFSET_RANGE_POINTS[0])
    left, bottom, right, top = (one - other for one, other in zip(first, second, strict=True))
    return max(abs(left), abs(bottom)) <= max_offset and max(abs(right - left), abs(top - bottom)) < 0.1 * height


def _iter_unrendered_texts(page: pypdfium2.PdfPage, texts: list[_PageObject]) -> Iterator[_PageObject]:
    """Yield those of `texts` whose removal changes no pixel of `page` visibly."""
    if not texts:
        return
    scale = math.sqrt(RENDER_PIXELS / _Box(*page.get_bbox()).area)
    bitmap = _render_page(page, scale)
    pixels, converter = bitmap.to_numpy().astype(np.int16), bitmap.get_posconv(page)

    def get_region(text: _PageObject) -> tuple[slice, slice]:
        box = text.box.intersect(text.clip)
        xs, ys = zip(converter.to_bitmap(box.left, box.bottom), converter.to_bitmap(box.right, box.top), strict=True)
        return slice(max(min(ys), 0), max(ys) + 1), slice(max(min(xs), 0), max(xs) + 1)

    for layer in islice(_iter_disjoint_layers(texts), MAX_RENDERINGS):
        members = [item for text in layer for item in (text, *text.copies)]
        _set_active(members, is_active=False)
        is_changed: NDArray[np.bool_] = np.abs(pixels - _render_page(page, scale).to_numpy()) >= MIN_CONTRAST
        _set_active(members, is_active=True)
        yield from (text for text in layer if not is_changed[get_region(text)].any())


def _render_page(page: pypdfium2.PdfPage, scale: float) -> pypdfium2.PdfBitmap:
    return page.render(scale=scale, draw_annots=False, may_draw_forms=False)


def _iter_disjoint_layers(texts: list[_PageObject]) -> Iterator[list[_PageObject]]:
    """Partition `texts` into lists whose members overlap little, so that one rendering tests a whole list."""
    while texts:
        boxes, layer, remaining = np.empty((len(texts), 4)), list[_PageObject](), []
        for text in texts:
            used = boxes[: len(layer)]
            # As one expression, NumPy's overloads take mypy minutes to resolve.
            upper: NDArray[np.float64] = np.minimum(used[:, 2:], text.box[2:])
            lower: NDArray[np.float64] = np.maximum(used[:, :2], text.box[:2])
            if ((upper - lower).min(axis=1) > 0.2 * _get_height(text.box)).any():
                remaining.append(text)
            else:
                boxes[len(layer)] = text.box
                layer.append(text)
        yield layer
        texts = remaining
