"""Decides for each kind and subject in a policy's text whether it is included or excluded.

A text has lines, which take a default polarity from their heading. A sentence has clauses, each of which is a list of
items with at most one predicate: before them ("we do not collect minutes") or after ("minutes are excluded"). An
exception inverts the polarity of the items that follow it, and two negations cancel.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from archivesift.documents.search.policy_words import Role, Token, normalize_text, tokenize_sentence

MIN_WRAPPED_LINE_LENGTH = 50
MAX_INTERJECTION_TOKENS = 5

_BULLET = re.compile(
    r"\s*(?:[•·▪◦‣●○■]\s*|(?:[-–—*+o]|\(?(?:\d{1,2}(?:\.\d)*|[a-z]|[ivx]{1,4})[.)])\s+)", re.IGNORECASE
)
_INLINE_BULLET = re.compile(r"\((?:\d{1,2}|[a-z]|[ivx]{1,4})\)", re.IGNORECASE)
_VERB_ROLES = (Role.INCLUDE, Role.EXCLUDE)
_PREDICATE_ROLES = (*_VERB_ROLES, Role.NEGATION, Role.COPULA, Role.AUXILIARY)
_OBJECT_ROLES = (Role.KIND, Role.SUBJECT, Role.UNIVERSAL)


@dataclass(frozen=True)
class Predicate:
    """A run of verbs and negations, such as "should not be left out"."""

    tokens: tuple[Token, ...]

    def has_role(self, *roles: Role) -> bool:
        return any(token.role in roles for token in self.tokens)

    @property
    def is_included(self) -> bool:
        # A negation after a verb is coordinated with it, as in "is not collected nor kept", and cancels nothing.
        leading = takewhile(lambda token: token.role not in _VERB_ROLES, self.tokens)
        negation_count = sum(token.role is Role.NEGATION and token.text != "nor" for token in leading)
        is_negated = negation_count % 2 == 1 if negation_count else self.has_role(Role.NEGATION)
        return is_negated == self.has_role(Role.EXCLUDE)

    @property
    def is_passive(self) -> bool:
        """Whether its items precede it even if other words follow, as in "minutes are excluded from the archive"."""
        verb_index = next((index for index, token in enumerate(self.tokens) if token.role in _VERB_ROLES), None)
        if verb_index is None or (verb := self.tokens[verb_index].text).endswith(("ing", "interested", "looking for")):
            return False
        is_intransitive = verb.startswith(("belong", "qualif", "out", "beyond", "elsewhere"))
        return is_intransitive or any(token.role is Role.COPULA for token in self.tokens[:verb_index])


@dataclass
class Clause:
    is_included: bool
    predicate: Predicate | None = None
    items: list[Item] = field(default_factory=list)
    is_complete: bool = False
    """Whether a predicate has followed `items`."""


@dataclass(eq=False)
class Item:
    """One element of a list. `topics` are the subjects after a preposition such as "about"."""

    clause: Clause = field(repr=False)
    separators: set[Role]
    """The separators between the previous item and this one."""
    is_inverted: bool
    kinds: list[str] = field(default_factory=list)
    modifiers: list[str] = field(default_factory=list)
    topics: list[str] = field(default_factory=list)
    is_universal: bool = False
    name: str = ""
    """The word of the last of `kinds`."""
    conditions: list[list[str]] = field(default_factory=list)
    """The words of each alternative after "only if"."""

    @property
    def subjects(self) -> list[str]:
        return self.modifiers + self.topics + [word for words in self.conditions for word in words]

    @property
    def is_included(self) -> bool:
        return self.clause.is_included != self.is_inverted


@dataclass
class _Heading:
    is_included: bool
    level: int
    item_level: int | None = None
    has_blank_line: bool = False


def parse_items(text: str) -> list[Item]:
    """Return the items of `text` in order."""
    items: list[Item] = []
    headings: list[_Heading] = []
    previous = Clause(True)
    lines = _split_lines(text)
    for index, (line, level, has_blank_line) in enumerate(lines):
        _close_headings(headings, level, has_blank_line=has_blank_line)
        is_included, item_count = not headings or headings[-1].is_included, len(items)
        for sentence in re.split(r"(?<=[.!?])\s+", normalize_text(line)):
            parser = _SentenceParser(previous, is_included=is_included)
            items += parser.parse_tokens(_merge_predicates(tokenize_sentence(sentence)))
            previous = parser.clause
        has_items = any(not item.is_universal for item in items[item_count:])
        has_sublist = index + 1 < len(lines) and lines[index + 1][1] > level
        if line.endswith(":") or "following" in sentence or (line[-1] != "." and (has_sublist or not has_items)):
            if headings and headings[-1].level == level:
                headings.pop()
            is_neutral = not (has_items or previous.predicate or parser.is_continuation)
            is_included = not headings or headings[-1].is_included if is_neutral else parser.is_next_included
            headings.append(_Heading(is_included, level))
    return items


def _split_lines(text: str) -> list[tuple[str, int, bool]]:
    """Return each unwrapped line without its bullet, its nesting level, and whether a blank line precedes it."""
    lines: list[tuple[str, int, bool]] = []
    has_blank_line = is_unfinished = is_long = False
    for raw_line in text.splitlines():
        if re.fullmatch(r"\s*[-=_~]{3,}\s*", raw_line):  # The underline of a heading.
            continue
        bullet = _BULLET.match(raw_line)
        if not (
            line := _INLINE_BULLET.sub(" ", raw_line[bullet.end() if bullet else 0 :]).strip().strip("#*_").strip()
        ):
            has_blank_line, is_unfinished, is_long = True, False, False
            continue
        is_wrapped = is_unfinished or (is_long and line[0].islower())
        if is_wrapped and not bullet and not line.endswith(":") and not re.match(r"[\w -]{1,25}:", line):
            lines[-1] = (f"{lines[-1][0]} {line}", *lines[-1][1:])
        else:
            indent = len(raw_line) - len(raw_line.lstrip())
            lines.append((line, 2 * indent + bool(bullet), has_blank_line))
        is_unfinished = re.search(r"(,|\b(and|or|not|but|the|of|are|is|be))$", line) is not None
        has_blank_line, is_long = False, len(line) >= MIN_WRAPPED_LINE_LENGTH and line[-1] not in ".:!?"
    return lines


def _close_headings(headings: list[_Heading], level: int, *, has_blank_line: bool) -> None:
    """Remove the `headings` whose list ends before a line at `level`."""
    while headings:
        heading = headings[-1]
        if heading.item_level is None:
            heading.item_level, heading.has_blank_line = level, has_blank_line
            return
        is_new_paragraph = has_blank_line and not heading.has_blank_line and level == heading.level
        if level >= heading.item_level and not is_new_paragraph:
            return
        headings.pop()


def _merge_predicates(tokens: list[Token]) -> list[Token | Predicate]:
    """Replace each run of predicate words by a `Predicate`, and drop reasons and copulas that stand alone."""
    merged: list[Token | Predicate] = []
    remaining = list(_drop_reasons(tokens))[::-1]
    while remaining:
        token = remaining.pop()
        if token.role not in _PREDICATE_ROLES:
            merged.append(token)
            continue
        run = [token]
        while remaining:
            if len(run) > 1 and run[-1].role is Role.NEGATION:
                _drop_interjection(remaining)
            # In "we do not collect, keep or accept", the negation covers every verb.
            separators = list(takewhile(lambda other: other.role in (Role.COMMA, Role.CONJUNCTION), remaining[:-3:-1]))
            following = remaining[-1 - len(separators)] if len(remaining) > len(separators) else token
            is_coordinated = run[-1].role is following.role is Role.INCLUDE and following is not token
            if not (remaining[-1].role in _PREDICATE_ROLES or is_coordinated):
                break
            run.append(remaining.pop())
        if any(other.role is not Role.COPULA for other in run):
            merged.append(Predicate(tuple(run)))
    return merged


def _drop_interjection(remaining: list[Token]) -> None:
    """Pop the words between a negation and its verb, as in "we do not, as a rule, collect". `remaining` is reversed."""
    upcoming = remaining[: -MAX_INTERJECTION_TOKENS - 2 : -1]
    words = list(takewhile(lambda token: token.role in (Role.SUBJECT, Role.COMMA, Role.CONTRAST), upcoming))
    is_enclosed = sum(token.role is Role.COMMA for token in words) in (0, 2)
    if is_enclosed and 0 < len(words) < len(upcoming) and upcoming[len(words)].role in _VERB_ROLES:
        del remaining[-len(words) :]


def _drop_reasons(tokens: list[Token]) -> Iterator[Token]:
    """Yield `tokens` without those from a word such as "because" to the next punctuation or contrast."""
    is_reason = False
    for token in tokens:
        is_end = token.role in (Role.COMMA, Role.SEMICOLON, Role.CLOSE, Role.CONTRAST)
        if not (is_reason := token.role is Role.REASON or (is_reason and not is_end)):
            yield token


class _SentenceParser:
    """A state machine over the tokens of one sentence. `is_included` is the polarity of a clause without predicate."""

    def __init__(self, previous: Clause, *, is_included: bool) -> None:
        self.clause = Clause(is_included)
        self.is_continuation = False
        """Whether the sentence takes its polarity from the previous one, as "this includes forms" does."""
        self._default, self._previous = is_included, previous
        self._items: list[Item] = []
        self._item: Item | None = None
        self._separators: set[Role] = set()
        self._is_inverted = self._is_parenthetical = self._is_topic = self._is_in_list = False
        self._has_pronoun = False
        self._parentheses: list[tuple[Clause, bool, int]] = []

    @property
    def is_next_included(self) -> bool:
        return self.clause.is_included != self._is_inverted

    def parse_tokens(self, tokens: list[Token | Predicate]) -> list[Item]:
        roles = [token.role if isinstance(token, Token) else None for token in tokens]
        condition_end = 0
        for index, token in enumerate(tokens):
            if index < condition_end:
                continue
            previous_role, next_roles = roles[index - 1] if index else None, roles[index + 1 : index + 4]
            if isinstance(token, Predicate):
                self._read_predicate(token, previous_role, next_roles)
            elif token.role in _OBJECT_ROLES:
                self._read_word(token, previous_role)
            elif token.role is Role.CONDITION:
                condition_end = index + 1 + self._read_condition(tokens[index + 1 :])
            elif token.role is Role.CONTRAST:
                following = tokens[index + 1 : index + 2]
                if not (following and isinstance(following[0], Predicate) and _is_bare_not(following[0])):
                    self._start_clause(Clause(True))
            elif not index and roles[:2] == [Role.EXCEPTION, Role.COLON]:
                # "Exceptions:" inverts the previous sentence, and "Excluding:" always excludes.
                self.clause.is_included = not token.text.startswith("exception") or self._previous.is_included
                self.is_continuation = self._is_inverted = True
            else:
                self._read_connective(token.role)
        return self._items

    def _read_condition(self, tokens: list[Token | Predicate]) -> int:
        """Add the subjects at the start of `tokens` to the clause's kinds, and return the count of tokens read."""
        alternatives: list[list[str]] = [[]]
        condition = list(takewhile(_is_in_condition, tokens))
        while condition and getattr(condition[-1], "role", None) is not Role.SUBJECT:
            condition.pop()
        for token in condition:
            if isinstance(token, Token) and token.role is Role.SUBJECT:
                alternatives[-1].append(token.text)
            elif isinstance(token, Token) and token.role in (Role.COMMA, Role.CONJUNCTION):
                alternatives.append([])
        items = [item for item in self.clause.items if item.kinds]
        # In "we collect reports, and minutes only if", the condition applies to the last kind alone.
        items = items if self.clause.is_complete else items[-1:]
        for item in items if condition else ():
            item.conditions = alternatives
        return len(condition) if items else 0

    def _read_word(self, token: Token, previous_role: Role | None) -> None:
        is_after_predicate = self.clause.is_complete and not (self._item or self._separators or self._is_topic)
        if is_after_predicate and not self.clause.is_included:
            return  # The complement in "minutes are excluded from the series of reports".
        # The law in "theses on environmental law" is a subject, but the plural in "we focus on reports" is a kind.
        is_complement = previous_role is Role.TOPIC and bool(self._items)
        is_subject = self._is_topic and (is_complement or not token.text.endswith("s"))
        item = self._item or self._start_item()
        if token.role is Role.UNIVERSAL:
            item.is_universal = not (item.kinds or item.modifiers or item.topics)
            return
        item.is_universal = False
        if token.kind and not is_subject:
            item.kinds += [] if token.kind in item.kinds else [token.kind]
            item.name = token.text.removesuffix("s")
        else:
            (item.topics if self._is_topic else item.modifiers).append(token.text)

    def _start_item(self) -> Item:
        if self._is_parenthetical and self._separators >= {Role.COMMA, Role.CONJUNCTION}:
            self._is_inverted = False  # The last item of "reports, except drafts, and theses".
        if self._separators & {Role.COMMA, Role.CONJUNCTION}:
            self._is_parenthetical = False
        if (
            self.clause.is_complete
            and self._separators
            and Role.EXCEPTION not in self._separators
            and not self._is_inverted
        ):
            is_example = bool(self._separators & {Role.EXAMPLE, Role.COLON})
            self.clause = Clause(self.clause.is_included, self.clause.predicate if is_example else None)
        self._item = Item(self.clause, self._separators, self._is_inverted)
        self._separators = set()
        self._items.append(self._item)
        self.clause.items.append(self._item)
        return self._item

    def _read_connective(self, role: Role) -> None:
        match role:
            case Role.TOPIC:
                self._is_topic = True
            case Role.PRONOUN:
                self._has_pronoun = True
            case Role.EXCEPTION:
                self._invert_polarity(not self._is_inverted)
            case Role.SEMICOLON if not self._is_in_list:
                self._start_clause(Clause(self._default))
            case Role.EXAMPLE if not self._items and self.clause.predicate is None:
                self.clause = Clause(self._previous.is_included)
                self.is_continuation = True
            case Role.OPEN:
                self._parentheses.append((self.clause, self._is_inverted, len(self.clause.items)))
                self._add_separator(role)
            case Role.CLOSE if self._parentheses:
                self.clause, self._is_inverted, start = self._parentheses.pop()
                for item in self.clause.items[start:]:
                    item.separators = {Role.EXAMPLE}
                self._item, self._separators, self._is_parenthetical = None, set(), False
            case Role.COMMA | Role.CONJUNCTION | Role.COLON | Role.SEMICOLON | Role.EXAMPLE:
                self._is_in_list |= role is Role.COLON and self.clause.predicate is not None
                self._add_separator(role)

    def _add_separator(self, role: Role) -> None:
        self._item, self._is_topic = None, False
        self._separators.add(role)

    def _invert_polarity(self, is_inverted: bool) -> None:
        self._is_parenthetical = Role.COMMA in self._separators and not self._is_inverted
        self._is_inverted, self._separators = is_inverted, set()
        self._add_separator(Role.EXCEPTION)

    def _start_clause(self, clause: Clause) -> None:
        if self.clause.items:
            self._previous = self.clause
        self.clause, self._item, self._separators = clause, None, set()
        self._is_inverted = self._is_parenthetical = self._is_topic = self._is_in_list = False

    def _read_predicate(self, predicate: Predicate, previous_role: Role | None, next_roles: list[Role | None]) -> None:
        following = [role for role in next_roles if role not in (Role.COLON, Role.TOPIC)]
        has_object = predicate.tokens[-1].text == "nothing" or (bool(following) and following[0] in _OBJECT_ROLES)
        is_heading = next_roles[:1] == [Role.COLON] and not predicate.is_passive
        # "Minutes do not count as publications" has a verb that the vocabulary lacks.
        is_denial = (
            previous_role is Role.KIND
            and predicate.has_role(Role.COPULA, Role.AUXILIARY)
            and not predicate.has_role(*_VERB_ROLES)
            and Role.TOPIC not in next_roles[:1]
        )
        if previous_role is Role.TOPIC and predicate.tokens[0].role in _VERB_ROLES and self._items:
            for token in predicate.tokens:  # "Reports on excluded pupils".
                self._read_word(Token(Role.SUBJECT, token.text), None)
        elif previous_role in (Role.RELATIVE, Role.CONDITION) and self._items and (has_object or self.clause.predicate):
            if not predicate.is_included:
                self._invert_polarity(not self._is_inverted)
        elif self.clause.items and not is_heading and (predicate.is_passive or is_denial or not has_object):
            self._read_trailing_predicate(predicate)
        elif not has_object and not is_heading and (self._items or self._has_pronoun or _is_answer(predicate)):
            self._previous.is_included &= predicate.is_included
            self._start_clause(Clause(predicate.is_included, predicate))
        elif self.clause.items and _is_bare_not(predicate) and not self._repeats_negation(previous_role):
            self._invert_polarity(True)
        else:
            self._drop_agent(predicate)
            self._start_clause(Clause(predicate.is_included, predicate))

    def _repeats_negation(self, previous_role: Role | None) -> bool:
        """Return whether a "not" continues a list such as "not minutes, not forms"."""
        predicate = self.clause.predicate
        return previous_role is not Role.CONTRAST and predicate is not None and predicate.has_role(Role.NEGATION)

    def _drop_agent(self, predicate: Predicate) -> None:
        """Clear the item that is the grammatical subject of `predicate`, as in "the State Library collects"."""
        item = self._item
        is_action = predicate.has_role(*_VERB_ROLES) and not re.search("^include|ed$", predicate.tokens[-1].text)
        if item and is_action and not item.kinds and not item.topics and self.clause.predicate is None:
            item.modifiers.clear()

    def _read_trailing_predicate(self, predicate: Predicate) -> None:
        clause, leading = self.clause, self.clause.predicate
        is_negated = leading is not None and not leading.has_role(*_VERB_ROLES) and not clause.is_complete
        if start := self._find_subject_start():
            self.clause = Clause(predicate.is_included, items=clause.items[start:])
            del clause.items[start:]
            for item in self.clause.items:
                item.clause, item.is_inverted = self.clause, item.is_inverted and Role.EXCEPTION in item.separators
            if all(item.is_inverted for item in clause.items):  # "Except for X, minutes are excluded".
                self.clause.items[:0] = clause.items
                for item in clause.items:
                    item.clause = self.clause
        elif is_negated and predicate.has_role(*_VERB_ROLES):
            clause.is_included = not predicate.is_included
        else:
            clause.is_included = predicate.is_included and (leading is None or clause.is_included)
        self.clause.predicate, self.clause.is_complete = predicate, True
        self._item, self._separators = None, set()
        self._is_inverted = self._is_parenthetical = self._is_topic = False

    def _find_subject_start(self) -> int:
        """Return the index of the first item that a trailing predicate applies to.

        In "we collect reports and papers, and minutes are excluded", the items before it belong to another clause.
        """
        items, leading = self.clause.items, self.clause.predicate
        if self._parentheses and self._parentheses[-1][0] is self.clause:
            return min(self._parentheses[-1][2], len(items) - 1)
        if self.clause.is_complete or Role.COMMA in self._separators:
            return 0
        boundaries = [
            (index, item.separators)
            for index, item in enumerate(items)
            if index and item.separators and not item.separators & {Role.EXAMPLE, Role.EXCEPTION}
        ]
        has_verb = leading is not None and leading.has_role(*_VERB_ROLES)
        conjunctions = [index for index, separators in boundaries if Role.CONJUNCTION in separators]
        for index, separators in boundaries:
            is_after_list = bool(conjunctions) and index > conjunctions[0]
            is_early_conjunction = index == boundaries[0][0] and Role.CONJUNCTION in separators
            if separators & {Role.COLON, Role.SEMICOLON} and not self._is_in_list:
                return index
            if Role.COMMA in separators and (is_after_list or is_early_conjunction or len(boundaries) == 1):
                return index
        return boundaries[len(conjunctions) > 2][0] if has_verb and boundaries else 0


def _is_in_condition(token: Token | Predicate) -> bool:
    if isinstance(token, Predicate):
        return token.is_included
    return token.role in (Role.SUBJECT, Role.TOPIC, Role.PRONOUN, Role.RELATIVE, Role.COMMA, Role.CONJUNCTION)


def _is_bare_not(predicate: Predicate) -> bool:
    return [token.text for token in predicate.tokens] == ["not"]


def _is_answer(predicate: Predicate) -> bool:
    return predicate.tokens[0].text in ("no", "never") and len(predicate.tokens) == 1
