"""Requests to a server that speaks OpenAI's protocol. The key stays out of every message."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from align_eval._text import printable
from align_eval.core import AlignEvalError, Options, UsageError

KEY_VARIABLE = "ALIGN_EVAL_API_KEY"
UNAUTHORISED = (401, 403)
TIMEOUT = (10, 900)  # seconds to connect, and to wait for a reply

_T = TypeVar("_T")


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """The standard has whole seconds or a date. Some services send a fraction."""
        if retry_after.strip().replace(".", "", 1).isdecimal():
            return float(retry_after)
        return super().parse_retry_after(retry_after)


# A request that was sent and got no reply is not repeated, since it may have been paid for.
RETRY = _Retry(
    total=None,
    connect=2,
    read=0,
    other=0,
    status=6,
    backoff_factor=1,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=None,
    raise_on_status=False,
)


class NoAnswer(AlignEvalError):
    def __init__(self, problem: str, status: int | None) -> None:
        super().__init__(problem)
        self.status = status


def post(url: str, body: Options, read: Callable[[Any], _T], *, retry_500: bool = True) -> _T:
    """What `read` makes of the JSON reply. If that is not of the form it expects, the reply is quoted.

    Some servers answer 500 to a request that is too large, which no retry would help.
    """
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{KEY_VARIABLE} holds characters that no key has.")

    def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Without this, requests would send a password from .netrc in the key's place."""
        if key:
            request.headers["Authorization"] = f"Bearer {key}"
        return request

    retry = RETRY if retry_500 else RETRY.new(status_forcelist=set(RETRY.status_forcelist) - {500})
    try:
        with requests.Session() as session:
            session.mount(url.partition(":")[0] + "://", HTTPAdapter(max_retries=retry))
            response = session.post(url, json=body, auth=authorise, timeout=TIMEOUT, allow_redirects=False)
    except requests.RequestException as error:
        problem, status = str(error), None
    else:
        try:
            return read(response.json())
        except (ValueError, LookupError, TypeError):
            status = response.status_code
            problem = f"status {status}, {response.content.decode(errors='replace')}"
    if key:  # some servers quote a key that they refuse
        problem = re.sub("".join(map(_spellings, key)), "***", problem, flags=re.IGNORECASE)
    problem = printable(problem[:500])
    if status in UNAUTHORISED:
        problem += (
            f"\nCheck the key in {KEY_VARIABLE}." if key else f"\nPut the service's key in {KEY_VARIABLE}."
        )
    raise NoAnswer(problem, status)


def _spellings(character: str) -> str:
    """A pattern for an ASCII character as JSON, an address or HTML may escape it, once or several times."""
    code = ord(character)
    forms = [
        rf"\\{{1,8}}(?:u00|x){code:02x}",
        f"%(?:25)*{code:02x}",
        f"&(?:amp;)*#(?:0*{code}|x0*{code:02x});",
    ]
    if not character.isalnum():
        forms += ["&(?:amp;)*[a-z]+;", rf"\\{{1,8}}{re.escape(character)}"]
    return f"(?:{'|'.join([*forms, re.escape(character)])})"
