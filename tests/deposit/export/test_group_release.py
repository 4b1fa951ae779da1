import pytest

from archivesift.deposit.export import text_checks
from archivesift.deposit.export.group_release import release_group
from archivesift.deposit.export.options import ReleaseOptions
from archivesift.deposit.export.plan import plan_export
from archivesift.documents.labels.holds import set_holds
from archivesift.documents.options import ClassifyOptions, TrainOptions
from archivesift.documents.prediction.classify import classify_corpus
from archivesift.documents.training.train import train_classifier
from archivesift.errors import InputError
from archivesift.messages import Operation, RunOperation
from tests.builders import pdf_rows
from tests.builders.deposits import hash_name, make_library, make_survey, read_csv, skip_page_checks
from tests.builders.pdf_rows import few_trees  # noqa: F401
from tests.messages import assert_message, get_error, raises_error

pytestmark = pytest.mark.slow

RELEASE = ("documents", "release", "--collection", "reports", "unfamiliar")


@pytest.fixture
def library(workspace, monkeypatch):
    library = make_library(workspace, monkeypatch)
    library.load(
        familiar=make_survey("familiar"),
        marked=f"unfamiliar {make_survey('marked')}\nCONFIDENTIAL",
        garbled={"text": make_survey("garbled"), "status": "no_text"},
        **{f"new{number}": f"unfamiliar {make_survey(number)}" for number in range(25)},
    )
    monkeypatch.setattr(text_checks, "is_tesseract_installed", lambda: False)
    library.select_corpora("crawl")
    library.publish()
    return library


def test_a_release_covers_only_the_sampled_population_and_lifts_no_hold_or_sign(library, cli, tmp_path):
    plan = library.plan()
    assert library.get_names(plan.included["sha256"]) == {"familiar"}
    assert {group: len(members) for group, members in plan.groups.items()} == {"unchecked": 1, "unfamiliar": 25}
    remedy = RunOperation(Operation.RELEASE, ("unfamiliar",), {"collection": "reports"})
    assert_message(plan.warnings[1], count=25, remedy=remedy)
    assert_message(get_error(cli(*RELEASE, "--confirm")).message, remedy=remedy)

    cli(*RELEASE, "--size", 20, "--output", sheet := tmp_path / "sample.csv")
    sampled = [row["sha256"] for row in read_csv(sheet.read_bytes())]
    assert_message(get_error(cli(*RELEASE, "--confirm")).message, undecided_count=20)
    header, rejected, held, *accepted = sheet.read_text("utf-8-sig").splitlines()
    sheet.write_text("\n".join([header, f"no{rejected}", held, *(f"yes{line}" for line in accepted)]))
    assert cli("documents", "label", sheet, "--collection", "reports").exit_code == 0
    unsampled = sorted(set(plan.groups["unfamiliar"]) - set(sampled))
    set_holds(library.workspace, "reports", [sampled[1], unsampled[0]])
    library.load(late=f"unfamiliar {make_survey('late')}")

    sample = release_group(library.workspace, ReleaseOptions(collection="reports", group="unfamiliar")).sample
    assert sample.precision == pytest.approx((0.9, 0.699, 0.972), abs=0.001)
    assert_message(sample.describe(), low=sample.precision.low, high=sample.precision.high)
    assert cli(*RELEASE, "--confirm").exit_code == 0
    assert set(library.plan().included["sha256"]) == {hash_name("familiar"), *sampled[2:], *unsampled[1:]}


@pytest.mark.parametrize("options", [{"confirm": True}, {"group": "guessed", "confirm": True, "redraw": True}], ids=str)
def test_a_release_needs_a_group_and_an_existing_sample(options):
    with raises_error(InputError, option="confirm"):
        ReleaseOptions(collection="reports", **options)


def test_all_that_a_model_trained_on_guessed_labels_accepts_waits(workspace, monkeypatch):
    skip_page_checks(monkeypatch)
    examples = pdf_rows.make_frame(pdf_rows.make_document(f"example{number}", True) for number in range(15))
    pdf_rows.load_labelled(workspace, examples, "repository")
    pdf_rows.load(workspace, pdf_rows.make_documents(30))
    train_classifier(workspace, TrainOptions(collection="reports", embedding="none"))
    classify_corpus(workspace, ClassifyOptions(collection="reports", corpus="crawl"))
    plan = plan_export(workspace, "reports")
    assert set(plan.included["sha256"]) == set(examples["sha256"])
    assert len(plan.groups["guessed"]) == plan.rows.height - 15 > 0


@pytest.mark.parametrize(("signal", "is_unproven"), [(0.0, True), (0.3, False)])
def test_a_model_that_does_not_beat_accepting_every_pdf_deposits_nothing(workspace, monkeypatch, signal, is_unproven):
    skip_page_checks(monkeypatch)
    pdf_rows.load_labelled(workspace, pdf_rows.make_documents(60, signal=signal), "crawl")
    pdf_rows.load(workspace, pdf_rows.make_documents(30, prefix="new", signal=signal), "later")
    train_classifier(workspace, TrainOptions(collection="reports", embedding="none"))
    classify_corpus(workspace, ClassifyOptions(collection="reports", corpus="later"))
    plan = plan_export(workspace, "reports")
    undecided = plan.rows.filter(is_decided=False)
    assert undecided.height > 0
    assert set(plan.groups.get("unproven", ())) == (set(undecided["sha256"]) if is_unproven else set())
    assert undecided["is_included"].any() != is_unproven
    assert plan.decided_count == 20
