import asyncio

from archivesift.memento.client import call_batcher
from archivesift.memento.client.call_batcher import CallBatcher


def submit_in_consecutive_iterations(items, *, cancelled_item=None):
    """Return the batches, and each item's reciprocal or error."""
    batches = []

    def invert_items(batch):
        batches.append(batch)
        return [1 / item for item in batch]

    async def submit_items():
        batcher, futures = CallBatcher(invert_items), {}
        for item in items:
            futures[item] = batcher.submit_item(item)
            await asyncio.sleep(0)
        if cancelled_item:
            futures.pop(cancelled_item).cancel()
        return await asyncio.gather(*futures.values(), return_exceptions=True)

    return batches, asyncio.run(submit_items())


def test_items_share_a_call_and_a_cancelled_one_is_omitted():
    assert submit_in_consecutive_iterations([1, 2, 4], cancelled_item=2) == ([[1, 4]], [1, 0.25])


def test_an_error_fails_its_whole_batch_and_no_later_one(monkeypatch):
    monkeypatch.setattr(call_batcher, "MAX_DELAY_ITERATIONS", 2)
    batches, results = submit_in_consecutive_iterations([1, 0, 4])
    assert batches == [[1, 0], [4]]
    assert list(map(type, results)) == [ZeroDivisionError, ZeroDivisionError, float]


def test_a_busy_event_loop_delays_a_call_only_until_the_cpu_deadline(monkeypatch):
    monkeypatch.setattr(call_batcher, "MAX_DELAY_CPU_SECONDS", 0)
    assert submit_in_consecutive_iterations([1, 2])[0] == [[1], [2]]
