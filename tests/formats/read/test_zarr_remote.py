"""Zarr stores behind URLs, on servers that these tests start on loopback."""

import base64
import json
import os
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import botocore.session
import google.auth.credentials
import numpy as np
import pytest
import xarray as xr
import zarr
from cli.labels.fields import assert_alike, field, result_of
from cli.running import refusal, succeeds
from cli.running import tensorcli as run
from moto.server import ThreadedMotoServer

import tensorcli
from tensorcli.formats.read import split_spec
from tensorcli.formats.read.zarr import remote
from tensorcli.urls import censored, without_secrets

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
VALUES = np.arange(1.0, 241).reshape(12, 20)


@pytest.fixture(autouse=True)
def only_loopback(tmp_path, monkeypatch):
    """No setting of this machine may lead a request anywhere else."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(remote, "FIRST_PAUSE_SECONDS", 0.001)
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GCE_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "NETRC":
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # With this set, Google's library looks no further for credentials.
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "google.json"))


class Handler(BaseHTTPRequestHandler):
    """Serves the working folder. The server's `trouble` may give a status, or "drop", for a request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        self.key = unquote(url.path).lstrip("/")
        self.query = {name: value for name, [value] in parse_qs(url.query).items()}
        self.server.seen.append(self)
        self.server.keys[self.key] += 1
        trouble = self.server.trouble(self)
        if isinstance(trouble, int):
            return self.answer(trouble)
        if self.key.startswith("storage/v1/b/"):
            return self.answer(200, self.listing())
        if not os.path.isfile(self.key):
            return self.answer(self.server.absent)
        data = Path(self.key).read_bytes()
        if not self.server.has_ranges or "Range" not in self.headers:
            return self.answer(200, data, is_dropped=trouble == "drop")
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        self.answer(206, data[int(first) : int(last) + 1] if first else data[-int(last) :])

    def listing(self):
        """As Google Cloud Storage gives it, with one folder on each page."""
        prefix = self.query.get("prefix", "")
        folder = Path(self.key.split("/")[3], prefix)
        names = sorted(f"{prefix}{each.name}/" for each in folder.iterdir() if each.is_dir())
        page = int(self.query.get("pageToken", 0))
        more = {"nextPageToken": str(page + 1)} if page + 1 < len(names) else {}
        return json.dumps({"prefixes": names[page : page + 1], **more}).encode()

    def answer(self, status, data=b"", is_dropped=False):
        self.server.sent += len(data)
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if is_dropped else data)
        self.close_connection = is_dropped

    def log_message(self, *message):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    has_ranges = True
    absent = 404
    sent = 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.keys = Counter()
        self.trouble = lambda request: None

    def handle_error(self, request, address):
        """A client may hang up once it has the part that it wants."""


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {}, {"shards": (6, 20)}])
@pytest.mark.parametrize("has_ranges", [True, False])
def test_arrays_with_unwritten_chunks(server, layout, has_ranges):
    server.has_ranges = has_ranges
    array = zarr.create_array("a b.zarr", shape=(20, 20), chunks=(2, 5), dtype="f8", fill_value=7, **layout)
    array[:9] = VALUES[:9]
    np.testing.assert_array_equal(tensorcli.convert(f"{server.url}/a%20b.zarr/", memory="4K"), array[...])


def test_only_the_chunks_that_are_needed_are_fetched_once(server):
    zarr.create_array("a.zarr", data=VALUES, chunks=(2, 5))
    assert tensorcli.reduce(f"{server.url}/a.zarr", "sum", slice="3:5, ::10") == VALUES[3:5, ::10].sum()
    fetched = {key: count for key, count in server.keys.items() if "/c/" in key}
    assert fetched == {f"a.zarr/c/{row}/{column}": 1 for row in (1, 2) for column in (0, 2)}


def test_only_part_of_a_shard_is_fetched(server):
    values = np.arange(100_000.0)
    zarr.create_array("a.zarr", data=values, chunks=(5000,), shards=(100_000,), compressors=None)
    assert tensorcli.reduce(f"{server.url}/a.zarr", "sum", slice="::50000") == 50_000
    assert server.sent < 85_000


def test_requests_overlap_whatever_the_threads(server):
    zarr.create_array("a.zarr", data=VALUES, chunks=(1, 20))
    together = threading.Barrier(12, timeout=60)
    server.trouble = lambda request: None if "/c/" not in request.key or together.wait() >= 0 else 500
    assert tensorcli.reduce(f"{server.url}/a.zarr", "sum", threads=1) == VALUES.sum()


