import gzip
import random
import subprocess
import sys

import pytest

from archivesift.documents.synthetic.corpus import build_warc_record
from archivesift.orchestration.refresh_run import record_new_conditions
from archivesift.routing.loading import dump_files
from archivesift.runs import refresh
from archivesift.store.registry import Registry
from tests.builders import lookups, pdf_rows
from tests.builders.crawls import compress_members, make_pdf, make_response
from tests.builders.pdf_rows import few_trees  # noqa: F401

pytestmark = pytest.mark.slow

ONE_ROW = "uri_r,archive_id\nhttp://a.test/,ia\n"


def make_sheet(rows, in_scope="yes", out_of_scope="no"):
    lines = (f"{row['sha256']},{in_scope if row['in_scope'] else out_of_scope}" for row in rows.to_dicts())
    return "\n".join(["sha256,label", *lines])


def list_bad_files_in_status(cli):
    section = cli("status").stdout.partition("Bad files in the inbox")[2].partition("Rejects")[0]
    return sorted(line.split()[0] for line in section.splitlines() if line.startswith("inbox/"))


def test_good_dumps_train_and_the_run_then_fails_naming_each_bad_file(cli, workspace, put):
    packed = gzip.compress(lookups.make_dump("later").write_csv().encode())
    put("routing/cache/good.csv", lookups.make_dump("requests").write_csv())
    put("routing/cache/cut.csv.gz", packed[: len(packed) // 2])
    put("routing/other/columns.csv", "colour,size\nred,1\n")
    put("routing/loose.csv", ONE_ROW)
    put("dumps/lost.csv", ONE_ROW)

    result = cli("refresh", "routing")
    causes = dict(line.split(": ", 1) for line in result.stderr.splitlines() if line.startswith("inbox/"))
    assert result.exit_code == 1 and len(causes) == 4
    assert "cut off" in causes["inbox/routing/cache/cut.csv.gz"]
    assert "column" in causes["inbox/routing/other/columns.csv"]
    assert "inbox/routing/DATASET/" in causes["inbox/routing/loose.csv"]
    assert "inbox/documents/CORPUS/" in causes["inbox/dumps/lost.csv"]
    assert Registry(workspace).get_current_version("router") == 1
    assert len(list_bad_files_in_status(cli)) == 4

    second_run = cli("refresh")
    assert (second_run.exit_code, second_run.stdout, second_run.stderr) == (0, "", "")


def test_a_bad_file_fails_one_run_for_each_content_and_is_listed_until_repaired_or_removed(cli, workspace, put):
    repaired, removed = put("routing/a/x.csv", "colour\nred\n"), put("routing/a/y.csv", "size\n1\n")
    assert cli("refresh", "routing").exit_code == 1
    put("routing/a/x.csv", "colour\nred\n")  # Delivered again, as it was.
    assert cli("refresh", "routing").exit_code == 0
    assert list_bad_files_in_status(cli) == ["inbox/routing/a/x.csv", "inbox/routing/a/y.csv"]

    repaired.write_text("colour\nblue\n")
    result = cli("refresh", "routing")
    assert result.exit_code == 1 and "x.csv" in result.stderr and "y.csv" not in result.stderr

    repaired.write_text(ONE_ROW)
    removed.unlink()
    assert cli("refresh", "routing").exit_code == 0
    assert list_bad_files_in_status(cli) == []
    assert workspace.query("select uri_r from holdings").item() == "http://a.test/"


def test_bad_crawls_and_sheets_fail_once_and_an_unscored_corpus_is_named(cli, workspace, put):
    pdf_rows.load(workspace, rows := pdf_rows.make_documents(45))
    put("labels/reports/good.csv", make_sheet(rows))
    put("labels/reports/words.csv", make_sheet(rows, "publication", "other"))
    put("labels/reports/half.csv", make_sheet(rows, "yes", "other"))
    put("documents/new/one.pdf", make_pdf("A new report"))
    noise = put("documents/new/noise.warc.gz", random.Random(0).randbytes(5000))

    result = cli("refresh", "documents")
    causes = dict(line.split(": ", 1) for line in result.stderr.splitlines() if line.startswith("inbox/"))
    assert result.exit_code == 1 and len(causes) == 3
    assert "publication" in causes["inbox/labels/reports/words.csv"]
    assert "Only 15 of its 45 rows" in causes["inbox/labels/reports/half.csv"]
    assert "inbox/documents/new/noise.warc.gz" in causes
    assert workspace.query("select count(*) from classifications").item() == 45
    output = " ".join(result.stdout.split())
    assert "No collection scores new." in output and "inbox/documents/new/one.pdf" in output
    assert "archivesift documents classify --collection reports --corpus new" in output

    second_run = cli("refresh", "documents")
    assert (second_run.exit_code, second_run.stdout) == (0, "")

    cli("documents", "classify", "--collection", "reports", "--corpus", "new")
    noise.write_bytes(compress_members([make_response(make_pdf("Mended"))]))
    result = cli("refresh", "documents")
    assert result.exit_code == 0 and "No collection scores" not in result.stdout
    assert workspace.query("select count(*) from classifications").item() == 47
    assert list_bad_files_in_status(cli) == ["inbox/labels/reports/half.csv", "inbox/labels/reports/words.csv"]


def test_a_dump_that_grows_while_it_is_read_is_reloaded(cli, workspace, put, monkeypatch):
    path, read = put("routing/a/x.csv", ONE_ROW), dump_files._read_member

    def read_and_append(member, dump):
        read(member, dump)
        path.write_text(f"{ONE_ROW}http://a.test/,loc\nhttp://b.test/,ia\n")

    with monkeypatch.context() as patch:
        patch.setattr(dump_files, "_read_member", read_and_append)
        cli("refresh", "routing")
    assert workspace.query("from holdings").height == 1
    assert cli("refresh", "routing").exit_code == 0
    held = workspace.query("select uri_r, archive_id from holdings order by all").rows()
    assert held == [("http://a.test/", "ia"), ("http://a.test/", "loc"), ("http://b.test/", "ia")]


def test_a_truncated_crawl_is_reported_and_reloaded_when_it_has_grown(cli, workspace, put):
    crawl = compress_members(make_response(make_pdf(f"Report {n}"), url=f"http://a.test/{n}.pdf") for n in range(3))
    put("documents/crawl/x.warc.gz", crawl[: crawl.rindex(crawl[:4]) + 30])
    assert "inbox/documents/crawl/x.warc.gz" in cli("refresh", "documents").stderr
    assert workspace.query("from documents where status = 'ok'").height == 2
    put("documents/crawl/x.warc.gz", crawl)
    assert cli("refresh", "documents").exit_code == 0
    assert workspace.query("from documents where status = 'ok'").height == 3
    assert list_bad_files_in_status(cli) == []


def test_a_refresh_reports_what_a_later_crawl_changed(cli, put):
    def load_crawl(year, **texts):
        dated = {"WARC-Date": f"{year}-05-01T12:00:00Z"}
        answer = b"HTTP/1.1 200 OK\r\nContent-Type: application/pdf\r\n\r\n"
        records = (
            build_warc_record(f"http://a.test/{n}.pdf", answer + make_pdf(text), dated) for n, text in texts.items()
        )
        put(f"documents/site/{year}.warc.gz", compress_members(records))
        return cli("refresh", "documents").stdout

    assert "Changes in site" not in load_crawl(2023, kept="Kept", edited="First", dropped="Dropped")
    assert "1 new, 1 changed, 1 gone." in load_crawl(2024, kept="Kept", edited="Second", added="Added")


def test_a_run_names_only_the_first_of_very_many_bad_files_and_status_lists_all(cli, put):
    for number in range(1001):
        put(f"routing/{number}.csv", ONE_ROW)
    result = cli("refresh", "routing")
    assert result.stderr.count(".csv") == 20 and "981 more" in result.stderr
    assert result.stdout.count(".csv") == 1000 and len(list_bad_files_in_status(cli)) == 1001


def test_notes_checksums_and_a_mirrors_pages_are_not_bad_files(cli, put):
    for name in ("README.txt", "routing/a/dump.csv.md5", "documents/a/manifest-md5.txt", "documents/a/i.html"):
        put(name, "Not an input")
    put("documents/a/dump.csv", ONE_ROW)
    assert cli("refresh").exit_code == 1
    assert list_bad_files_in_status(cli) == ["inbox/documents/a/dump.csv"]


def test_a_version_that_was_published_but_not_promoted_is_promoted_next_time(cli, workspace, put, monkeypatch):
    def stop(*_):
        raise OSError("The mount is gone")

    put("labels/reports/labels.csv", make_sheet(rows := pdf_rows.make_documents(45)))
    pdf_rows.load(workspace, rows)
    with monkeypatch.context() as patch:
        patch.setattr(refresh, "promote_model", stop)
        assert cli("refresh", "documents").exit_code == 1
    assert Registry(workspace).get_current_version("reports") is None
    assert cli("refresh", "documents").exit_code == 0
    history = Registry(workspace).get_history("reports")
    assert (history.current, history.last_number) == (1, 1)


def test_the_command_does_not_import_prefect(workspace):
    command = [sys.executable, "-X", "importtime", "-m", "archivesift_flows", "refresh"]
    process = subprocess.run([*command, "--workspace", workspace.root], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "archivesift.runs.inbox" in imported and "prefect" not in imported


def test_a_persistent_condition_is_new_again_only_after_it_has_cleared(workspace):
    states = [["a"], ["a", "b"], ["b"], ["a", "b"]]
    assert [record_new_conditions(workspace, "alerts", state) for state in states] == [{"a"}, {"b"}, set(), {"a"}]
