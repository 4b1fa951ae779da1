"""Evaluating a published router on unseen URIs, against brute force and a fixed order of archives."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import polars as pl

from archivesift.files.outputs import check_not_input
from archivesift.intervals import Interval
from archivesift.memento.archives import ArchiveList
from archivesift.progress import track_progress
from archivesift.routing.evaluation import report
from archivesift.routing.evaluation.baselines import ask_all, ask_only, score_fixed_order
from archivesift.routing.evaluation.replay import replay_lookups
from archivesift.routing.evaluation.report import (
    BRUTE_FORCE,
    FIXED_ORDER,
    MAX_REPLAYED_URIS,
    SERVER,
    UNANSWERED,
    Evaluation,
    describe_times,
    format_archive_name,
    format_list,
    save_page,
)
from archivesift.routing.evaluation.response_times import ResponseTimes
from archivesift.routing.evaluation.simulation import (
    RecallCurve,
    Simulator,
    ask_best,
    compute_recall_by_archive,
    compute_required_tpr,
    pad_columns,
    pin_scores,
    to_point_estimate,
)
from archivesift.routing.evaluation.two_rounds import BATCH, build_two_round_policies, has_two_rounds
from archivesift.routing.evaluation.uri_filter import BlockList, filter_uris
from archivesift.routing.features.answers import read_answers
from archivesift.routing.features.build import build_uri_features
from archivesift.routing.features.outcomes import Outcomes, read_outcomes
from archivesift.routing.loading.load import count_invalid_uris
from archivesift.routing.models.rounds import Requests
from archivesift.routing.options import EvaluateRouterOptions
from archivesift.routing.prediction.live import LiveRouter
from archivesift.routing.prediction.published import PublishedRouter, build_pair_frame, load_router
from archivesift.routing.prediction.served_archives import read_served_archives
from archivesift.store.workspace import Workspace

URIS_PER_CHUNK = 50_000


def evaluate_router(workspace: Workspace, options: EvaluateRouterOptions) -> Evaluation:
    """Simulate the published policy, or one that spends `options.budget` on these URIs, and store the result.

    It covers the archives that the aggregator last served. Holdings in archives unknown to the router count as missed,
    except in the replay of the server, which always asks them.
    """
    name, dataset, block_list = options.name, options.dataset, BlockList.read(options.block_list)
    published = load_router(workspace, name, version=options.version)
    path = workspace.reports / "routing-evaluation" / name / str(published.version) / dataset / "report.html"
    check_not_input(path, [options.block_list])
    model = published.second_round
    with workspace.open_reader() as reader:
        loaded, invalid_count = read_outcomes(reader, dataset), count_invalid_uris(reader, dataset)
        is_seen = published.has_seen(loaded.hash_keys())
        archives = list(dict.fromkeys(published.archives + loaded.archives))
        published = _restrict_to_served(workspace, published, archives)
        archives = [archive for archive in archives if archive not in published.planner.unserved]
        outcomes, filter_counts = filter_uris(
            loaded.select_archives(archives), is_seen=is_seen, block_list=block_list, invalid_count=invalid_count
        )
        answers = read_answers(reader, [dataset], outcomes, model.first_archives if model else ())
    build_uri_features(workspace, [dataset])
    times = ResponseTimes.read(workspace)
    decisions = _decide_requests(published, outcomes, answers, options.budget)
    scores, curves = _compare_policies(published, decisions, Simulator(outcomes, times, seed=options.seed))
    scores = {SERVER: _replay_server(published, outcomes, answers, times, options)} | scores
    evaluation = Evaluation(
        name=name,
        version=published.version,
        method=published.method,
        dataset=dataset,
        filter_counts=filter_counts,
        pair_count=int(outcomes.is_held.sum()),
        loaded_pair_count=int(loaded.is_held.sum()),
        scores=scores,
        curves=curves,
        by_archive=_summarize_by_archive(outcomes, decisions, ArchiveList.load(workspace.root)),
        notes=(*_describe_limitations(published, outcomes), describe_times(times, outcomes.archives)),
        path=path,
    )
    _store_evaluation(workspace, evaluation, outcomes, decisions)
    return evaluation


def _restrict_to_served(workspace: Workspace, published: PublishedRouter, archives: list[str]) -> PublishedRouter:
    """Return `published` with its policy refitted for those of `archives` that the aggregator last served.

    As in training, the list is ignored under `all_archives`, or if it has none of the allowed archives.
    """
    served, planner = read_served_archives(workspace) or (), published.planner
    allowed = set(published.archives) - set(planner.excluded)
    if published.model.manifest["settings"].get("all_archives") or allowed.isdisjoint(served):
        return published
    unserved = tuple(archive for archive in archives if archive not in served)
    return replace(published, planner=replace(planner, unserved=unserved)).with_policy()


def _replay_server(
    published: PublishedRouter,
    outcomes: Outcomes,
    answers: np.ndarray,
    times: ResponseTimes,
    options: EvaluateRouterOptions,
) -> dict[str, Interval]:
    """Return the scores of a new server with default settings, on at most `MAX_REPLAYED_URIS` of `outcomes`."""
    rows = np.sort(np.random.default_rng(options.seed).permutation(len(outcomes))[:MAX_REPLAYED_URIS])
    sample, router = outcomes.take(rows), published.with_policy(budget=options.budget)
    live = LiveRouter(router, {archive: archive for archive in sample.archives}, seed=options.seed)
    requests, _ = replay_lookups(live, sample, answers[rows], seed=options.seed)
    return Simulator(sample, times, seed=options.seed).compute_scores(requests)


@dataclass(frozen=True)
class _Decisions:
    """Arrays over the router's served archives, followed by those that only the dataset has."""

    probabilities: np.ndarray
    priorities: np.ndarray
    ask: np.ndarray
    two_rounds: dict[str, Requests]


