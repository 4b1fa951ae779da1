import re

import pytest
from fastapi.testclient import TestClient

from archivesift.messages import SetOption
from archivesift.review import access
from archivesift.review.access import SESSION_COOKIE, AccessPolicy
from archivesift.review.pages.common import MAX_NAME_LENGTH
from archivesift.review.serve import MAX_FORM_BYTES, create_app
from archivesift.review.service import ReviewService
from tests.messages import assert_message, get_error

TOKEN = "a long enough token"


@pytest.fixture
def client(workspace):
    """Requests go straight to the application, and touch no socket."""

    def connect(policy=AccessPolicy(), base_url="http://127.0.0.1:8420"):  # noqa: B008
        return TestClient(create_app(ReviewService(workspace), policy), base_url=base_url, follow_redirects=False)

    return connect


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8420", 200),
        ("[::1]:8420", 200),
        ("127.0.0.1", 200),
        ("other.test:8420", 403),
        ("127.0.0.1.other.test", 403),
        ("192.0.2.1:8420", 403),
        ("", 403),
    ],
)
def test_only_loopback_names_are_served_by_default(client, host, status):
    assert client().get("/name", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:4200"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_other_sites_can_neither_post_nor_read(client, headers):
    assert client().post("/name", data={"name": "Ann"}, headers=headers).status_code == 403
    assert client().get("/name", headers=headers).status_code == 403


def test_a_link_from_another_site_opens_the_page_which_fetches_nothing_elsewhere(client):
    response = client().get("/name", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert response.status_code == 200
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize("back", ["https://other.test/", "//other.test", "/\\other.test", "/\t/other.test"])
def test_a_form_never_leads_to_another_site(client, back):
    assert client().post("/name", data={"name": "Ann", "back": back}).headers["Location"] == "/"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--host", "0.0.0.0"], {"remedy": SetOption("token")}),
        (["--allow-host", "a.test"], {"remedy": SetOption("token")}),
        (["--token", "x"], {"MIN_TOKEN_LENGTH": 8}),
    ],
)
def test_another_address_needs_a_good_token(cli, options, expected):
    assert_message(get_error(cli("review", *options)).message, **expected)


def test_with_a_token_people_sign_in_once(client):
    browser = client(AccessPolicy("0.0.0.0", TOKEN, ("review.test",)), "http://review.test")
    assert {browser.get(path).status_code for path in ("/", "/name", f"/pdfs/{'0' * 64}.pdf")} == {401}
    assert browser.post("/sign-in", data={"token": "wrong é"}).status_code == 401
    assert browser.get("/name", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert browser.post("/sign-in", data={"token": TOKEN}).status_code == 303
    assert browser.get("/name").status_code == 200
    assert browser.get("/name", headers={"Host": "other.test"}).status_code == 403


def test_sign_in_leads_to_the_shared_link_and_sign_out_forgets_the_token(client):
    browser = client(AccessPolicy("127.0.0.1", TOKEN))
    form = re.search(r'action="(/sign-in[^"]*)"', browser.get("/inbox?folder=a+b").text)[1]
    assert form in browser.post(form, data={"token": "mistyped"}).text
    assert browser.get(form).status_code == 200
    assert browser.post(form, data={"token": f"{TOKEN} "}).headers["Location"] == "/inbox?folder=a+b"
    assert f'maxlength="{MAX_NAME_LENGTH}"' in browser.get("/name").text
    browser.post("/sign-out")
    assert browser.get("/name").status_code == 401


def sign_in(client):
    """Return the session ID of a new browser."""
    return client(AccessPolicy(token=TOKEN)).post("/sign-in", data={"token": TOKEN}).cookies[SESSION_COOKIE]


def connect_with_session(client, session_id, token=TOKEN):
    """Return a browser that sends `session_id` to a restarted server."""
    browser = client(AccessPolicy(token=token))
    browser.headers["Cookie"] = f"{SESSION_COOKIE}={session_id}"
    return browser


def test_sign_out_ends_only_that_session_also_after_a_restart(client):
    session_id, other_session_id = sign_in(client), sign_in(client)
    browser = connect_with_session(client, session_id)
    assert browser.get("/name").status_code == 200
    browser.post("/sign-out")
    assert browser.get("/name").status_code == 401
    assert connect_with_session(client, session_id).get("/name").status_code == 401
    assert connect_with_session(client, other_session_id).get("/name").status_code == 200


def test_a_session_ends_with_a_new_token_or_when_it_expires(client, workspace, monkeypatch):
    session_id = sign_in(client)
    assert connect_with_session(client, session_id, "another long token").get("/name").status_code == 401
    monkeypatch.setattr(access, "SESSION_SECONDS", 0)
    assert connect_with_session(client, session_id).get("/name").status_code == 401
    sign_in(client)
    assert len(list((workspace.cache / "review-sessions").iterdir())) == 1


def test_an_oversized_form_is_refused(client):
    assert client().post("/name", data={"name": "x" * MAX_FORM_BYTES}).status_code == 413
