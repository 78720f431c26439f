"""Inputs that are URLs. A user's name and password before the host, and a query after the path, may be secrets."""

import re

# The second form of the user's part is for a password with a slash in it. A port is no password.
_USER = r"(?<=://)(?:[^/\s]*|[^/\s:]*:(?!\d+/)\S*)@"
# A message may go on with punctuation after the URL.
_QUERY = r"""(://[^\s?]*)\?\S*?(?=[:.,;'")]*(?:\s|$))"""


def is_url(spec: str) -> bool:
    return "://" in spec and re.match(r"[A-Za-z][A-Za-z0-9+]*://", spec) is not None


def split_url(spec: str) -> tuple[str, str | None]:
    """Splits `URL:NAME`. The name may stand before or after a query."""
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


def without_secrets(text: str) -> str:
    """For anything that is shown or stored. `text` may be an input as it was given, or a message with some in it."""
    if "://" not in text:
        return text

    def without_query(match: re.Match[str]) -> str:
        url, name = split_url(f"x{match[0]}")
        return url[1:].partition("?")[0] + (f":{name}" if name else "")

    return re.sub(_QUERY, without_query, re.sub(_USER, "", text))
