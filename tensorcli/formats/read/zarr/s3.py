"""Stores in S3, and in services that speak its protocol. botocore finds the credentials, endpoint and region."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import botocore.session
from botocore import UNSIGNED, exceptions
from botocore.config import Config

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

_BROKEN_CONNECTION = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)


class S3Store(RemoteStore):
    """If it `may_sign`, it uses any credentials that it finds."""

    advice = "Check the credentials, as in AWS_PROFILE or AWS_ACCESS_KEY_ID, and that they may list the bucket"

    def __init__(self, url: str, may_sign: bool) -> None:
        super().__init__(url, (may_sign, settings_digest("AWS_")))
        if self.label != url.rstrip("/"):
            raise TensorError(
                f"{self.label}: an s3:// URL holds only a bucket and a path. "
                "Give keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL"
            )
        self._bucket, _, path = self.label.partition("://")[2].partition("/")
        self._prefix = f"{path}/" if path else ""
        self._may_sign = may_sign

    def connect(self) -> Any:
        session = botocore.session.get_session()
        is_signed = self._may_sign and session.get_credentials() is not None
        config = Config(
            signature_version=None if is_signed else UNSIGNED,
            max_pool_connections=self.requests,
            connect_timeout=remote.CONNECT_SECONDS,
            read_timeout=remote.SILENCE_SECONDS,
            # Its own retries would not cover an answer that breaks off.
            retries={"total_max_attempts": 1},
        )
        try:
            return session.create_client("s3", config=config)
        except ValueError as error:
            raise TensorError(f"{self.label}: {error}") from None

    def fetch(self, key: str, part: slice) -> bytes | None:
        options = {} if part == EVERYTHING else {"Range": range_header(part)}
        with self._failures():
            try:
                return bytes(
                    self.client.get_object(Bucket=self._bucket, Key=self._prefix + key, **options)["Body"].read()
                )
            except exceptions.ClientError as error:
                code = error.response["Error"].get("Code")
                if code not in ("NoSuchKey", "InvalidRange"):
                    raise
                return None if code == "NoSuchKey" else b""

    def folders(self, path: str) -> list[str]:
        prefix = f"{self._prefix}{path}/" if path else self._prefix

        def listed() -> list[str]:
            with self._failures():
                pages = self.client.get_paginator("list_objects_v2")
                pages = pages.paginate(Bucket=self._bucket, Prefix=prefix, Delimiter="/")
                return [each["Prefix"][len(prefix) : -1] for page in pages for each in page.get("CommonPrefixes", ())]

        return self.retried(path, listed)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            raise RequestFailure(f"HTTP {status} {error.response['Error'].get('Code')}", status) from None
        except _BROKEN_CONNECTION as error:
            raise connection_failure(error) from None
        except (exceptions.CredentialRetrievalError, exceptions.TokenRetrievalError, exceptions.SSOError) as error:
            raise RequestFailure(f"no usable credentials: {type(error).__name__}", HTTPStatus.UNAUTHORIZED) from None
        except exceptions.BotoCoreError as error:
            raise TensorError(f"{self.label}: {' '.join(str(error).split())}") from None
