"""Keeps passwords out of logs, errors and saved settings."""

import re
from collections.abc import Mapping
from typing import Any

SECRET = re.compile(r"(?<=://)([^/@\s:]*:)[^/\s]+(?=@)|(\bpassword=)[^&\s]+")
# A web address may hold a token in the place of a user's name.
WEB_CREDENTIALS = re.compile(r"\b(https?://)[^/\s]+(?=@)")


def without_secrets(value: Any) -> Any:
    """A copy of a text, or of nested settings, with the passwords in its URLs masked."""
    if isinstance(value, Mapping):
        return {key: without_secrets(item) for key, item in value.items()}
    if isinstance(value, str):
        return WEB_CREDENTIALS.sub(r"\1***", SECRET.sub(r"\1\2***", value))
    return value
