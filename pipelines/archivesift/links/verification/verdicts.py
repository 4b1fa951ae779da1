"""The outcomes of checking a capture."""

from enum import StrEnum


class Verdict(StrEnum):
    """The values are stored in the journal and in the column `verification`."""

    VERIFIED = "verified"
    NOT_VERIFIED = "not_verified"  # Verification was turned off.
    ARCHIVE_FAILED = "archive_failed"
    TOO_FAR = "too_far"
    # The capture does not show the cited page.
    ERROR_STATUS = "error_status"
    BROKEN_REDIRECT = "broken_redirect"
    HOME_PAGE = "home_page"
    NOT_FOUND_PAGE = "not_found_page"
    LOGIN_WALL = "login_wall"
    BOT_CHECK = "bot_check"
    PARKED_DOMAIN = "parked_domain"
    WRONG_TYPE = "wrong_type"
    TOO_SMALL = "too_small"
