"""Templates for each genre of synthetic document. The institutions are fictional, and no person is named."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from archivesift.documents.synthetic.typesetting import WHITE, PageLayout

_WORDS = {
    "method": "a regression model|repeated surveys|a paired comparison|remote sensing|a field trial|monthly sampling",
    "trend": "rose|fell|levelled off|varied widely|recovered|declined slowly|doubled",
    "degree": "strongly|weakly|consistently|only partly|clearly|seldom",
    "month": "January|February|March|April|May|June|July|August|September|October|November|December",
    "role": "chair|treasurer|director|clerk|secretary|programme officer|site manager",
    "item": "the annual budget|a grant application|the travel policy|new equipment|the staffing plan"
    "|a lease renewal|the audit|parking permits|the spring workshop|a contract extension",
    "room": "the main hall|Room 104|the annex|the board room|the training centre",
    "day": "Monday|Tuesday|Wednesday|Thursday|Friday",
    "journal": "Journal of Applied Studies|Regional Science Letters|Public Works Review|Annals of Field Research",
}

_SENTENCES = {
    "aim": (
        "This {genre} examines how {factor} affects {topic} in {place}.",
        "We measured {topic} at {n} sites between {past} and {year}.",
        "Little is known about {topic} in {place}, although {factor} has changed since {past}.",
        "Earlier work [{few}] linked {other} to {factor}, but relied on {method}.",
        "Our aim is to estimate {topic} with {method}, and to compare {place}.",
        "Interest in {factor} has grown as {other} {trend} across {place}.",
    ),
    "method": (
        "Data on {topic} came from {method} in {n} {place}.",
        "Samples were taken each {month} and checked against {method} [{few}].",
        "We left out {few} sites where records of {factor} were incomplete.",
        "The analysis controls for {factor}, {other} and the year of observation.",
        "Uncertainty in {other} was estimated from {n} resamples of {place}.",
    ),
    "result": (
        "On average, {topic} {trend} by {n} percent where {factor} was present.",
        "The effect of {factor} was {degree} related to {other} (p = 0.0{few}).",
        "Figure {few} shows that {topic} {trend} in {place} after {past}.",
        "These results {degree} agree with {method} [{few}], which covered {n} {place}.",
        "In {few} of {n} cases, {other} {trend} despite {factor}.",
        "The evidence suggests that {factor} deserves further study in {place}.",
    ),
    "meeting": (
        "The {role} presented {item}, which was approved by {few} votes.",
        "Members discussed {factor} and asked the {role} to report back in {month}.",
        "A motion to defer {item} until {month} {few} was seconded and carried.",
        "The {role} noted that the study of {topic} will cost ${n},000.",
        "Public comment on {place} lasted {n} minutes.",
        "It was agreed to take up {item} on {day} in {room}.",
    ),
    "notice": (
        "Please return the form to the {role} by {day}, {month} {few}.",
        "Thank you for your enquiry of {month} {few} about {topic} in {place}.",
        "A fee of ${n} applies to requests concerning {factor}.",
        "You are welcome to join us in {room} to hear about {item}.",
        "Our office will be closed on {day} while the {role} visits {place}.",
        "Places are limited to {n}, so book before {month}.",
    ),
    "news": (
        "A new study finds that {topic} {trend} in {place}, the {role} said on {day}.",
        "Volunteers from {n} {place} came to learn about {factor}.",
        "The full report on {topic} will be published in {month}.",
        "Congratulations to the team that finished {item} {few} weeks early!",
        "Researchers used {method} to follow {other} since {past}.",
    ),
    "course": (
        "Read chapter {few} on {topic} before class on {day}.",
        "Explain in {n} words how {factor} might affect {other}.",
        "Homework is due in {room} on {month} {few}, and counts for {n} points.",
        "Students will practise {method} with data from {place}.",
    ),
    "title": (
        "Effects of {factor} on {topic} in {place}",
        "Trends in {topic} across {place}, {past} to {year}",
        "Estimating {topic} with {method}",
        "Does {factor} explain {topic}? Evidence from {place}",
        "An assessment of {topic} and {factor}",
    ),
}

Draft = tuple[str, PageLayout]

_SECTIONS = {"Introduction": "aim", "Methods": "method", "Results": "result", "Conclusions": "result"}
_FIELDS = "Name|Address|Telephone|Organisation|Date of birth|Permit number|Amount requested|Start date|Purpose|County"


@dataclass(frozen=True)
class Institution:
    """A publisher, its host and its vocabulary. Alternatives are separated by "|"."""

    name: str
    host: str
    colour: tuple[float, float, float]
    topics: str
    factors: str
    places: str


INSTITUTIONS = (
    Institution(
        "State Water Institute",
        "water.example",
        (0.09, 0.36, 0.55),
        "groundwater recharge|nitrate levels|reservoir storage|flood risk|stream temperature|sediment load",
        "irrigation|drought|urban runoff|snowmelt|wetland restoration|well depth|dam operation",
        "river basins|coastal aquifers|upland streams|rural wells|canal districts",
    ),
    Institution(
        "Agricultural Extension Service",
        "farming.example",
        (0.25, 0.45, 0.2),
        "soil carbon|wheat yield|pollinator numbers|pasture quality|weed pressure|farm income",
        "cover crops|reduced tillage|late frost|crop rotation|grazing density|seed treatment",
        "dryland farms|orchards|dairy pastures|trial plots|market gardens",
    ),
    Institution(
        "Department of Transport",
        "transport.example",
        (0.7, 0.35, 0.1),
        "pavement wear|bus ridership|crash rates|freight delay|bridge corrosion|travel time",
        "road salt|signal timing|fare changes|heavy trucks|lane width|street lighting",
        "rural highways|city corridors|school zones|river crossings|rail junctions",
    ),
    Institution(
        "Office of Public Health",
        "health.example",
        (0.55, 0.15, 0.25),
        "clinic attendance|vaccine uptake|heat illness|waiting time|air quality|hospital use",
        "text reminders|travel distance|evening hours|housing age|tree cover|home visits",
        "border counties|small towns|care homes|primary schools|inner suburbs",
    ),
    Institution(
        "University Library",
        "library.example",
        (0.3, 0.22, 0.5),
        "link decay|catalogue use|paper acidity|repository growth|loan demand|metadata quality",
        "open access|shelf humidity|site redesign|digitisation|opening hours|staff training",
        "branch libraries|map collections|student newspapers|county archives|reading rooms",
    ),
    Institution(
        "Energy Commission",
        "energy.example",
        (0.1, 0.42, 0.42),
        "peak demand|solar output|outage length|heating cost|battery life|grid loss",
        "smart meters|roof angle|winter storms|insulation|night tariffs|line age",
        "island grids|public housing|wind farms|office parks|mountain villages",
    ),
)


class Writer:
    """Generates one document's sentences, with a fixed topic and year."""

    def __init__(self, institution: Institution, rng: Random) -> None:
        self.institution, self.rng = institution, rng
        self.year = rng.randint(2008, 2024)
        self.genre = "study"
        self._topic = rng.choice(institution.topics.split("|"))
        self._choices = _WORDS | {
            "other": institution.topics,
            "factor": institution.factors,
            "place": institution.places,
        }

    def fill_template(self, template: str) -> str:
        """Replace each `{slot}` of `template` with a random value."""
        text = re.sub(r"\{(\w+)\}", lambda slot: self._choose_value(slot[1]), template)
        return text[:1].upper() + text[1:]

    def make_sentence(self, kind: str) -> str:
        return self.fill_template(self.rng.choice(_SENTENCES[kind]))

    def make_paragraph(self, *kinds: str) -> str:
        templates = [template for kind in kinds for template in _SENTENCES[kind]]
        return " ".join(map(self.fill_template, self.rng.sample(templates, self.rng.randint(3, 4))))

    def _choose_value(self, slot: str) -> str:
        values: dict[str, object] = {
            "topic": self._topic,
            "genre": self.genre,
            "year": self.year,
            "past": self.year - self.rng.randint(3, 12),
            "n": self.rng.randint(11, 96),
            "few": self.rng.randint(2, 9),
        }
        return str(values[slot]) if slot in values else self.rng.choice(self._choices[slot].split("|"))


