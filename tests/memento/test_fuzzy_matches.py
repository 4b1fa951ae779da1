from datetime import UTC, datetime

import pytest

from archivesift.memento.fuzzy_matches import drop_fuzzy_matches
from archivesift.memento.memento_list import MAX_INLINE_MEMENTOS, MementoList
from archivesift.memento.timemaps import Memento

URI = "http://a.test/view?id=1&q=a+b"
KEPT = [
    *(URI, "https://www.A.test:443/view/?Q=a%20b&id=%31&", f"{URI}&PHPSESSID={'f' * 32}"),
    *("http://a.test/moved?id=2", "http://b.test/view?id=2", "not a URI", ""),
]
DROPPED = ["http://a.test/view?id=2&q=a+b", "https://www.a.test/View", f"{URI}&page=2"]


@pytest.mark.parametrize("capture_count", [1, MAX_INLINE_MEMENTOS])
def test_only_the_same_host_and_path_with_another_query_is_dropped(capture_count):
    def build_mementos(original_uris):
        return MementoList.from_mementos(
            Memento(datetime.fromtimestamp(10**9 + seconds, UTC), f"http://archive.test/20010909014640mp_/{uri}")
            for uri in original_uris
            for seconds in range(capture_count)
        )

    assert list(drop_fuzzy_matches(build_mementos(KEPT + DROPPED), URI)) == list(build_mementos(KEPT))
    plain_uris = ["http://a.test/view", "https://a.test/view/"]
    for original_uris in (plain_uris, [*plain_uris, URI]):
        assert list(drop_fuzzy_matches(build_mementos(original_uris), plain_uris[0])) == list(
            build_mementos(plain_uris)
        )
