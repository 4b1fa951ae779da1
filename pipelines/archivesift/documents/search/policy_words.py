"""The English vocabulary of collecting policies, and the tokenizer that assigns each phrase its role."""

import re
from dataclasses import dataclass
from enum import Enum, auto

# Two-word names come first, so that "lecture notes" and "white paper" match before their parts.
KIND_WORDS = {
    "coursework": "(course|class|teaching) (material|note)|lecture note|problem set|homework|exam( paper)?|quiz(ze)?"
    "|syllab(us|uses|i)|handout|assignment|worksheet|coursework",
    "report": "white paper|(strategic|master|management) plan|report|stud(y|ie)|assessment|evaluation|audit",
    "leaflet": "(fact|data|product) ?sheet|leaflet|brochure|fl[yi]er|pamphlet|advertisement",
    "newsletter": "(press|news|media) release|newsletter|magazine|bulletin|periodical|newspaper",
    "paper": "paper|article|thes[ie]s|dissertation|preprint|proceeding|manuscript",
    "slides": "slide( deck)?|talk|presentation|lecture|powerpoint",
    "minutes": "minute|agenda|meeting|notice",
    "letter": "letter|memo|memorand(um|a)|correspondence",
    "form": "form|questionnaire",
    "manual": "manual|guide|guideline|guidance|handbook|instruction|specification",
    "table": "table|spreadsheet|dataset|statistic",
    "legal": "law|statute|regulation|ordinance|bylaw|legislation|contract|patent",
    "proposal": "proposal",
}
"""The pattern of each kind's names. A plural in "s" matches too."""

_STOP_WORDS = frozenset(
    """above across after again against almost along already also always am among an another any anyone around as at
    before below between both by can could did do does done during each either especially etc even ever every few for
    from further get go goes had has have having he her here his how in into it its itself let made make many may me
    might more most mostly much must my now of off often once one ones only onto otherwise our ours out over own part
    per perhaps please same several shall she should so some something sometimes still such than the their then there
    therefore this through throughout thus to too toward towards under until up upon us various very via we well what
    whatever whether will with within would you your
    """.split()  # noqa: SIM905 (a list would take a page)
)
_GENERIC_WORDS = frozenset(
    """afford archive archives attempt attempts basis carry categories category classes collection collections
    comprises consider considered consists contain contains content copies cover covering covers criteria definitely
    document documents effort efforts emphasis entirely examples exception exceptions explicitly file files focus
    focuses following format formats genre genres given hold holds intended issued item items just kind kinds
    libraries library list longer main mainly material materials note particular pdf pdfs policy present produced
    publication publications published purposes reason receive relate related repository resources routinely scope
    similar simply sort sorts staff statement strictly subject subjects submission submissions submitted things topic
    topics type types work works written
    """.split()  # noqa: SIM905 (a list would take a page)
)


class Role(Enum):
    IGNORED = auto()
    INCLUDE = auto()
    EXCLUDE = auto()
    NEGATION = auto()
    COPULA = auto()
    AUXILIARY = auto()
    EXCEPTION = auto()
    EXAMPLE = auto()
    """Introduces items with the polarity of the items before it."""
    CONTRAST = auto()
    REASON = auto()
    RELATIVE = auto()
    CONDITION = auto()
    """Introduces the subjects without which a kind is not included."""
    TOPIC = auto()
    """A preposition that introduces subjects."""
    PRONOUN = auto()
    UNIVERSAL = auto()
    """An object that names no topic, such as "everything"."""
    CONJUNCTION = auto()
    COMMA = auto()
    COLON = auto()
    SEMICOLON = auto()
    OPEN = auto()
    CLOSE = auto()
    KIND = auto()
    SUBJECT = auto()


