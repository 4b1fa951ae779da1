"""A codec error handler that percent-encodes invalid UTF-8 bytes in URIs, as browsers do."""

import codecs

PERCENT = "percent"
"""The value of `errors` that decodes each invalid byte to an escape such as `%E9`."""


def _encode_invalid_bytes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(f"%{byte:02X}" for byte in error.object[error.start : error.end]), error.end


codecs.register_error(PERCENT, _encode_invalid_bytes)
