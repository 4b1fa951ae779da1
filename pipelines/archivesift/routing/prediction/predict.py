"""Routes a stream of URIs, with memory proportional to one chunk."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from archivesift.arrays import Floats, Mask
from archivesift.errors import InputError
from archivesift.files.outputs import check_output, write_frames
from archivesift.files.tabular import read_uri_list
from archivesift.memento.uris import MAX_URI_CHARACTERS, is_valid_uri, unwrap_uris
from archivesift.messages import Message, OptionName
from archivesift.progress import ProgressTask, track_progress
from archivesift.routing.features.uri_features import CANONICAL_HOST
from archivesift.routing.models.policy import allocate_requests
from archivesift.routing.options import PredictOptions
from archivesift.routing.prediction.published import MIN_URIS_TO_RESET, PublishedRouter, build_pair_frame, load_router
from archivesift.store.workspace import Workspace

log = logging.getLogger(__name__)

URIS_PER_CHUNK = 25_000
URIS_SAMPLED_FOR_LIMITS = 200_000
THREAD_COUNT = min(os.process_cpu_count() or 1, 4)

_INPUT_ADVICE = t"Give URIs as arguments, with {OptionName('file')}, or on standard input."
_CANONICAL_URI = rf"^https?://{CANONICAL_HOST}(?:[/?][!-~]*)?$"


class _ScoredChunk(NamedTuple):
    uris: pl.Series
    probabilities: Floats


def route_uris(workspace: Workspace, options: PredictOptions) -> None:
    """Write each URI's probabilities and requests to `options.output`, or as CSV to standard output."""
    if options.output:
        check_output(options.output, inputs=[options.file, "/dev/stdin"])
    router = load_router(workspace, options.name, version=options.version)
    with track_progress("Routing URIs") as task:
        frames = predict_frames(router, _score_uris(router, _read_uris(options), task), options)
        if options.output:
            write_frames(frames, options.output)
        else:
            for index, frame in enumerate(frames):
                sys.stdout.write(frame.write_csv(include_header=index == 0))


def _read_uris(options: PredictOptions) -> Iterator[pl.Series]:
    if options.uris and options.uris != ("-",):
        # A non-UTF-8 byte arrives as a lone surrogate. Its replacement character makes the URI invalid.
        yield pl.Series([uri.encode(errors="surrogateescape").decode(errors="replace") for uri in options.uris])
        if not options.file:
            return
    if not options.file and sys.stdin.isatty():
        raise InputError(_INPUT_ADVICE)
    yield from (frame["uri_r"] for frame in read_uri_list(options.file))


def predict_frames(
    router: PublishedRouter, scored: Iterable[_ScoredChunk], options: PredictOptions
) -> Iterator[pl.DataFrame]:
    """Yield what `PublishedRouter.route_frame` would return for all of `scored`, a chunk at a time."""
    decided: Iterator[tuple[_ScoredChunk, Mask]]
    if options.budget is None:
        decided = ((chunk, router.policy.ask(chunk.probabilities)) for chunk in scored)
    else:
        decided = _apply_budget(router, scored, options.budget)
    for chunk, ask in decided:
        frame = build_pair_frame(chunk.uris, router.archives, chunk.probabilities, ask)
        yield frame.with_columns(reason=_explain_chunk(router, chunk, ask)) if options.explain else frame


def _score_uris(router: PublishedRouter, uris: Iterable[pl.Series], task: ProgressTask) -> Iterator[_ScoredChunk]:
    def score(chunk: pl.Series) -> tuple[_ScoredChunk, pl.Series]:
        chunk = unwrap_uris(chunk)
        is_usable = are_valid(chunk)
        valid = chunk.filter(is_usable)
        return _ScoredChunk(valid, router.router.predict(valid)), chunk.filter(~is_usable)

    chunks = (part.slice(start, URIS_PER_CHUNK) for part in uris for start in range(0, len(part), URIS_PER_CHUNK))
    valid_count, invalid_count, examples = 0, 0, list[str]()
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        for scored, invalid in pool.map(score, chunks, buffersize=THREAD_COUNT):
            valid_count, invalid_count = valid_count + len(scored.uris), invalid_count + len(invalid)
            examples = examples or invalid.head(1).to_list()
            task.advance(len(scored.uris), detail=f"{valid_count:,} URIs")
            if len(scored.uris):
                yield scored
    _report_invalid(valid_count, invalid_count, examples)


