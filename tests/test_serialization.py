from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from archivesift.intervals import Interval
from archivesift.serialization import deserialize, serialize
from archivesift.store.registry import pack_state, unpack_files


class Shape:
    pass


@dataclass
class Square(Shape):
    sides: tuple[float, ...] | None = None


@dataclass
class Drawing:
    shapes: list[Shape]
    scores: Mapping[str, Interval]
    weights: np.ndarray
    title: str = "untitled"


def test_a_stored_dataclass_comes_back_with_its_types():
    drawing = Drawing([Square((1.5, np.inf)), Square()], {"recall": Interval(2, 1, 3)}, np.array([7]), "a")
    restored = deserialize(Drawing, unpack_files(pack_state(serialize(drawing))), {Shape: Square})
    assert (restored, restored.scores["recall"].high) == (drawing, 3)


def test_a_field_that_was_added_later_takes_its_default():
    assert deserialize(Drawing, {"shapes": [], "scores": {}, "weights": np.zeros(1)}).title == "untitled"
