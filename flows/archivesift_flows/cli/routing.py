"""The commands under `archivesift routing` that contact no archive."""

from dataclasses import asdict

import typer

from archivesift.routing.loading.options import LoadDumpsOptions, LoadLatenciesOptions
from archivesift.routing.options import EvaluateRouterOptions, PredictOptions, RoutingStudyOptions, TrainRouterOptions
from archivesift_flows.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, open_workspace, show_report
from archivesift_flows.cli.options import add_flags

commands = typer.Typer()


@commands.command()
@add_flags(arguments=["paths"])
def load(options: LoadDumpsOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Load what archives hold: tables of holdings, TimeMaps, or CDX indexes."""
    from archivesift.routing.loading.load import load_dumps

    show_report(load_dumps(open_workspace(workspace), **asdict(options)).build_report())


@commands.command("load-latencies")
@add_flags(arguments=["paths"])
def load_latencies(options: LoadLatenciesOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Load response times: tables of archive_id and seconds, or MemGator's benchmark log."""
    from archivesift.routing.loading import latencies

    show_report(latencies.load_latencies(open_workspace(workspace), options.paths).build_report())


@commands.command()
@add_flags()
def train(options: TrainRouterOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Train a router, publish it and make it current. --always, --cost and --limit can be repeated."""
    from archivesift.routing.training.train import train_router

    card = train_router(open_workspace(workspace), options)
    show_report(card.build_report().add_text(f"The model card, with its charts: {card.card_path}"))


@commands.command()
@add_flags(arguments=["uris"])
def predict(options: PredictOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Say which archives to ask for each URI: uri_r, archive_id, probability, ask."""
    from archivesift.routing.prediction.predict import route_uris

    route_uris(open_workspace(workspace), options)


@commands.command()
@add_flags()
def evaluate(options: EvaluateRouterOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Simulate a router's recall and cost, beside brute force and a fixed order of archives."""
    from archivesift.routing.evaluation.evaluate import evaluate_router

    evaluation = evaluate_router(open_workspace(workspace), options)
    show_report(evaluation.build_report().add_text(f"With its chart: {evaluation.path}"))


@commands.command()
@add_flags()
def study(options: RoutingStudyOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Repeat the study of Bornand et al. (2016) on your data, and learn which setting to run."""
    from archivesift.routing.study.run import run_study

    result = run_study(open_workspace(workspace), options)
    show_report(result.build_summary().add_text(f"The full study, with its figures: {result.path}"))