def are_valid(uris: pl.Series) -> pl.Series:
    """Apply `is_valid_uri` to `uris`, skipping canonical ones: parsing all would take as long as routing."""
    is_canonical = uris.str.contains(_CANONICAL_URI) & (uris.str.len_bytes() <= MAX_URI_CHARACTERS)
    others = (~is_canonical).arg_true()
    return is_canonical.scatter(others, pl.Series(map(is_valid_uri, uris.gather(others)), dtype=pl.Boolean))


def _report_invalid(valid_count: int, invalid_count: int, examples: list[str]) -> None:
    first = f" The first invalid one is {examples[0][:200]!r}." if examples else ""
    if not valid_count:
        raise InputError(t"There is no valid URI to route.{first} {_INPUT_ADVICE}")
    if invalid_count:
        uri_count = valid_count + invalid_count
        log.warning(Message(t"Left out {invalid_count:,} of {uri_count:,} URIs as invalid.{first}"))


def _apply_budget(
    router: PublishedRouter, scored: Iterable[_ScoredChunk], budget: float
) -> Iterator[tuple[_ScoredChunk, Mask]]:
    """Spool `scored` to disk and then yield it with request masks, since the cut-off depends on all URIs."""
    with tempfile.TemporaryDirectory(prefix="archivesift-") as directory:
        paths, uri_count = [], 0
        for index, chunk in enumerate(scored):
            paths.append(Path(directory, f"{index}.npy"))
            np.save(paths[-1], chunk.probabilities)
            chunk.uris.to_frame().write_ipc(paths[-1].with_suffix(".arrow"))
            uri_count += len(chunk.uris)
        for path, ask in zip(paths, _select_requests(router, paths, uri_count, budget), strict=True):
            uris = pl.read_ipc(path.with_suffix(".arrow").read_bytes()).to_series()
            yield _ScoredChunk(uris, np.load(path)), ask


def _select_requests(router: PublishedRouter, paths: list[Path], uri_count: int, budget: float) -> Iterator[Mask]:
    if uri_count < MIN_URIS_TO_RESET:
        return map(router.with_policy(budget=budget).policy.ask, map(np.load, paths))
    planner, stride = router.planner, -(-uri_count // URIS_SAMPLED_FOR_LIMITS)
    floors = planner.compute_floors(np.vstack([np.load(path)[::stride].copy() for path in paths]))
    return allocate_requests(
        lambda: (planner.compute_priorities(np.load(path), floors) for path in paths), round(budget * uri_count)
    )


def _explain_chunk(router: PublishedRouter, chunk: _ScoredChunk, ask: Mask) -> pl.Series:
    rows = zip(chunk.uris, chunk.probabilities, ask, strict=True)
    return pl.Series([reason for row in rows for reason in _explain_uri(router, *row)], dtype=pl.String)


def _explain_uri(router: PublishedRouter, uri: str, probabilities: Floats, ask: Mask) -> Iterator[str]:
    planner, hit_rates = router.planner, router.calibration.hit_rates
    for column, (archive, evidence) in enumerate(zip(router.archives, router.router.explain(uri), strict=True)):
        if archive in planner.excluded:
            yield "Never asked: not a native Memento archive."
            continue
        if archive in planner.unserved:
            yield "Never asked: the aggregator did not serve it when this version was trained."
            continue
        decision = "Asked" if ask[column] else "Not asked"
        if ask[column] and archive in planner.always:
            decision = "Always asked"
        probability, base_rate = map(_format_percent, (probabilities[column], hit_rates[column]))
        cost = f", at a cost of {planner.costs[archive]:.3g}" if archive in planner.costs else ""
        limit = f", limited to {planner.limits[archive]:.1%} of URIs" if archive in planner.limits else ""
        reason = f"{decision}: the probability is {probability}, against a base rate of {base_rate}{cost}{limit}."
        yield reason + (f" Evidence: {evidence}." if evidence else "")


def _format_percent(fraction: float) -> str:
    return f"{fraction:.1%}" if fraction >= 0.001 else "under 0.1%"
