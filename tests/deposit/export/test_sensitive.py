import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.deposit.export.sensitive import BUILT_IN_RULES, iter_signs

# The numbers are the specimens that their issuers publish, or are made up.
SIGNS = {
    "identity": [
        "Applicant 536-90-4399, of Elm Street",
        "Social Security Number: 123 45 6789",
        "SSN\n536904399",
        "National Insurance number: QQ 12 34 56 C",
        "NHS number 943 476 5919",
        "BSN: 111222333",
        "SIN: 130 692 544",
        "Steuer-ID 36 574 261 809",
        "Sécurité sociale : 2 95 10 99 126 111 93",
        "DNI 54362315K",
        "Personnummer 880320-0016",
        "Fødselsnummer 151086 95088",
        "PESEL 44051401359",
        "CPF 390.533.447-05",
        "Passport No. X1234567",
    ],
    "card": [
        "Visa 4111 1111 1111 1111 exp. 12/29",
        "Paid with 5555-5555-5555-4444.",
        "Card no. 4012 8888 8888 1881 12/29",
        "4111111111111111",
        "Amex: 3782 822463 10005",
    ],
    "account": [
        "Pay to GB82 WEST 1234 5698 7654 32 today",
        "BE68 5390 0754 7034 BANK",
        "IBAN DE89370400440532013000",
        "Bank account number: 12345678",
    ],
    "marking": [
        "CONFIDENTIAL",
        "Acme - Confidential - Page 2",
        "Strictly confidential",
        "Not for public\nrelease",
        "This report is confidential and may not be copied.",
        "EMBARGOED UNTIL DELIVERY",
        "Embargo: 4 March 2024, 10:00",
        "DIFFUSION RESTREINTE",
        "Sous embargo jusqu’au 4 mars",
        "Strictement confidentiel",
        "Sperrfrist: 4. März, 10 Uhr",
        "VS - Nur für den Dienstgebrauch",
        "Embargado hasta el 4 de marzo",
        "Comune di Roma - Riservato",
        "VERTROUWELIJK",
        "Unntatt offentlighet",
        "POUFNE",
    ],
    "draft": [
        "DRAFT",
        "Water Plan - Draft v0.3",
        "Preliminary draft, March 2024",
        "Please do not cite without permission.",
        "Version provisoire",
        "Entwurf vom 04.03.2024",
        "BORRADOR",
        "Bozza",
        "UTKAST",
    ],
    "copyright": [
        "© 2019 Elsevier B.V. All rights reserved.",
        "Copyright c 2005 by the Association for Computing Machinery",
        "(c) 2011 Example Publishing Ltd",
        "Published by Elsevier Ltd. All rights reserved.",
    ],
}
NEGATIVE_EXAMPLES = [
    "SSN: 000-00-0000 or ___-__-____",
    "Call 555-123-4567, or see part 12-345-67-8901.",
    "NHS number 943 476 5918",
    "Visa 4111 1111 1111 1112",
    "Flow 1200 4111 1111 1111 1111 1300",
    "p = 0.4111111111111111",
    "GB82 WEST 1234 5698 7654 33",
    "Your answers are kept\nconfidential.",
    "The Confidential Information Protection Act applies to agencies.",
    "NON-CONFIDENTIAL SUMMARY",
    "Approved for public release; distribution is unlimited.",
    "© 2019 State of Maine",
    "The oil embargo of 1973 raised prices.",
    "We thank Jo for comments on an earlier\ndraft.",
    "The board will draft a reply.",
    "Projet de loi de finances",
    "Der Entwurf wurde angenommen.",
    "Title\fContents\fHistory\nDraft\nFinal",
    "Smith, J. (2001). Rivers. Elsevier, Amsterdam.",
]


def find_text_signs(text):
    return list(iter_signs(pl.DataFrame({"sha256": ["a"], "text": [text]}), BUILT_IN_RULES))


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind, texts in SIGNS.items() for text in texts])
def test_a_sign_is_found_with_its_page(kind, text):
    assert {sign[1:3] for sign in find_text_signs(f"Première page\n\fSecond page\n{text}\nThe end")} == {(kind, 2)}


@pytest.mark.parametrize(("text", "kind"), [("SECRET", "marking"), ("Riservato", "marking"), ("Draft", "draft")])
def test_a_marking_is_found_on_the_first_line_of_a_page(text, kind):
    assert [sign[1:3] for sign in find_text_signs(f"Cover\f{text}\fBody")] == [(kind, 2)]


def test_similar_text_gives_no_false_positive():
    assert [text for text in NEGATIVE_EXAMPLES if find_text_signs(text)] == []


def test_the_evidence_masks_the_number():
    assert find_text_signs("Jo, 536-90-4399, Elm Street")[0][3] == "Jo, •••-••-••99, Elm Street"


@given(st.lists(st.sampled_from([*" ".join(map(" ".join, SIGNS.values())).split(), "\f", "\n", "٣", "é"])))
def test_any_text_gives_signs_on_pages_that_exist(words):
    text = " ".join(words)
    assert all(1 <= page <= text.count("\f") + 1 and excerpt for *_, page, excerpt in find_text_signs(text))