def draft_paper(writer: Writer) -> Draft:
    writer.genre, title = "paper", writer.make_sentence("title")
    layout = PageLayout("serif", size=10)
    layout.write(title, size=18, bold=True, centred=True)
    layout.write(
        writer.fill_template(f"{writer.institution.name}\n{{journal}} {{n}} ({{year}})"), size=11, centred=True
    )
    layout.add_heading("Abstract")
    layout.write(f"{writer.make_paragraph('aim')} {writer.make_paragraph('result')}")
    layout.set_columns(writer.rng.choice([1, 2, 2]))
    _add_study_sections(writer, layout, paragraph_count=writer.rng.randint(2, 7))
    return title, layout


def draft_report(writer: Writer) -> Draft:
    writer.genre, title = "report", writer.make_sentence("title")
    layout = PageLayout(writer.rng.choice(["sans", "serif"]))
    layout.add_box(0, 470, layout.width, 322, writer.institution.colour)
    layout.y -= 60
    layout.write(title, size=28, bold=True, colour=WHITE)
    layout.write(writer.fill_template("Technical Report {year}-{n}"), size=14, colour=WHITE)
    layout.y = 420
    layout.add_chart([writer.rng.uniform(0.2, 1) for _ in range(14)], (0.8, 0.84, 0.86), height=170)
    layout.y -= 40
    layout.write(writer.fill_template(f"{writer.institution.name}\n{{month}} {{year}}"), size=14)
    layout.add_page()
    layout.add_heading("Executive summary", writer.institution.colour)
    layout.write(writer.make_paragraph("aim", "result"))
    _add_study_sections(writer, layout, paragraph_count=writer.rng.randint(3, 8))
    return title, layout