@pytest.mark.parametrize("version", [2, 3])
def test_coordinates_with_and_without_consolidated_metadata(server, version):
    data = field()
    want = data.sst.sel(lat=slice(40, 0)).mean("time")
    data.to_zarr("listed.zarr", zarr_format=version)
    data.to_zarr("bare.zarr", zarr_format=version, consolidated=False)
    for name in "listed.zarr", "listed.zarr:sst", "bare.zarr:sst", "bare.zarr --dataset sst":
        assert_alike(result_of(f"reduce mean {server.url}/{name} --axes time --sel lat=0:40").sst, want)
    assert "Name one" in refusal(f"info {server.url}/bare.zarr")
    assert not any(key.startswith("listed.zarr/sst/") and key[-1].isalpha() for key in server.keys)


@pytest.mark.parametrize("trouble", [500, 503, 429, "drop"])
def test_passing_failures_are_tried_again(server, trouble):
    zarr.create_array("a.zarr", data=VALUES, chunks=(6, 20))
    server.trouble = lambda request: trouble if server.keys[request.key] <= 2 else None
    assert tensorcli.reduce(f"{server.url}/a.zarr", "sum") == VALUES.sum()


@pytest.mark.parametrize("trouble, count", [(500, 5), ("drop", 5), (403, 1), (401, 1), (400, 1), (410, 1), (204, 1)])
def test_a_failed_request_is_never_a_fill_value(server, trouble, count):
    zarr.create_array("a.zarr", data=VALUES, chunks=(6, 20))
    server.trouble = lambda request: trouble if request.key.endswith("c/1/0") else None
    message = refusal(f"reduce sum {server.url}/a.zarr -o sum.npy")
    assert "a.zarr/c/1/0" in message and (trouble == "drop" or str(trouble) in message)
    assert server.keys["a.zarr/c/1/0"] == count
    assert not os.path.exists("sum.npy")


def test_a_server_that_denies_what_is_absent(server):
    server.absent = 403
    data = field()
    data.to_zarr("a.zarr", zarr_format=2)
    assert_alike(result_of(f"reduce mean {server.url}/a.zarr:tas --axes time").tas, data.tas.mean("time"))
    assert "denied" in refusal(f"info {server.url}/other.zarr")


def test_denied_attributes_are_not_taken_to_be_absent(server):
    zarr.create_array("a.zarr", data=VALUES, zarr_format=2, attributes={"scale_factor": 2.0})
    server.trouble = lambda request: 403 if request.key.endswith(".zattrs") else None
    assert "denied" in refusal(f"reduce sum {server.url}/a.zarr")


def test_no_store_and_no_server(server):
    np.save("a.npy", VALUES)
    assert "no Zarr store" in refusal(f"info {server.url}/a.npy")
    assert "only Zarr stores" in refusal("info ftp://127.0.0.1/a.zarr")
    assert "upload" in refusal(f"convert a.npy -o {server.url}/a.zarr")
    server.shutdown()
    server.server_close()
    assert "Connection refused" in refusal(f"info {server.url}/a.zarr")


COMMANDS = [
    "info URL",
    "info URL --json --stats",
    "info URL -o table.csv",
    "reduce mean URL -o out.nc",
    "reduce mean URL:tas -o out.h5 --time",
    "reduce mean URL:tas -o {stem}.zarr",
    "reduce mean URL:tas URL:sst",
    "reduce mean URL:tas URL:sst --json",
    "reduce mean URL:tas URL:absent --axes 7",
    "reduce mean URL:tas --explain",
    "reduce mean URL:tas --explain --json",
    "reduce mean URL:tas --bench --repeat 1",
    "reduce URL mean",
    "calc x-d URL:tas --let d=URL:orog --where URL:orog -o out.nc",
    "calc x URL:tas --let unused=URL:orog --let URL",
    "compare URL in.zarr",
    "compare URL in.zarr --json",
    "compare URL:tas in.zarr:sst -o table.csv",
    "convert URL:tas URL:sst -o out.npy",
    "convert URL:tas --concat time URL:tas -o out.npy",
    "convert in.zarr:tas -o URL",
    "URL",
]


@pytest.mark.parametrize("failing", ["nothing", "tas/c/0/0/0", "zarr.json"])
@pytest.mark.parametrize("terminal", [False, True])
def test_secrets_reach_the_server_and_nothing_else(server, failing, terminal):
    field(time=2, lat=(10, 20), lon=(5,)).to_zarr("in.zarr")
    server.trouble = lambda request: 403 if request.key.endswith(failing) else None
    url = server.url.replace("//", "//me:SECRET1@") + "/in.zarr?se=2030-01-01T00:00:00Z&sig=SECRET2"
    for command in COMMANDS:
        ended = run(command.replace("URL", url), terminal=terminal)
        assert "SECRET" not in ended.out + ended.err, command
    for path in Path().rglob("*"):
        assert "SECRET" not in path.name and (path.is_dir() or b"SECRET" not in path.read_bytes())
    login = f"Basic {base64.b64encode(b'me:SECRET1').decode()}"
    assert {(each.query["sig"], each.headers["Authorization"]) for each in server.seen} == {("SECRET2", login)}


