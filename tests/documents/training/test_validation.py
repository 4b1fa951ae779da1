import numpy as np
import pytest

from archivesift.documents.evaluation.measures import Decisions
from archivesift.documents.training.card import Validation


@pytest.mark.parametrize(("accepted_per_site", "expected_f1", "expected_low"), [(4, 8 / 9, 0.658), (5, 1, 0.839)])
def test_two_sites_with_equal_scores_do_not_make_f1_certain(accepted_per_site, expected_f1, expected_low):
    """The 95% Wilson intervals of 8 and of 10 in 10 start at 0.490 and 0.722, and F1 is 2J / (1 + J)."""
    sites, indices = np.divmod(np.arange(20), 10)
    decisions = Decisions(indices < accepted_per_site, indices < 5)
    f1 = Validation("unseen sites", sites, np.zeros(20), decisions).f1
    assert (f1.value, f1.low) == pytest.approx((expected_f1, expected_low), abs=0.001)
