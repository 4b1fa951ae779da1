from archivesift.maintenance import status
from archivesift.routing.loading.load import load_dumps


def test_the_counts_are_the_same_when_they_do_not_fit_the_memory_limit(workspace, tmp_path, monkeypatch):
    (dump := tmp_path / "dump.csv").write_text("uri_r,archive_id\nhttp://a.test/,ia\nhttp://b.test/,\n")
    load_dumps(workspace, [dump], dataset="cache")
    for megabytes in (status.MEMORY_LIMIT_MEGABYTES, 1):
        monkeypatch.setattr(status, "MEMORY_LIMIT_MEGABYTES", megabytes)
        assert "| cache | 2 | 1 | 1 |" in status.build_status_report(workspace).to_markdown()
