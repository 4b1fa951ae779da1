"""Groups items into batches of a bounded count and size."""

import math
from collections.abc import Callable, Iterable, Iterator


def batch_items[Item](
    items: Iterable[Item], get_size: Callable[[Item], float], *, max_size: int, max_count: float = math.inf
) -> Iterator[list[Item]]:
    """Yield `items` in batches. A batch ends with the item at which it reaches `max_count` or `max_size`."""
    batch: list[Item] = []
    total_size: float = 0
    for item in items:
        batch.append(item)
        total_size += get_size(item)
        if len(batch) >= max_count or total_size >= max_size:
            yield batch
            batch, total_size = [], 0
    if batch:
        yield batch
