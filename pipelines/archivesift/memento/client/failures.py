"""The reasons for which a request to an archive fails. A failure is never a miss."""

from enum import StrEnum

from archivesift.errors import ArchivesiftError


class FailureReason(StrEnum):
    """The values are stored in `lookups.reason`."""

    # The request was not sent.
    RATE_LIMIT = "rate_limit"
    QUOTA = "quota"
    BACKING_OFF = "backing_off"
    UNLISTED = "unlisted"
    # The archive is unhealthy.
    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"
    TOO_MANY_REQUESTS = "too_many_requests"
    ERROR_STATUS = "error_status"
    ACCESS_DENIED = "access_denied"
    NOT_A_TIMEMAP = "not_a_timemap"
    NOT_A_TIMEGATE = "not_a_timegate"
    NOT_A_MEMENTO = "not_a_memento"
    WRONG_COLLECTION = "wrong_collection"
    OTHER_HOST = "other_host"
    REDIRECT_LOOP = "redirect_loop"
    # A backoff would not help.
    REFUSED_URI = "refused_uri"
    TOO_LARGE = "too_large"
    TOO_MANY_PAGES = "too_many_pages"
    DAMAGED_LINKS = "damaged_links"
    DENIES_KNOWN_URIS = "denies_known_uris"


HELD_BACK_REASONS = frozenset(
    {FailureReason.RATE_LIMIT, FailureReason.QUOTA, FailureReason.BACKING_OFF, FailureReason.UNLISTED}
)
# One problematic URI must not cause a backoff from a healthy archive.
NO_BACKOFF_REASONS = HELD_BACK_REASONS | {
    FailureReason.REFUSED_URI,
    FailureReason.TOO_LARGE,
    FailureReason.TOO_MANY_PAGES,
    FailureReason.DAMAGED_LINKS,
    FailureReason.DENIES_KNOWN_URIS,
}
# After these, an immediate retry would return the same incomplete TimeMap.
PERSISTENT_REASONS = frozenset(
    {FailureReason.OTHER_HOST, FailureReason.TOO_LARGE, FailureReason.TOO_MANY_PAGES, FailureReason.DAMAGED_LINKS}
)


class ArchiveRequestError(ArchivesiftError):
    """A request failed or was not sent. `retry_seconds` is the delay before a retry, if known."""

    def __init__(
        self, reason: FailureReason, *, retry_seconds: float | None = None, http_status: int | None = None
    ) -> None:
        super().__init__(reason.value)
        self.reason = reason
        self.retry_seconds, self.http_status = retry_seconds, http_status

    def describe_cause(self) -> str:
        """Return the reason in words, with the archive's `http_status` if it is the cause."""
        return self.reason.replace("_", " ") + (f" (HTTP {self.http_status})" if self.http_status else "")

    def copy_without_traceback(self) -> ArchiveRequestError:
        """Return a copy to store, since a traceback would keep the response body in memory."""
        return ArchiveRequestError(self.reason, retry_seconds=self.retry_seconds, http_status=self.http_status)