@pytest.mark.parametrize(
    "form", ["//{}/my data.zarr:tas?sig=SECRET", "//me:a SECRET@{}/my data.zarr:tas?a=b c&sig=SECRET"]
)
def test_secrets_beside_spaces(server, form):
    field(time=1).to_zarr("my data.zarr")
    url = "http:" + form.format(server.url.partition("//")[2])
    assert "SECRET" not in result_of(f"reduce max '{url}'").history
    for name in "absent", "absent*", "tas,absent":
        assert "SECRET" not in run("reduce max", url.replace(":tas", f":{name}"), "--axes", "height").err


@pytest.mark.parametrize(
    "spec, url, name, shown",
    [
        ("http://h:80/a.zarr", "http://h:80/a.zarr", None, None),
        ("http://h:80", "http://h:80", None, None),
        ("s3://b/a.zarr/:g/x", "s3://b/a.zarr/", "g/x", None),
        ("s3://b/store:t*", "s3://b/store", "t*", None),
        ("gs://b/2020-01-01T06:00/a.zarr", "gs://b/2020-01-01T06:00/a.zarr", None, None),
        ("https://h/repo@main/a.zarr", "https://h/repo@main/a.zarr", None, None),
        ("https://u:p@h/a.zarr:x?k=v", "https://u:p@h/a.zarr?k=v", "x", "https://h/a.zarr:x"),
        ("https://h/a?k=v&t=1T00:00:00Z:x", "https://h/a?k=v&t=1T00:00:00Z", "x", "https://h/a:x"),
        ("https://h/a?t=1T00:00:00Z", "https://h/a?t=1T00:00:00Z", None, "https://h/a"),
        ("https://h/a?k=v.", "https://h/a?k=v.", None, "https://h/a."),
        ("s3://KEY:se/cret@b/a.zarr", "s3://KEY:se/cret@b/a.zarr", None, "s3://b/a.zarr"),
    ],
)
def test_the_parts_of_a_url(spec, url, name, shown):
    assert split_spec(spec) == (url, name)
    assert without_secrets(f"d={spec}") == f"d={(shown or spec).rstrip('.')}"
    assert censored(f"see {spec} there") == f"see {shown or spec} there"


@pytest.fixture(scope="module")
def s3_endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


def upload(endpoint, bucket, folder, **options):
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    client = botocore.session.get_session().create_client("s3", "us-east-1", endpoint_url=endpoint, **keys)
    client.create_bucket(Bucket=bucket)
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        client.put_object(Bucket=bucket, Key=str(path), Body=path.read_bytes(), **options)


def test_a_private_bucket_with_a_profile(s3_endpoint, monkeypatch):
    data = field()
    data.to_zarr("data/a.zarr", consolidated=False, encoding={"tas": {"chunks": (1, 5, 6), "shards": (3, 5, 6)}})
    upload(s3_endpoint, "private", "data")
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    assert "denied" in refusal("info s3://private/data/a.zarr")
    Path("AWS_SHARED_CREDENTIALS_FILE").write_text("[work]\naws_access_key_id=dummy\naws_secret_access_key=dummy\n")
    monkeypatch.setenv("AWS_PROFILE", "work")
    xr.testing.assert_equal(result_of("convert s3://private/data/a.zarr"), data)
    assert "NoSuchBucket" in refusal("info s3://unknown/a.zarr")
    assert "hidden" not in refusal("info s3://dummy:hidden@private/data/a.zarr")


def test_a_public_bucket_needs_no_credentials(s3_endpoint, monkeypatch):
    array = zarr.create_array("a.zarr", shape=(20, 20), chunks=(6, 20), dtype="f8", fill_value=7)
    array[:12] = VALUES
    upload(s3_endpoint, "public", "a.zarr", ACL="public-read")
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    assert tensorcli.reduce("s3://public/a.zarr", "sum") == array[...].sum()


def test_google_buckets(server, monkeypatch):
    data = field()
    data.to_zarr("bucket/a.zarr", consolidated=False)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
    xr.testing.assert_equal(result_of("convert gs://bucket/a.zarr"), data)
    assert not any("Authorization" in request.headers for request in server.seen)

    server.trouble = lambda request: None if request.headers["Authorization"] == "Bearer granted" else 401
    assert "gcloud auth" in refusal("info gs://bucket/a.zarr")
    monkeypatch.setattr(google.auth, "default", lambda scopes: (Granted(), None))
    assert len(succeeds("info gs://bucket/a.zarr --json").objects) == 6


class Granted(google.auth.credentials.Credentials):
    """Real ones would make requests of their own, to Google."""

    def refresh(self, request):
        self.token = "granted"
