"""Stores on web servers, and in Google Cloud Storage."""

import json
import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import requests
import urllib3

from tensorcli.errors import TensorError
from tensorcli.formats.read.zarr import remote
from tensorcli.formats.read.zarr.remote import (
    RemoteStore,
    RequestFailure,
    connection_failure,
    range_header,
    settings_digest,
)
from tensorcli.formats.read.zarr.stores import EVERYTHING

_READ_BYTES = 1 << 20
_GOOGLE_STORAGE = "https://storage.googleapis.com"
_READ_ONLY_SCOPE = "https://www.googleapis.com/auth/devstorage.read_only"


class WebStore(RemoteStore):
    """Every request has the URL's query, and its user and password."""

    def __init__(self, url: str, identity: Hashable = None) -> None:
        address, mark, query = url.partition("?")
        scheme_and_host = tuple(address.split("/")[:3])
        super().__init__(url, (scheme_and_host, identity))
        self._address = address.rstrip("/")
        self._query = mark + query

    def connect(self) -> requests.Session:
        session = requests.Session()
        if not any(requests.utils.get_auth_from_url(self._address)):
            session.auth = requests.utils.get_netrc_auth(self._address)
        return self._with_pool(session)

    def _with_pool(self, session: requests.Session) -> requests.Session:
        adapter = requests.adapters.HTTPAdapter(pool_maxsize=self.requests)
        session.mount("http://", adapter)
        session.mount("https://", adapter)
        # A range would count in the compressed bytes.
        session.headers["Accept-Encoding"] = "identity"
        # Looking through the environment takes longer than the rest of a request, so it is done once.
        settings = session.merge_environment_settings(self._address, {}, None, None, None)
        session.proxies = dict(settings["proxies"])
        session.verify = settings["verify"]
        session.trust_env = False
        return session

    def fetch(self, key: str, part: slice) -> bytes | None:
        headers = {} if part == EVERYTHING else {"Range": range_header(part)}
        with self._response(f"{self._address}/{quote(key)}{self._query}", headers=headers) as response:
            if response.status_code == HTTPStatus.NOT_FOUND:
                return None
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return b""
            _require_success(response)
            if part == EVERYTHING or response.status_code == HTTPStatus.PARTIAL_CONTENT:
                return bytes(response.raw.read(decode_content=True))
            return _part_of(response.iter_content(_READ_BYTES), part)

    def folders(self, path: str) -> list[str] | None:
        return None

    @contextmanager
    def _response(self, url: str, **options: Any) -> Iterator[requests.Response]:
        timeout = remote.CONNECT_SECONDS, remote.SILENCE_SECONDS
        try:
            with self.client.get(url, stream=True, timeout=timeout, **options) as response:
                yield response
        except TensorError:
            raise
        except ValueError:
            raise TensorError(f"{self.label}: this is not a valid URL") from None
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise connection_failure(error) from None


def _require_success(response: requests.Response) -> None:
    status = response.status_code
    if status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        raise RequestFailure(f"HTTP {status} {response.reason}", status)


def _part_of(buffers: Iterator[bytes], part: slice) -> bytes:
    """For a server that knows no ranges, and sends the whole value. Only the part is held."""
    kept = bytearray()
    position = 0
    for buffer in buffers:
        if part.stop is None:
            kept += buffer
            del kept[: part.start]
        else:
            kept += buffer[max(part.start - position, 0) : part.stop - position]
            position += len(buffer)
            if position >= part.stop:
                break
    return bytes(kept)


class GoogleStore(WebStore):
    """If it `is_signed`, with the application default credentials."""

    advice = "For a private bucket, run `gcloud auth application-default login`"

    def __init__(self, url: str, is_signed: bool) -> None:
        host = os.environ.get("STORAGE_EMULATOR_HOST", _GOOGLE_STORAGE).rstrip("/")
        self._host = host if "://" in host else f"http://{host}"
        place = url.partition("://")[2].strip("/")
        super().__init__(url, (is_signed, settings_digest("GOOGLE_", "STORAGE_")))
        self._address = f"{self._host}/{quote(place)}"
        self._bucket, _, self._prefix = place.partition("/")
        self._is_signed = is_signed

    def connect(self) -> requests.Session:
        if not self._is_signed:
            return super().connect()
        import google.auth
        from google.auth.transport.requests import AuthorizedSession, Request

        try:
            credentials, _ = google.auth.default(scopes=[_READ_ONLY_SCOPE])
            credentials.refresh(Request())
        except google.auth.exceptions.GoogleAuthError as error:
            raise RequestFailure(f"no usable credentials: {type(error).__name__}", HTTPStatus.UNAUTHORIZED) from None
        return self._with_pool(AuthorizedSession(credentials))

    def folders(self, path: str) -> list[str] | None:
        prefix = "".join(f"{part}/" for part in (self._prefix, path) if part)
        names: list[str] = []
        token = None
        while True:
            page = self.retried(path, partial(self._page, prefix, token))
            names += [each.removeprefix(prefix).rstrip("/") for each in page.get("prefixes", ())]
            token = page.get("nextPageToken")
            if not token:
                return names

    def _page(self, prefix: str, token: str | None) -> Any:
        query = {"prefix": prefix, "delimiter": "/", "pageToken": token, "fields": "prefixes,nextPageToken"}
        with self._response(f"{self._host}/storage/v1/b/{self._bucket}/o", params=query) as response:
            _require_success(response)
            return json.loads(response.content)
