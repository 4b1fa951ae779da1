from archivesift.messages import Message
from tests.builders.archives import make_status_handler


def test_a_failing_archive_raises_one_alert_and_not_one_at_every_refresh(serve, archives, cli, caplog):
    def count_warnings_after_failures(name):
        for number in range(3):
            aggregator.get_timemap(f"http://{name}.test/{number}")
        caplog.clear()
        cli("refresh", "routing")
        messages = [record.msg for record in caplog.records if isinstance(record.msg, Message)]
        return sum(message.parameters.get("health.archive_id") == "a" for message in messages)

    aggregator = serve(archives.add("a", handler=make_status_handler(500)))
    assert [count_warnings_after_failures(name) for name in ("first", "second")] == [1, 0]
