"""Inputs that are URLs. A user's name and password before the host, and a query after the path, may be secrets."""

import re

_SCHEME = r"[A-Za-z][A-Za-z0-9+]*://"
# The second form is for a password with a slash in it. A port is no password.
_USER = r"(?<=://)(?:[^/?]*|[^/:]*:(?!\d+/)[^?]*)@"


def is_url(spec: str) -> bool:
    return "://" in spec and re.match(_SCHEME, spec) is not None


def split_url(spec: str) -> tuple[str, str | None]:
    """Splits `URL:NAME`. The name may stand before or after a query.

    A web address comes back with its white space escaped, so that in a message it is plain where it ends.
    """
    url, name = _split(spec)
    if url.lower().startswith("http"):
        url = re.sub(r"\s", lambda space: "".join(f"%{byte:02X}" for byte in space[0].encode()), url)
    return url, name


def _split(spec: str) -> tuple[str, str | None]:
    address, mark, query = spec.partition("?")
    scheme, _, rest = address.partition("://")
    host, slash, path = rest.partition("/")
    if match := re.fullmatch(r"(.*?\.zarr/?):(.*)", path, re.IGNORECASE | re.DOTALL):
        return f"{scheme}://{host}/{match[1]}{mark}{query}", match[2] or None
    tail = query if mark else path
    before, colon, name = tail.rpartition(":")
    # A colon may also be part of a time of day, in a folder's name or in the date when a signature expires.
    is_time = re.search(r"T\d\d(:\d\d)?$", before) is not None
    if not colon or is_time or re.search(r"[=&]|\.zarr/?$", name):
        return spec, None
    return (f"{address}?{before}" if mark else f"{scheme}://{host}{slash}{before}"), name or None


def without_secrets(argument: str) -> str:
    """For showing or storing an argument as it was given. Any URL in it runs to its end, as in `d=URL:NAME`."""
    start = re.search(_SCHEME, argument) if "://" in argument else None
    if start is None:
        return argument
    url, name = _split(re.sub(_USER, "", argument[start.start() :], count=1))
    return argument[: start.start()] + url.partition("?")[0] + (f":{name}" if name else "")


def censored(message: str) -> str:
    """For text with URLs among its words, each of which ends at white space or at the punctuation before that."""
    if "://" not in message:
        return message
    return re.sub(rf"""{_SCHEME}\S*?(?=[:.,;'")]*(?:\s|$))""", lambda url: without_secrets(url[0]), message)
