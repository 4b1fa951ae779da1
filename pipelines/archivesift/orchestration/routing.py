"""The routing pipeline, as a sequence of stages."""

from collections.abc import Iterable

from archivesift.memento.archives import ArchiveList
from archivesift.messages import SetOption
from archivesift.orchestration.dump_loading import load_dumps
from archivesift.orchestration.inputs import check_paths
from archivesift.reports.report import Report
from archivesift.routing.evaluation.evaluate import evaluate_router
from archivesift.routing.features.outcomes import make_unknown_dataset_error
from archivesift.routing.loading.latencies import load_latencies
from archivesift.routing.options import EvaluateRouterOptions, RoutingPipelineOptions, TrainRouterOptions
from archivesift.routing.training.plan import plan_training
from archivesift.routing.training.settings import resolve_archive_ids
from archivesift.routing.training.train import STAGES
from archivesift.runs.stages import StageRunner, Summary, promote_model, run_stage_inline
from archivesift.store.layout import validate_name
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace


def run_pipeline(workspace: Workspace, options: RoutingPipelineOptions, run: StageRunner = run_stage_inline) -> None:
    """Load the dumps of `options`, train a router, and simulate its cost on `options.test`.

    The router becomes current last, so a run that fails leaves the current one in place.
    """
    name = options.name
    run(check_inputs, name)(workspace, options)
    for dataset, paths in options.paths_by_dataset.items():
        if paths:
            run(load_dumps, dataset)(workspace, paths, dataset=dataset)
    if options.latency_paths:
        run(load_latencies, "")(workspace, options.latency_paths)
    _check_datasets(workspace, options, options.paths_by_dataset)
    training = TrainRouterOptions(
        train=(options.train,), calibrate=options.calibrate, name=name, **vars(options.settings)
    )
    version = STAGES.train(workspace, plan_training(workspace, training), run, promote=False).version
    if options.test:
        evaluation = EvaluateRouterOptions(dataset=options.test, name=name, version=version, seed=options.seed)
        run(evaluate_router, name)(workspace, evaluation)
    run(promote_model, name)(workspace, name, version)


def check_inputs(workspace: Workspace, options: RoutingPipelineOptions) -> Summary:
    """Validate every name, path and setting in `options` before any other stage runs."""
    paths_by_dataset = options.paths_by_dataset
    for dataset in paths_by_dataset:
        validate_name(dataset, "dataset")
    _check_datasets(workspace, options, [dataset for dataset, paths in paths_by_dataset.items() if not paths])
    check_paths([*options.latency_paths, *(path for paths in paths_by_dataset.values() for path in paths)])
    resolve_archive_ids(options, ArchiveList.load(workspace.root))
    Registry(workspace).check_name(options.name, kind="router")
    return Summary(Report("Inputs").add_text("The names, paths and settings are valid."), is_changed=False)


def _check_datasets(workspace: Workspace, options: RoutingPipelineOptions, datasets: Iterable[str]) -> None:
    """Raise `InputError` if one of `datasets` has no URIs, naming the option that would load it."""
    path_options = {options.test: "test_paths", options.calibrate: "calibrate_paths", options.train: "train_paths"}
    with workspace.open_reader() as reader:
        for dataset in datasets:
            if reader.query("from uris where dataset = $dataset limit 1", dataset=dataset).is_empty():
                raise make_unknown_dataset_error(reader, dataset, SetOption(path_options[dataset]))
