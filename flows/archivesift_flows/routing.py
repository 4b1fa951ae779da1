"""The routing flows that people start by hand. Their docstrings are the forms in the Prefect UI."""

from dataclasses import replace

from prefect import flow

from archivesift.aggregator.options import PUBLIC_LIST_NAME, ProbeOptions
from archivesift.errors import ArchivesiftError
from archivesift.links.options import SINGLE_URI_OPTIONS, FileLookupOptions
from archivesift.messages import Rerun
from archivesift.routing.options import RoutingPipelineOptions, RoutingStudyOptions
from archivesift_flows.forms import add_form_fields, resolve_path
from archivesift_flows.tasks import TaskChain, handle_flow_errors, open_flow_workspace


@flow
@handle_flow_errors
@add_form_fields(comma_separated=["always"])
def routing_pipeline(options: RoutingPipelineOptions, workspace: str = "") -> None:
    """Load cache dumps, train and publish a router, and simulate its cost."""
    from archivesift.orchestration.routing import run_pipeline

    with open_flow_workspace(workspace) as current_workspace:
        run_pipeline(current_workspace, options, TaskChain())


@flow
@handle_flow_errors
@add_form_fields()
def routing_study(options: RoutingStudyOptions, workspace: str = "") -> None:
    """Repeat the routing paper's study on three loaded datasets, and recommend a setting. It can resume."""
    from archivesift.routing.study.run import run_study

    with open_flow_workspace(workspace) as current_workspace:
        run_study(current_workspace, options, TaskChain())


@flow
@handle_flow_errors
@add_form_fields()
def routing_probe(options: ProbeOptions, workspace: str = "") -> None:
    """Ask every archive for a list of URIs, and resume a stopped run. Empty fields are as the server's."""
    from archivesift.aggregator.probe import probe_archives

    with open_flow_workspace(workspace) as current_workspace:
        options = replace(options, archives=_resolve_archive_list(options.archives))
        _check_complete(
            TaskChain()(probe_archives, options.dataset)(current_workspace, options).unknown_count, "answers"
        )


@flow
@handle_flow_errors
@add_form_fields(exclude=SINGLE_URI_OPTIONS)
def routing_lookup(options: FileLookupOptions, workspace: str = "") -> None:
    """Find out which URIs of a file are archived, and resume a stopped run. Empty fields are as the server's."""
    from archivesift.orchestration.inputs import warn_on_overwrite
    from archivesift.orchestration.link_lookup import look_up_links

    with open_flow_workspace(workspace) as current_workspace:
        options = replace(options, archives=_resolve_archive_list(options.archives))
        with warn_on_overwrite(options.output):
            result = TaskChain()(look_up_links, "")(current_workspace, options)
        _check_complete(result.unknown_count, "rows")


def _resolve_archive_list(path: str) -> str:
    return path if path == PUBLIC_LIST_NAME else str(resolve_path(path))


def _check_complete(unknown_count: int, unit: str) -> None:
    if unknown_count:
        raise ArchivesiftError(
            t"Archives failed, so some {unit} are still unknown: {unknown_count:,}. "
            t"To ask for those alone, {Rerun()} with the same fields."
        )