def draft_brief(writer: Writer) -> Draft:
    """Draft a short in-scope publication that resembles a press release."""
    title, layout = writer.make_sentence("title"), _make_letterhead(writer)
    layout.write(title, size=17, bold=True)
    for _ in range(writer.rng.randint(3, 6)):
        layout.write(writer.make_paragraph("aim", "result", "method", "news"))
    _add_figure(writer, layout)
    return title, layout


def draft_press_release(writer: Writer) -> Draft:
    title, layout = writer.fill_template("New findings on {topic} in {place}"), _make_letterhead(writer)
    layout.write(title, size=17, bold=True)
    for _ in range(writer.rng.randint(3, 6)):
        layout.write(writer.make_paragraph("news", "result", "notice"))
    if writer.rng.random() < 0.4:
        _add_figure(writer, layout)
    return title, layout


def draft_minutes(writer: Writer) -> Draft:
    title = writer.fill_template("Minutes of the board meeting, {month} {few}, {year}")
    layout = PageLayout(writer.rng.choice(["serif", "sans", "mono"]))
    layout.write(writer.institution.name.upper(), size=12, centred=True)
    layout.write(title, size=15, bold=True, centred=True)
    layout.write(writer.fill_template("The {role} called the meeting to order in {room}. {few} members were present."))
    for number in range(1, writer.rng.randint(4, 12)):
        layout.add_heading(f"{number}. {writer.fill_template('{item}')}")
        layout.write(writer.make_paragraph("meeting"))
    layout.write(writer.fill_template("The meeting was adjourned at {few} pm."))
    return title, layout


def draft_letter(writer: Writer) -> Draft:
    title, layout = writer.fill_template("Your enquiry about {factor}"), _make_letterhead(writer)
    layout.write(writer.fill_template("{month} {few}, {year}\n\nDear resident,"))
    layout.write(title, size=13, bold=True)
    for _ in range(writer.rng.randint(2, 4)):
        layout.write(writer.make_paragraph("notice", "meeting"))
    layout.write(writer.fill_template("Yours sincerely,\n\nThe {role}"))
    return title, layout