def _decide_requests(
    published: PublishedRouter, outcomes: Outcomes, answers: np.ndarray, budget: float | None
) -> _Decisions:
    probabilities = _predict_probabilities(published, outcomes.uris["uri_r"])
    priorities = published.planner.compute_priorities(probabilities)
    if budget is not None:
        ask = published.planner.allocate_budget(probabilities, budget)
    else:
        ask = published.policy.ask(probabilities)
        if published.planner.thresholds is not None:
            priorities = np.where(np.isfinite(priorities), _score_by_tpr(published, probabilities), priorities)

    def align_columns(array: np.ndarray, fill: float = 0) -> np.ndarray:
        return pad_columns(array[:, published.planner.is_served], len(outcomes.archives), fill)

    rounds = _decide_two_rounds(published, probabilities, answers, budget)
    two_rounds = {kind: Requests(*map(align_columns, requests)) for kind, requests in rounds.items()}
    return _Decisions(align_columns(probabilities), align_columns(priorities, -np.inf), align_columns(ask), two_rounds)


def _decide_two_rounds(
    published: PublishedRouter, probabilities: np.ndarray, answers: np.ndarray, budget: float | None
) -> dict[str, Requests]:
    """Return each two-round policy's requests. With `budget`, the cutoff is refitted without labels."""
    model, planner, sample = published.second_round, published.planner, published.calibration
    if budget is not None:
        planner = replace(planner, budget=budget, recall=None, thresholds=None)
    if model is None or sample.informed is None or not has_two_rounds(planner, model):
        return {}
    posteriors = model.predict(probabilities, answers).astype(np.float32)
    if budget is None:
        policies = build_two_round_policies(planner, model, sample.probabilities, sample.informed, sample.hits)
    else:
        rows = slice(None, None, -(-len(posteriors) // URIS_PER_CHUNK))
        no_hits = np.zeros_like(posteriors[rows])
        policies = build_two_round_policies(planner, model, probabilities[rows], posteriors[rows], no_hits)
    return {kind: policy.decide(probabilities, posteriors) for kind, policy in policies.items()}


def _predict_probabilities(published: PublishedRouter, uris: pl.Series) -> np.ndarray:
    chunks = []
    with track_progress("Routing URIs", total=len(uris)) as progress:
        for start in range(0, len(uris), URIS_PER_CHUNK):
            chunks.append(published.router.predict(uris.slice(start, URIS_PER_CHUNK)))
            progress.advance(len(chunks[-1]))
    return np.vstack(chunks)


def _score_by_tpr(published: PublishedRouter, probabilities: np.ndarray) -> np.ndarray:
    """Rank requests by the TPR at which the paper's policy would send them."""
    calibration, has_threshold = published.calibration, np.isfinite(published.policy.thresholds)
    columns = zip(probabilities.T, calibration.probabilities.T, (calibration.hits * has_threshold).T, strict=True)
    return -np.column_stack([compute_required_tpr(*column) for column in columns])


def _compare_policies(
    published: PublishedRouter, decisions: _Decisions, simulator: Simulator
) -> tuple[dict[str, dict[str, Interval]], dict[str, RecallCurve]]:
    method, uri_count = published.method, len(simulator.outcomes)
    orders = {method: decisions.priorities, FIXED_ORDER: _score_fixed_order(published, simulator.outcomes)}
    fixed = ask_best(orders[FIXED_ORDER], decisions.ask.sum() / uri_count, seed=simulator.seed)
    policies: dict[str, np.ndarray | Requests] = {method: decisions.ask, **decisions.two_rounds}
    policies |= {FIXED_ORDER: fixed, **_build_constant_policies(published, simulator.outcomes)}
    scores = {policy: simulator.compute_scores(ask) for policy, ask in policies.items()}
    scores[method]["recall_gain_over_fixed_order"] = simulator.compute_recall_gain(decisions.ask, fixed)
    for kind, requests in decisions.two_rounds.items():
        scores[kind]["recall_gain_over_one_round"] = simulator.compute_recall_gain(requests, decisions.ask)
    curves = {policy: RecallCurve.from_scores(order, simulator.hits) for policy, order in orders.items()}
    for policy, curve in curves.items():
        for budget in report.BUDGETS:
            recall = curve.interpolate_recall(budget) if budget >= curve.requests[0] else np.nan
            scores[policy][report.format_recall_metric(budget)] = to_point_estimate(recall)
        for goal in report.RECALLS:
            scores[policy][report.format_requests_metric(goal)] = to_point_estimate(curve.interpolate_requests(goal))
    return scores, {policy: curve.downsample() for policy, curve in curves.items()}


def _score_fixed_order(published: PublishedRouter, outcomes: Outcomes) -> np.ndarray:
    """Rank archives by calibration hit rate, respecting the router's always-asked and excluded archives."""
    served_rates = published.calibration.hit_rates[None, published.planner.is_served]
    [rates] = pad_columns(served_rates, len(outcomes.archives), -1)
    is_allowed = ~np.isin(outcomes.archives, published.planner.excluded)
    is_always = np.isin(outcomes.archives, published.planner.always) & is_allowed
    return pin_scores(score_fixed_order(len(outcomes), rates), always=is_always, allowed=is_allowed)


def _build_constant_policies(published: PublishedRouter, outcomes: Outcomes) -> dict[str, np.ndarray]:
    uri_count, archives, planner = len(outcomes), outcomes.archives, published.planner
    allowed = [archive for archive in archives if archive not in planner.excluded]
    policies = {}
    if always := [archive for archive in allowed if archive in planner.always]:
        policies[f"{format_list(always)} alone"] = ask_only(uri_count, archives, always)
    if len(allowed) < len(archives):
        policies[f"{BRUTE_FORCE} on allowed archives"] = ask_only(uri_count, archives, allowed)
    return policies | {BRUTE_FORCE: ask_all(uri_count, archives)}


def _summarize_by_archive(outcomes: Outcomes, decisions: _Decisions, archive_list: ArchiveList) -> pl.DataFrame:
    ask = decisions.ask
    columns = {
        "Archive": [format_archive_name(archive, archive_list) for archive in outcomes.archives],
        "Requests": ask.sum(axis=0),
        "Found": (ask & outcomes.is_held).sum(axis=0),
        "Missed": (~ask & outcomes.is_held).sum(axis=0),
        "Requests with unknown answer": (ask & ~outcomes.is_known).sum(axis=0),
        "Recall": compute_recall_by_archive(ask, outcomes.hits),
    }
    if decisions.two_rounds:
        columns["Recall in two rounds"] = compute_recall_by_archive(decisions.two_rounds[BATCH].ask, outcomes.hits)
    return pl.DataFrame(columns).fill_nan(None).sort("Requests", "Missed", descending=True, maintain_order=True)


def _describe_limitations(published: PublishedRouter, outcomes: Outcomes) -> Iterator[str]:
    if unknown_archives := [archive for archive in outcomes.archives if archive not in published.archives]:
        pairs = outcomes.select_archives(unknown_archives).is_held.sum()
        yield (
            f"The router does not know {format_list(unknown_archives)}, so the {pairs:,} holdings there count as "
            "missed, except by the server, which always asks there. To route to them, train on data that has them."
        )
    if unanswered := list(compress(outcomes.archives, ~outcomes.is_known.any(axis=0))):
        yield f"{outcomes.name} has no answers from {format_list(unanswered)}. {UNANSWERED}"
    if unserved := published.planner.unserved:
        yield f"Left out, as the aggregator does not serve them: {format_list(unserved)}."
    if (outcomes.hits > 1).any():
        yield "Recall weighs each sampled hit by the inverse of its sampling rate. Counts are unweighted."


def _store_evaluation(workspace: Workspace, evaluation: Evaluation, outcomes: Outcomes, decisions: _Decisions) -> None:
    name, version, dataset = evaluation.name, evaluation.version, evaluation.dataset
    save_page(evaluation.build_report(), evaluation.path)
    with workspace.open_batch({"model": name, "version": str(version), "dataset": dataset}, replace=True) as batch:
        batch.write("evaluations", evaluation.to_frame())
        for rows in _iter_prediction_frames(outcomes, decisions):
            key = {"name": pl.lit(name), "version": pl.lit(version), "dataset": pl.lit(dataset)}
            batch.write("routing_predictions", rows.with_columns(**key))


def _iter_prediction_frames(outcomes: Outcomes, decisions: _Decisions) -> Iterator[pl.DataFrame]:
    for start in range(0, len(outcomes), URIS_PER_CHUNK):
        rows = slice(start, start + URIS_PER_CHUNK)
        uris = outcomes.uris["uri_r"][rows]
        is_held, is_known = (pl.Series(a[rows].ravel()) for a in (outcomes.is_held, outcomes.is_known))
        pairs = build_pair_frame(uris, outcomes.archives, decisions.probabilities[rows], decisions.ask[rows])
        yield pairs.with_columns(is_held=pl.when(is_known).then(is_held))
