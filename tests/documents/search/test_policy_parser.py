from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.documents.features.document_types import KINDS
from archivesift.documents.search.policy import CollectingPolicy
from archivesift.documents.search.policy_words import KIND_WORDS

LINES = (Path(__file__).parent / "policy_wordings.txt").read_text(encoding="utf-8").splitlines()
WORDINGS = [
    f"{line}|".replace(r"\n", "\n").split("|")[:4] for line in LINES if "|" in line and not line.startswith("# ")
]

KIND_NAMES = {
    "report": "reports",
    "paper": "theses",
    "minutes": "minutes",
    "form": "forms",
    "newsletter": "press releases",
    "slides": "slides",
    "coursework": "lecture notes",
    "letter": "memos",
}
FRAGMENTS = [*"().,;:\n-", "not", "no", "reports", "wells", "except", "are", "excluded", "but", "on", "e.g."]
FRAGMENTS += ["only if", "minutes", "or"]
INCLUSIONS = [
    "{}.",
    "We collect {}.",
    "{} are in scope.",
    "Included: {}.",
    "{} should not be left out.",
    "We do not exclude {}.",
    "We accept nothing but {}.",
    "\n\nIn scope:\n{bullets}\n\n",
]
EXCLUSIONS = [
    "No {}.",
    "We don't collect {}.",
    "{} should not be included.",
    "Out of scope: {}.",
    "{} are excluded.",
    "We omit some items, e.g. {}.",
    "Other material (such as {}) is not wanted.",
    "\n\nExcluded:\n{bullets}\n\n",
]


def list_topics(topics):
    return {*topics.kinds, *(f"~{subject}" for subject in topics.subjects)}


@pytest.mark.parametrize(
    ("text", "included", "excluded", "exceptions"), WORDINGS, ids=[row[0][:60] for row in WORDINGS]
)
def test_a_policy_is_parsed_into_kinds_and_subjects(text, included, excluded, exceptions):
    policy = CollectingPolicy.parse(text)
    assert (list_topics(policy.included), list_topics(policy.excluded)) == ({*included.split()}, {*excluded.split()})
    actual = [f"{kind}:{','.join(subjects)}".replace(" ", "+") for kind, subjects in policy.exceptions.items()]
    assert actual == exceptions.split()


@given(st.permutations(list(KIND_NAMES)), st.data())
def test_polarity_is_independent_of_wording_order_and_case(kinds, data):
    text, expected = "", {True: set(), False: set()}
    while kinds and (not text or data.draw(st.booleans())):
        kind_count, is_included = data.draw(st.integers(1, 3)), data.draw(st.booleans())
        *names, last_name = [KIND_NAMES[kind] for kind in kinds[:kind_count]]
        conjunction = data.draw(st.sampled_from([" and ", " or ", ", and "][: 2 + (len(names) > 1)]))
        listing = conjunction.join(filter(None, [", ".join(names), last_name]))
        template = data.draw(st.sampled_from(INCLUSIONS if is_included else EXCLUSIONS))
        sentence = template.format(listing, bullets="\n".join(f"- {name}" for name in [*names, last_name]))
        text += sentence + data.draw(st.sampled_from([" ", "\n", "\r\n\r\n"])) * sentence.endswith(".")
        expected[is_included].update(kinds[:kind_count])
        kinds = kinds[kind_count:]
    policy = CollectingPolicy.parse(data.draw(st.sampled_from([str, str.upper, str.title]))(text))
    assert {True: list_topics(policy.included), False: list_topics(policy.excluded)} == expected


@given(st.text(max_size=60) | st.lists(st.sampled_from(FRAGMENTS)).map(" ".join))
def test_any_text_gives_disjoint_lists(text):
    policy = CollectingPolicy.from_text(text)
    assert list_topics(policy.included).isdisjoint(list_topics(policy.excluded))
    assert all(word[0].isalnum() for word in policy.list_subjects())
    assert set(policy.exceptions) <= set(policy.excluded.kinds) and all(policy.exceptions.values())


def test_every_kind_but_other_can_be_named():
    assert {*KIND_WORDS, "other"} == set(KINDS)
