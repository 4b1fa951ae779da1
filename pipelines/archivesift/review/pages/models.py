"""The Model page: the classifier's model card, its versions, and training a new one."""

from typing import Any

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from archivesift.documents.options import ClassifyOptions
from archivesift.documents.prediction.classify import classify_corpus
from archivesift.documents.training.train import retrain_classifier
from archivesift.errors import WorkspaceError
from archivesift.reports.report import Report
from archivesift.review.collection.collection_state import CollectionState
from archivesift.review.jobs import Job
from archivesift.review.pages.common import (
    CollectionDependency,
    FormNumber,
    ServiceDependency,
    get_collection_url,
    render_template,
    start_job,
)
from archivesift.store.registry import Model, Registry
from archivesift.store.workspace import Workspace

_VERSIONS = """
select version, is_current, method, published_at
from models
where name = $name and kind = 'classifier'
order by version desc
"""

router = APIRouter(prefix="/collections/{collection}")


@router.get("/models")
def show_models(
    request: Request, service: ServiceDependency, state: CollectionDependency, version: int | None = None
) -> Response:
    registry, name = Registry(service.workspace), state.collection
    versions = service.workspace.query(_VERSIONS, name=name).to_dicts()
    selected_version = version or next((row["version"] for row in versions if row["is_current"]), None)
    context: dict[str, Any] = {"versions": versions, "selected_version": selected_version, "card": None}
    try:
        if selected_version:
            context["card"] = _read_card(registry.get(name, selected_version, kind="classifier"))
    except WorkspaceError as error:  # Still list the other versions.
        context["error"] = error.message
    return render_template(request, "models.html", state=state, **context)


@router.post("/model")
def publish_model(service: ServiceDependency, state: CollectionDependency) -> Response:
    def train_and_classify() -> Report:
        report = retrain_classifier(service.workspace, collection=state.collection).build_report()
        return _classify_corpora(report, service.workspace, state)

    job = Job(f"Train and publish {state.collection}", back_url=f"{get_collection_url(state.collection)}/models")
    return start_job(service, job, train_and_classify)


@router.post("/models")
def promote_version(service: ServiceDependency, state: CollectionDependency, version: FormNumber) -> Response:
    def promote_and_classify() -> Report:
        registry = Registry(service.workspace)
        registry.promote(state.collection, registry.get(state.collection, version, kind="classifier").version)
        return _classify_corpora(Report(job.title), service.workspace, state)

    job = Job(f"Use version {version} for {state.collection}", f"{get_collection_url(state.collection)}/models")
    return start_job(service, job, promote_and_classify)


def _classify_corpora(report: Report, workspace: Workspace, state: CollectionState) -> Report:
    for corpus in state.corpora:
        options = ClassifyOptions(collection=state.collection, corpus=corpus)
        report.extend(classify_corpus(workspace, options).build_report())
    return report


def _read_card(model: Model) -> Markup:
    """Return the body of the stored HTML card of `model`, whose text is already escaped."""
    body = model.read("card.html").decode().partition("</h1>")[2].partition("</main>")[0]
    return Markup(body)
