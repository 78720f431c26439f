"""What stores behind URLs share: bounded retries, and errors that give away no secret."""

import os
import random
import time
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from http import HTTPStatus
from threading import Lock
from typing import Any

from tensorcli.errors import TensorError
from tensorcli.formats.read.zarr.stores import EVERYTHING, DeniedError, Store
from tensorcli.urls import without_secrets

REQUESTS = 32
CONNECT_SECONDS = 10
# For each read from the connection, and not for a whole answer.
SILENCE_SECONDS = 30
ATTEMPTS = 5
# It doubles after each attempt.
FIRST_PAUSE_SECONDS = 0.2
_DENIALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class RequestFailure(Exception):
    """`cause` must hold nothing of the URL. A failure with no `status` is one of the connection."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        self.cause = cause
        self.status = status

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in _PASSING or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR


def connection_failure(error: BaseException) -> RequestFailure:
    """The libraries' own messages quote the URL, so only the system's words or the error's type are used."""
    while (deeper := error.__cause__ or error.__context__) is not None:
        error = deeper
    return RequestFailure(getattr(error, "strerror", None) or type(error).__name__)


def range_header(part: slice) -> str:
    return f"bytes={part.start}" if part.stop is None else f"bytes={part.start}-{part.stop - 1}"


class _Clients:
    """Finding credentials and connecting take longer than many requests, so this process keeps its clients."""

    def __init__(self) -> None:
        self.forget()
        # A child must not use its parent's connections.
        os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        self.lock = Lock()
        self.by_key: dict[Hashable, Any] = {}


_clients = _Clients()


def settings_digest(*prefixes: str) -> int:
    """For a client's key: it changes with the environment variables that start so, and gives none of them away."""
    return hash(frozenset(item for item in os.environ.items() if item[0].startswith(prefixes)))


class RemoteStore(Store):
    """A pickled copy holds no credentials but those in its URL. A worker finds its own."""

    requests = REQUESTS
    # The end of the message for a request that is denied.
    advice = "Check the address and your access to it"

    def __init__(self, url: str, client_key: Hashable) -> None:
        """Stores with the same `client_key` share a client."""
        self.label = without_secrets(url).rstrip("/")
        self._client_key = type(self), client_key

    @abstractmethod
    def connect(self) -> Any:
        """A new client, with its pool of connections."""

    @abstractmethod
    def fetch(self, key: str, part: slice) -> bytes | None:
        """One attempt at `get`, which raises a RequestFailure."""

    @property
    def client(self) -> Any:
        with _clients.lock:
            if self._client_key not in _clients.by_key:
                _clients.by_key[self._client_key] = self.connect()
            return _clients.by_key[self._client_key]

    def get(self, key: str, part: slice = EVERYTHING) -> bytes | None:
        return self.retried(key, lambda: self.fetch(key, part))

    def retried[Answer](self, key: str, request: Callable[[], Answer]) -> Answer:
        attempt = 1
        while True:
            try:
                return request()
            except RequestFailure as failure:
                if not failure.may_pass or attempt == ATTEMPTS:
                    raise self._error(key, failure) from None
            # Chance keeps the threads from all coming back at once.
            time.sleep(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1.5))
            attempt += 1

    def _error(self, key: str, failure: RequestFailure) -> TensorError:
        place = f"{self.label}/{key}"
        if failure.status in _DENIALS:
            return DeniedError(f"{place}: access is denied ({failure.cause}). {self.advice}")
        attempts = f", in {ATTEMPTS} attempts" if failure.may_pass else ""
        return TensorError(f"{place}: cannot be read{attempts}: {failure.cause}")


def stores_at(url: str) -> Iterator[Store]:
    """The ways to reach a URL, with and without credentials. Each is for when the one before it is denied."""
    scheme = url.partition(":")[0].lower()
    if scheme in ("http", "https"):
        from tensorcli.formats.read.zarr.web import WebStore

        yield WebStore(url)
    elif scheme == "s3":
        from tensorcli.formats.read.zarr.s3 import S3Store

        # Some providers hide a private bucket from strangers, and do not say that they deny it.
        yield S3Store(url, may_sign=True)
        yield S3Store(url, may_sign=False)
    elif scheme in ("gs", "gcs"):
        from tensorcli.formats.read.zarr.web import GoogleStore

        # Looking for credentials takes seconds where there are none.
        yield GoogleStore(url, is_signed=False)
        yield GoogleStore(url, is_signed=True)
    else:
        raise TensorError(f"{url}: only Zarr stores at http://, https://, s3:// and gs:// can be read from afar")
