"""Who may ask: the holder of a token, or else any program on this machine, but never another site's page."""

import os
import re
from hmac import compare_digest
from pathlib import Path

from saol_es.model.errors import InputError
from saol_es.service.replies import RefusedError
from saol_es.storage import Location

TOKEN_VARIABLE, READ_TOKEN_VARIABLE = "SAOL_TOKEN", "SAOL_READ_TOKEN"

_TOKEN = re.compile(rb"[!-~]{16,1024}")
_LOOPBACK = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
# What browsers say of a request that the user made, or that the service's own page did.
_OWN_SITE = (b"none", b"same-origin")


class Access:
    def __init__(self, token_file: Location | None = None, read_token_file: Location | None = None) -> None:
        self._token = _token(token_file, TOKEN_VARIABLE)
        self._read_token = _token(read_token_file, READ_TOKEN_VARIABLE)
        self.needs_token = bool(self._token or self._read_token)
        if self._token and self._token == self._read_token:
            raise InputError("the token for reads is the same as the one for writes. Make another.")

    def check(self, method: str, route: str, headers: dict[bytes, bytes]) -> None:
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        is_foreign = origin not in (None, b"http://" + host, b"https://" + host)
        if is_foreign or headers.get(b"sec-fetch-site", b"none") not in _OWN_SITE:
            raise RefusedError(403, "foreign_origin", "requests made by other sites' pages are refused.")
        # A page can have its own name point at this machine, and then seems to be on the same site.
        if not (self.needs_token or _LOOPBACK.fullmatch(host)):
            way_out = f"Use localhost, or set {TOKEN_VARIABLE} to serve under other names."
            raise RefusedError(403, "foreign_host", f"the request names another host. {way_out}")
        if not self.needs_token or route == "/health" or _bears(headers, self._token):
            return
        if not _bears(headers, self._read_token):
            raise RefusedError(401, "bad_token", "send the service's token, as Authorization: Bearer TOKEN.")
        if method not in ("GET", "HEAD"):
            raise RefusedError(403, "read_only", "this token is for reading only.")


def _bears(headers: dict[bytes, bytes], token: bytes | None) -> bool:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    return token is not None and scheme.lower() == b"bearer" and compare_digest(given.strip(), token)


def _token(file: Location | None, variable: str) -> bytes | None:
    if file is None and variable not in os.environ:
        return None
    try:
        token = (os.fsencode(os.environ[variable]) if file is None else Path(file).read_bytes()).strip()
    except OSError as error:
        # What was given for its name may be the token itself.
        raise InputError(f"the file of a token cannot be read: {error.strerror}.") from None
    if not _TOKEN.fullmatch(token):
        raise InputError(
            f"the token in {variable if file is None else file} must be 16 to 1,024 ASCII characters with no "
            "space, such as `openssl rand -hex 32` prints."
        )
    return token
