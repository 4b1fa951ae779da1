"""The two-round policies of a router, for simulation on recorded answers."""

from archivesift.arrays import Floats
from archivesift.routing.models.policy import Planner
from archivesift.routing.models.rounds import BATCH_THRESHOLDS, LIVE_THRESHOLDS, RoundsPolicy
from archivesift.routing.models.second_round import SecondRound

BATCH, LIVE = "two rounds, batch", "two rounds, live"
WAITING = {LIVE: LIVE_THRESHOLDS, BATCH: BATCH_THRESHOLDS}


def has_two_rounds(planner: Planner, model: SecondRound | None) -> bool:
    """Return whether `model` is usable: `planner` has no fixed thresholds, and allows a first-round archive."""
    if model is None or planner.thresholds is not None:
        return False
    return bool(planner.is_allowed[list(model.columns)].any())


def build_two_round_policies(
    planner: Planner, model: SecondRound, probabilities: Floats, second_round_probabilities: Floats, hits: Floats
) -> dict[str, RoundsPolicy]:
    """Return the live and batch policies, each fitted to the goal of `planner` on `hits`."""
    return {
        name: RoundsPolicy.fit_two_rounds(
            planner,
            probabilities,
            second_round_probabilities,
            hits,
            first_archives=model.first_archives,
            second_round_thresholds=waiting,
        )
        for name, waiting in WAITING.items()
    }
