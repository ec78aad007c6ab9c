"""Asks each store's own package for credentials, once the store has refused a request.

The library keeps the answer, and asks again shortly before it expires. Where a package is not
installed or knows of no credentials, the library goes on to the store's command.
"""

import datetime
import importlib
import os
import threading
from collections.abc import Callable
from typing import NamedTuple

_GCS_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class Found(NamedTuple):
    """Keys, a token, or the problem that a package had. `expires` is 0 if unknown."""

    key_id: str = ""
    secret: str = ""
    token: str = ""
    expires: int = 0
    problem: str = ""


def _seconds(time: datetime.datetime | None) -> int:
    """google-auth's times are in UTC, and do not say so."""
    if time is None:
        return 0
    return int(time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp())


def _from_botocore(profile: str) -> Found | None:
    # botocore ignores a web identity if it is given a profile, even the default one.
    session = importlib.import_module("botocore.session").Session(profile=profile or None)
    credentials = session.get_credentials()
    if credentials is None:
        return None
    keys = credentials.get_frozen_credentials()
    # The time is not public. Without it, the keys are renewed when they are refused.
    expires = _seconds(getattr(credentials, "_expiry_time", None))
    return Found(keys.access_key, keys.secret_key, keys.token or "", expires)


def _from_google_auth(profile: str) -> Found | None:
    auth = importlib.import_module("google.auth")
    transport = importlib.import_module("google.auth.transport.requests")
    try:
        credentials, _ = auth.default(scopes=[_GCS_SCOPE])
    except importlib.import_module("google.auth.exceptions").DefaultCredentialsError:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise
        return None
    credentials.refresh(transport.Request())
    return Found(token=credentials.token, expires=_seconds(credentials.expiry))


def _from_huggingface_hub(profile: str) -> Found | None:
    token = importlib.import_module("huggingface_hub").get_token()
    return Found(token=token) if token else None


_PACKAGES: dict[str, tuple[str, Callable[[str], Found | None]]] = {
    "s3": ("botocore", _from_botocore),
    "gs": ("google-auth", _from_google_auth),
    "hf": ("huggingface_hub", _from_huggingface_hub),
}

# A fork waits for a search. The child would inherit the locks of a half-done import otherwise.
# The hooks are the lock's own methods, since a Ctrl-C inside a Python hook would be lost.
_searching = threading.RLock()
os.register_at_fork(
    before=_searching.acquire, after_in_parent=_searching.release, after_in_child=_searching.release
)


def find(service: str, profile: str) -> Found | None:
    if service not in _PACKAGES:
        return None
    package, ask = _PACKAGES[service]
    try:
        with _searching:
            return ask(profile)
    except ImportError:
        return None
    except Exception as error:
        # Further arguments can hold a server's whole reply.
        reason = error.args[0] if error.args and isinstance(error.args[0], str) else ""
        return Found(problem=f"{package} gave no credentials: {type(error).__name__}: {reason}")