_END = r"(?= ?([,;:().!?]|$))"
_SCOPE = r"((the|our|this|its) )?(collect(ing|ion) )?(scope( of (the|our|this) \w+)?|remit|collection|policy)"
# The first pattern that matches wins, so idioms precede their words.
_PHRASES = [
    (Role.SUBJECT, r"not-for-profit|non-\w+"),
    (
        Role.IGNORED,
        r"((but|though|although|and) )?((is|are) )?not (be )?(limited|restricted|confined) to|not (only|just|merely)"
        r"|whether or not|or not|if not|no matter|not least|(no|not) \w+ than|no(?= \d)|in (the|any|\w+) form( of)?"
        r"|with or without|without (exception|limitation)|tables? of contents|collection development|each other"
        r"|(collected|kept|held|selected|preserved|archived) by( the)? \w+|at all|as yet|(?<=not )yet"
        r"|(do |does )?not (limit|restrict|confine)( \w+){1,3} to|(for|from) (deposit|inclusion)|^deposits(?= are)"
        r"|priority (is|will be) given|if any|merely|forms? (the (core|bulk)|part)|the acquisition of"
        r"|\w{2,}(ive|[ae]nt|ous|ari|ed|ing|ful|[ai]b|[ai]te|ief|\wal|ular|ense)ly",  # Adverbs, but not "monthly".
    ),
    (Role.CONDITION, r"only (if|when|where|for|from|insofar as)|(provided|on condition) that|(as|so) long as"),
    (Role.CONTRAST, r"and including"),
    (
        Role.EXAMPLE,
        r"eg|ie|viz|such as|for (example|instance)|including|incl|namely|in particular|examples?( (are|includes?))?"
        r"|(this|these|that|which) (also )?(includes?|means|covers?)|likewise|similarly|(the )?same (goes|applies)"
        r"|(as|so) (are|is)(?! not)|(not|or) even|(?<!would )(?<!we )(?<!not )like",
    ),
    (
        Role.EXCEPTION,
        r"except(ing)?|with the (exception|exclusion) of|(other|rather) than|(apart|aside) from|instead of|unless"
        r"|as opposed to|(?<!reason for )excluding|excl|not (including|counting)|without|minus|barring|save (for|those)"
        r"|exceptions?(?= ?:| (is|are) )|(?<=everything )but|(?<=anything )but|(?<=nothing )but|(?<=all )but",
    ),
    (
        Role.EXCLUDE,
        rf"(out[ -]of|outside( of)?|beyond)[ -]{_SCOPE}|(leaves?|leaving|left|rules?|ruled|filter(ed)?|keep|kept) out"
        r"|(exclud|ignor|declin|refus|remov|delet)(e|es|ed)|omit(s|ted)?|skip(s|ped)?|drop(ped)?|ineligible"
        r"|(reject|prohibit|avoid|discard|disregard|deselect|weed)(s|ed)?|unwanted|irrelevant|unsuitable|unnecessary"
        r"|un(collected|acceptable|welcome)|inappropriate|exempt(ed)?(?= from)|do without|passed over|forbidden"
        rf"|(prevent|preclude)s?(?= us| the (acq|coll|incl))|(discouraged|destroyed){_END}"
        r"|off[ -]topic|of (no|little) (interest|value|use)|ha(ve|s) no (place|value)"
        rf"|low(er)? priority|(?<!everything )elsewhere|((?<=are )|(?<=is )|^)out{_END}"
        rf"|(?<!\w )exclusions?|exclusions?(?= ?:| (criteria|include|are))|(?<=and )exclusions{_END}",
    ),
    (
        Role.INCLUDE,
        rf"(in|within|inside)[ -]{_SCOPE}(?<!collection)|(includ|acquir|preserv|captur|welcom|requir)(e|es|ed)|archived"
        r"|(collect|accept|want|retain|select|need|harvest|gather|allow|add)(s|ed)?|collecting|accepting|keeps?|kept"
        r"|takes?|taken|seeks?|sought|belongs?|qualif(y|ies)|permitted|eligible|relevant"
        r"|interested|looking for|of (\w+ )?interest|encouraged|suitable|acceptable|(limited|restricted|confined) to"
        r"|(?<=be )deposited|((?<=must )|(?<=shall )|(?<=may )|(?<=not ))(deposit|submit|send)"
        rf"|(?<=no )interest|(?<=a )priority|yes|(?<!\w )inclusions?|((?<=are )|(?<=is )|^)in{_END}|only{_END}"
        r"|(?<!\w )only|(?<=we )archive|(?<=not )archive|covered",
    ),
    (
        Role.NEGATION,
        r"not|no|never|nor|neither|none|nothing|rarely|seldom|(stopped|ceased)(?= (\w+ing|to))"
        r"|((?<=are )|(?<=is ))unable|refrains?(?= from)|((?<=never )|(?<=not ))fails?(?= to)",
    ),
    (Role.AUXILIARY, r"(do|does|should|shall|must|may|will|would|need|ought)(?= (not|never))"),
    (Role.COPULA, r"is|are|was|were|be|been|being|remains?|falls?|lies?"),
    (Role.CONJUNCTION, r"and|or|but also|plus|as well as|(along|together) with"),
    (Role.CONTRAST, r"but|however|(al)?though|while|whilst|whereas|yet|instead"),
    (Role.REASON, r"because|since(?! \d)|as(?= (they|these|it|we|those)\b)|so that|(due|owing) to|regardless"),
    (Role.RELATIVE, r"that|which|who|whose|where|if|when"),
    (Role.TOPIC, r"about|on|regarding|concern(s|ing)?|(relat(ed|ing)|pertaining) to|(deals?|dealing) with"),
    (Role.PRONOUN, r"they|them|these|those"),
    (Role.UNIVERSAL, r"(every|any)thing|all|else|others?|rest"),
]
_PUNCTUATION = {
    Role.COMMA: ",",
    Role.CONJUNCTION: "[&/+]",
    Role.COLON: r"[:=–—]|(?<= )-+(?= )",
    Role.SEMICOLON: ";",
    Role.OPEN: r"[(\[]",
    Role.CLOSE: r"[)\]]",
}
_REWRITES = [
    (r"[*_]+", ""),  # Markdown emphasis.
    (r"\b(can|won|shan)'?t\b|\bcannot\b|\b(do|does)n'?t\b", "do not"),
    (r"n't\b", " not"),
    (r"'(s|re|ll|ve|d)\b", ""),
    # The full stop of an abbreviation does not end a sentence.
    (r"\b([a-z])\.([a-z])\b\.?", r"\1\2 "),
    (r"\b(eg|ie|viz|incl|excl|esp|vs|cf|dept|govt|st|no(?=\. ?\d))\.", r"\1 "),
    (r"\betc\.(?=,|\)| (or|and|are|is|will|should)\b)", "etc"),
    (r"\bprefer(?:ence is given to)?\b([^.;]{1,100}?) (to|over) ", r"\1 rather than "),
    (r"\b(?:leave|keep|filter|rule) ([^.;:]{1,100}?) out\b(?![ -]of[ -]scope)", r"exclude \1"),
    (r", (while|whilst|(al)?though) [^,.;]{1,100},(?= (is|are|should|will|must|do|does)\b)", ""),
    (r"\bonly those ([\w ]{1,40}?) (?:that|which)\b", r"\1 only if"),
    (r"\bnot (forget|miss)\b", "include"),
    # The denial of a whole clause becomes one more negation in it.
    (r"\b(?:is not (?:true|the case|to say)|(?:do|does|should) not (?:mean|imply|follow))(?: that)?\b", "no"),
]
_PATTERNS = [
    *((role, "", rf"(?:{phrases})\b") for role, phrases in _PHRASES),
    *((Role.KIND, kind, rf"(?:{words})s?\b") for kind, words in KIND_WORDS.items()),
    *((role, "", pattern) for role, pattern in _PUNCTUATION.items()),
    (Role.SUBJECT, "", r"[^\W_](?:[^\s\x00-\x2f\x3a-\x40\x5b-\x60\x7b-\xbf\u2000-\u206f\u3000-\u303f\uff00-\uff20])*"),
]
_TOKEN = re.compile("|".join(f"(?P<p{index}>{pattern})" for index, (_, _, pattern) in enumerate(_PATTERNS)))


@dataclass(frozen=True)
class Token:
    role: Role
    text: str
    kind: str = ""


def normalize_text(text: str) -> str:
    """Return `text` in lower case, with the `_REWRITES` applied."""
    text = text.lower().replace("’", "'")
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def tokenize_sentence(sentence: str) -> list[Token]:
    """Return the tokens of the normalized `sentence`, without stop words and generic words."""
    tokens: list[Token] = []
    for match in _TOKEN.finditer(" ".join(sentence.split())):
        role, kind, _ = _PATTERNS[int(str(match.lastgroup)[1:])]
        text = match[0]
        is_stop_word = len(text) < 2 or text in _STOP_WORDS or text in _GENERIC_WORDS
        if role is not Role.IGNORED and not (role is Role.SUBJECT and is_stop_word):
            tokens.append(Token(role, text, kind))
    if re.search(r"\b(too|as well|either)\W*$", sentence):  # "Forms too" continues the previous sentence.
        tokens.insert(0, Token(Role.EXAMPLE, "too"))
    return tokens
