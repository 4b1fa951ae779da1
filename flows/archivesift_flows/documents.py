"""The document flows that people start by hand. Their docstrings are the forms in the Prefect UI."""

from dataclasses import replace

from prefect import flow

from archivesift.deposit.export.options import BUILT_IN_MAPPINGS, ExportOptions
from archivesift.documents.labels.options import LabelSheetOptions
from archivesift.documents.options import ClassifierOptions, PipelineOptions, StudyOptions
from archivesift_flows.forms import add_form_fields, resolve_path
from archivesift_flows.tasks import TaskChain, handle_flow_errors, open_flow_workspace


@flow
@handle_flow_errors
@add_form_fields()
def documents_pipeline(
    options: PipelineOptions,
    sheet_options: LabelSheetOptions,
    classifier_options: ClassifierOptions,
    scheduler: str = "",
    workspace: str = "",
) -> None:
    """Load PDFs and labels, train and publish a classifier, score the corpus and describe what it accepts.

    Args:
        scheduler: The address of a Dask scheduler whose workers read the PDFs.
    """
    from archivesift.orchestration.documents import run_pipeline
    from archivesift_flows.cluster import open_workers

    with open_flow_workspace(workspace) as current_workspace:
        paths = tuple(path if "://" in path else str(resolve_path(path)) for path in options.paths)
        run_pipeline(
            current_workspace,
            replace(options, paths=paths),
            _resolve_vectors(classifier_options),
            sheet_options,
            workers=lambda: open_workers(scheduler),
            run=TaskChain(),
        )


@flow
@handle_flow_errors
@add_form_fields()
def documents_study(options: StudyOptions, workspace: str = "") -> None:
    """Compare every method of both document papers on a collection's labels. A stopped study resumes."""
    from archivesift.documents.study.run import run_study

    with open_flow_workspace(workspace) as current_workspace:
        run_study(current_workspace, _resolve_vectors(options), run=TaskChain())


def _resolve_vectors[T: (ClassifierOptions, StudyOptions)](options: T) -> T:
    return replace(options, vectors=options.vectors and str(resolve_path(options.vectors)))


@flow
@handle_flow_errors
@add_form_fields()
def documents_export(options: ExportOptions, workspace: str = "") -> None:
    """Write the PDFs that people or the model accept, except those that are held or wait for a person."""
    from archivesift.deposit.export.export import export_collection

    if options.mapping and options.mapping not in BUILT_IN_MAPPINGS:
        options = replace(options, mapping=str(resolve_path(options.mapping)))
    with open_flow_workspace(workspace) as current_workspace:
        TaskChain()(export_collection, options.collection)(current_workspace, options)
