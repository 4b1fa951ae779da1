"""Converts dataclasses to and from plain data, which the registry and the checkpoint store can save.

The keys of a stored model are its dataclasses' field names, so renaming such a field needs a migration.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, Union, get_args, get_origin, get_type_hints

_SCALAR_TYPES = frozenset({str, int, float, bool})
_get_field_types = cache(get_type_hints)


def serialize(value: Any) -> Any:
    """Return `value` as nested dictionaries and lists. Arrays and frames stay as they are.

    A class with a format of its own defines `to_state()` and `from_state(state)`.
    """
    if hasattr(value, "from_state"):
        return value.to_state()
    if is_dataclass(value):
        return {field.name: serialize(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: serialize(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(value if set(map(type, value)) <= _SCALAR_TYPES else map(serialize, value))
    return value


def deserialize[T](value_type: type[T], state: Any, subclasses: Mapping[type, type] | None = None) -> T:
    """Invert `serialize` by the annotations of `value_type`. A field missing from `state` keeps its default.

    `subclasses` gives the concrete class for each abstract class in those annotations.
    """

    def convert(annotation: Any, state: Any) -> Any:
        annotation = (subclasses or {}).get(annotation, annotation)
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if state is None or annotation in _SCALAR_TYPES:
            return state
        if origin is Union:
            return convert(arguments[0], state)
        if hasattr(annotation, "from_state"):
            return annotation.from_state(state)
        if is_dataclass(origin):
            field_types = _get_field_types(annotation)
            return annotation(**{name: convert(field_types[name], item) for name, item in state.items()})
        if origin in (dict, Mapping):
            return {key: convert(arguments[1], item) for key, item in state.items()}
        if origin in (list, tuple):  # All items have the first argument's type.
            return origin(convert(arguments[0], item) for item in state)
        return annotation(*state) if hasattr(annotation, "_fields") else state

    value: T = convert(value_type, state)
    return value