def draft_form(writer: Writer) -> Draft:
    title, layout = writer.fill_template("Application form: {factor} in {place}"), _make_letterhead(writer)
    layout.write(title, size=17, bold=True)
    for part in "ABC"[: writer.rng.randint(2, 3)]:
        layout.add_heading(f"Part {part}", writer.institution.colour)
        layout.write(writer.make_paragraph("notice"), size=9)
        for field in writer.rng.sample(_FIELDS.split("|"), 4):
            layout.add_row([f"{field}:"])
        layout.y -= 12
    layout.add_row(["Signature:", "Date:"])
    return title, layout


def draft_newsletter(writer: Writer) -> Draft:
    title, layout = writer.fill_template("Staff newsletter, {month} {year}"), _make_letterhead(writer)
    layout.write(title, size=26, bold=True, colour=writer.institution.colour)
    layout.set_columns(writer.rng.choice([2, 3]))
    for _ in range(writer.rng.randint(6, 16)):
        layout.add_heading(writer.fill_template("{factor} update"), writer.institution.colour)
        layout.write(writer.make_paragraph("news", "notice"), size=9.5)
    return title, layout


def draft_syllabus(writer: Writer) -> Draft:
    title, layout = writer.fill_template("Course {n}{few}: introduction to {topic}"), PageLayout("serif")
    layout.write(title, size=16, bold=True, centred=True)
    for week in range(1, writer.rng.randint(5, 12)):
        layout.add_heading(writer.fill_template(f"Week {week}: {{factor}}"))
        layout.write(writer.make_paragraph("course", "aim"))
    return title, layout


def draft_fee_table(writer: Writer) -> Draft:
    title, layout = (
        writer.fill_template("Schedule of fees for {place}, {year}"),
        PageLayout("sans", size=9, width=792, height=612),
    )
    layout.write(title, size=16, bold=True, colour=writer.institution.colour)
    layout.add_row(["Service", "Code", "Standard", "Reduced", "From"], bold=True)
    for _ in range(writer.rng.randint(12, 50)):
        layout.add_row(
            [writer.fill_template(cell) for cell in ("{factor}", "{n}-{few}", "${n}.00", "${few}.50", "{month}")]
        )
    return title, layout


def _make_letterhead(writer: Writer) -> PageLayout:
    layout = PageLayout(writer.rng.choice(["sans", "serif"]))
    layout.add_box(0, 722, layout.width, 70, writer.institution.colour)
    layout.y = 766
    layout.write(writer.institution.name, size=12, bold=True, colour=WHITE)
    layout.y = 696
    return layout


def _add_study_sections(writer: Writer, layout: PageLayout, *, paragraph_count: int) -> None:
    for number, (name, kind) in enumerate(_SECTIONS.items(), start=1):
        layout.add_heading(f"{number}. {name}")
        for _ in range(paragraph_count):
            layout.write(writer.make_paragraph(kind))
        if name in ("Methods", "Results"):
            _add_figure(writer, layout)
    layout.add_heading("References")
    for number in range(1, 10):
        entry = f"[{number}] {writer.make_sentence('title')}. {{journal}} {{n}}({{few}}), {{past}}."
        layout.write(writer.fill_template(entry), size=layout.size - 1.5)


def _add_figure(writer: Writer, layout: PageLayout) -> None:
    layout.add_chart([writer.rng.uniform(0.15, 1) for _ in range(9)], writer.institution.colour)
    layout.write(writer.fill_template("Yearly {topic} in {place} (synthetic figures)."), size=8.5)


class Genre(NamedTuple):
    draft: Callable[[Writer], Draft]
    in_scope: bool
    weight: int
    directory: str


GENRES = {
    "paper": Genre(draft_paper, True, 14, "research"),
    "report": Genre(draft_report, True, 11, "publications"),
    "brief": Genre(draft_brief, True, 5, "news"),
    "press release": Genre(draft_press_release, False, 10, "news"),
    "minutes": Genre(draft_minutes, False, 16, "board"),
    "letter": Genre(draft_letter, False, 10, "correspondence"),
    "form": Genre(draft_form, False, 11, "forms"),
    "newsletter": Genre(draft_newsletter, False, 9, "publications"),
    "syllabus": Genre(draft_syllabus, False, 7, "training"),
    "fee table": Genre(draft_fee_table, False, 7, "services"),
}
