"""Checkpoints of the dataclasses that stages pass to each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from archivesift.serialization import deserialize, serialize
from archivesift.store.checkpoints import Checkpoints


@dataclass(frozen=True)
class StageResults:
    """A result is stored under its class's name and an optional `key`. `deserialize` takes `subclasses`."""

    checkpoints: Checkpoints
    subclasses: Mapping[type, type] = field(default_factory=dict)

    def has[T](self, result_type: type[T], key: str = "") -> bool:
        """Return whether a result of `result_type` is stored."""
        return self.checkpoints.has_step(result_type.__name__ + key)

    def load[T](self, result_type: type[T], key: str = "") -> T:
        """Return the stored result of `result_type`, or raise `WorkspaceError`."""
        return deserialize(result_type, self.checkpoints.load(result_type.__name__ + key), self.subclasses)

    def load_or_run[T](self, result_type: type[T], run: Callable[[], T], key: str = "") -> T:
        """Return the stored result of `result_type`. If there is none, call `run` and store its result."""
        state = self.checkpoints.load_or_run(result_type.__name__ + key, lambda: serialize(run()))
        return deserialize(result_type, state, self.subclasses)
