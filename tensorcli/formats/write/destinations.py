"""Turns the -o template into a destination for each result of each job, and checks that no two collide."""

import os
import posixpath
import re
import stat
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tensorcli.arrays import Dims
from tensorcli.errors import TensorError, did_you_mean
from tensorcli.formats.metadata import as_identifier
from tensorcli.formats.sink import COPY
from tensorcli.formats.source import Origin, member_path
from tensorcli.formats.write.files import explaining_failures, status_of
from tensorcli.formats.write.output_formats import BY_ENDING, OUTPUT_FORMATS, OutputFormat, endings_of
from tensorcli.urls import is_url

STDOUT = "-"
_PLACEHOLDER = r"\{[A-Za-z_]\w*\}"
_PLACEHOLDERS = ("{stem}", "{name}", "{op}")


class OutputRequest(NamedTuple):
    """What is known about one job's results before any work is done."""

    # Fills {stem}.
    stem: str
    # The names of its results, each of which fills {op}.
    names: Sequence[str]
    # Everything that the job reads, weights included. In an HDF5 file, a member of None stands for every data set.
    origins: Sequence[Origin]
    # The name of the array that it works on, if that has one. It fills {name}.
    array: str | None = None
    # Whether that is one of several in its file, which then keep their names in any output that has names.
    is_one_of_several: bool = False
    # Whether the rest of its file goes along with it.
    is_whole_file: bool = False
    dims: Dims = ()


class Destination(NamedTuple):
    """Where one result goes."""

    # A key of OUTPUT_FORMATS.
    format: str
    # The file as the user would write it.
    file: str
    # The path with symbolic links resolved, if it is or will be an ordinary file.
    real_path: str
    # The result's name, in a format that has names.
    member: str | None
    # The status of the file that is there now, or None if there is none.
    status: os.stat_result | None
    # The group that stands for the input's file and takes its attributes, if any does.
    root: str | None = None
    # Whether the result lies under that group as the input did in its file.
    keeps_path: bool = False
    # The result's own name, and those of its axes.
    op: str = ""
    dims: Dims = ()

    @property
    def abilities(self) -> OutputFormat:
        return OUTPUT_FORMATS[self.format]

    @property
    def path(self) -> str:
        """`member` with no leading slash."""
        return str(self.member).lstrip("/")

    def __str__(self) -> str:
        return self.file if self.member is None or self.format == "table" else f"{self.file}:{self.member}"


def format_of(template: str) -> str | None:
    """By the ending alone."""
    return BY_ENDING.get(_ending(_split(template)[0]))


def _ending(file: str) -> str:
    return "." + file.rstrip("/").rpartition(".")[2].lower()


def plan_destinations(
    template: str, jobs: Sequence[OutputRequest], codec: str | None, has_labels: bool
) -> list[dict[str, Destination]]:
    """For each job, the destinations of its results by name."""
    _check_placeholders(template)
    # Splitting before filling keeps a colon in a stem from being taken for the separator.
    file, member = _split(template)
    # Thousands of results may go to one file.
    locate = cache(_locate)
    planned = []
    for job in jobs:
        destinations = {}
        for name in job.names:
            destination = locate(_fill(file, job, name))
            if destination.format == "csv" and has_labels:
                destination = destination._replace(format="table")
            if destination.abilities.has_members:
                destination = _with_member(destination, member, job, name, template)
            destinations[name] = destination
        planned.append(destinations)
    _check_compression(template, planned, codec)
    _check_distinct(template, jobs, planned)
    return planned


def _with_member(destination: Destination, member: str, job: OutputRequest, name: str, template: str) -> Destination:
    """Names the result called `name`. `member` is what follows the colon in `template`."""
    given = member_path(_fill(member, job, name))
    array = member_path(job.array)
    needs_op = len(job.names) > 1 and "{op}" not in template
    is_group = member.endswith("/") or not given
    has_variables = destination.abilities.has_variables
    op = as_identifier(name) if has_variables else name
    root = None if given else ""
    keeps_path = job.is_one_of_several and "{name}" not in member
    if has_variables and job.is_whole_file and is_group:
        keeps_path = True
    if keeps_path:
        root = given
        base = posixpath.join(given, array)
    elif has_variables and is_group and array:
        base = posixpath.join(given, posixpath.basename(array))
    elif destination.abilities.keeps_copied_names and name == COPY and is_group and array:
        base = posixpath.join(given, array)
    elif is_group:
        # The op's name is all the name that it has.
        base = posixpath.join(given, op)
        needs_op = False
    else:
        base = given
    separator = "_" if has_variables or destination.format == "table" else "/"
    path = f"{base}{separator}{op}" if needs_op else base
    slash = "/" if destination.format == "hdf5" else ""
    return destination._replace(member=slash + path, root=root, keeps_path=keeps_path, op=name, dims=job.dims)


def _check_placeholders(template: str) -> None:
    # Most templates have none, and compiling a pattern would slow their start.
    if "{" not in template:
        return
    for placeholder in re.findall(_PLACEHOLDER, template):
        if placeholder not in _PLACEHOLDERS:
            hint = did_you_mean(placeholder, _PLACEHOLDERS)
            raise TensorError(
                f"-o {template}: unknown placeholder {placeholder}; use {{stem}}, {{name}} or {{op}}.{hint}"
            )


def _split(template: str) -> tuple[str, str]:
    """Splits `FILE:NAME` into the file and the name, if the format takes names. Any other template is all file."""
    if ":" not in template:
        return template, ""
    endings = "|".join(re.escape(each) for row in OUTPUT_FORMATS.values() if row.takes_names for each in row.endings)
    match = re.fullmatch(rf"(.*?(?:{endings})/?):(.*)", template, re.IGNORECASE | re.DOTALL)
    return (match[1], match[2]) if match else (template, "")


def _fill(template: str, job: OutputRequest, name: str) -> str:
    """Fills in the placeholders. A name that itself contains one is left as it is."""
    if "{" not in template:
        return template
    array = member_path(job.array) or job.stem
    if "{name}" in template and ".." in array.split("/"):
        raise TensorError(f"-o {template}: the array's name {array!r} would lead out of the folder; name the output")
    values = {"{stem}": job.stem, "{name}": array, "{op}": name}
    return re.sub(_PLACEHOLDER, lambda placeholder: values[placeholder[0]], template)


def _locate(file: str) -> Destination:
    """Given the filled-in template. It has no member yet."""
    if file in (STDOUT, "/dev/stdout"):
        return Destination("stream", file, real_path=STDOUT, member=None, status=None)
    if is_url(file):
        raise TensorError(f"{file}: outputs are written only to this machine's folders; upload the result afterwards")
    extension = _ending(file)
    format_name = BY_ENDING.get(extension)
    with explaining_failures(file):
        if format_name and OUTPUT_FORMATS[format_name].is_folder:
            real_path = os.path.realpath(file)
            return Destination(format_name, file.rstrip("/"), real_path, member=None, status=status_of(real_path))
        status = status_of(file)
        if file.endswith("/") or (status and stat.S_ISDIR(status.st_mode)):
            example = os.path.join(file, "{stem}.npy")
            raise TensorError(f"{file}: this is a folder; name a file in it, such as '{example}'")
        if status and os.path.samestat(status, os.stat(os.devnull)):
            return Destination("null", file, real_path=file, member=None, status=None)
        special = status is not None and not stat.S_ISREG(status.st_mode)
        real_path = file if special else os.path.realpath(file)
        # A path such as missing/../x.npy leads to a file only once it is resolved.
        status = status or status_of(real_path)
    if special and format_name in (None, "npy"):
        return Destination("stream", file, real_path, member=None, status=status)
    if format_name is None:
        raise TensorError(
            f"{file}: cannot tell the format from the name; end it in {endings_of(lambda row: True)}, "
            f"or give - for a .npy stream.{did_you_mean(extension, BY_ENDING)}"
        )
    return Destination(format_name, file, real_path, member=None, status=status)


def _check_compression(template: str, planned: Sequence[dict[str, Destination]], codec: str | None) -> None:
    formats = {destination.format for job in planned for destination in job.values()} - {"null"}
    if codec is not None and any(codec not in OUTPUT_FORMATS[each].codecs for each in formats):
        endings = endings_of(lambda row: codec in row.codecs)
        raise TensorError(f"-o {template}: this format has no {codec} compression; write a {endings} file")


def _check_distinct(template: str, jobs: Sequence[OutputRequest], planned: Sequence[dict[str, Destination]]) -> None:
    """Refuses two results that would go to one place. A data set also clashes with a group of the same name."""
    # Both map a path and a member to the number of a job and the name of its result that needs it.
    owners: dict[tuple[str, str], tuple[int, str]] = {}
    groups: dict[tuple[str, str], tuple[int, str]] = {}
    for number, destinations in enumerate(planned):
        for name, destination in destinations.items():
            if destination.format == "null":
                continue
            path = destination.real_path
            member = destination.member or ""
            group_ends = [at for at, letter in enumerate(member) if letter == "/" and destination.abilities.has_groups]
            parents = [(path, member[:at]) for at in group_ends]
            clashes = [groups.get((path, member)), owners.get((path, member)), *map(owners.get, parents)]
            for other_number, other_name in filter(None, clashes):
                if other_number != number:
                    raise _jobs_collide(template, destination, jobs[other_number], jobs[number])
                raise TensorError(
                    f"{destination}: {other_name} and {name} would both go here; "
                    "put {op} in the name, or write a .npz, .h5 or .nc file"
                )
            owners[path, member] = number, name
            groups.update(dict.fromkeys(parents, (number, name)))


def _jobs_collide(template: str, destination: Destination, first: OutputRequest, second: OutputRequest) -> TensorError:
    if destination.format == "stream":
        fix = "a stream holds one array, so join the inputs with --stack or --concat"
    elif first.stem == second.stem and first.array != second.array:
        fix = "put {name} in the name, or write a .npz, .h5 or .nc file"
    elif "{stem}" in template:
        fix = "run them apart, with different outputs"
    else:
        fix = "put {stem} in the name"
    return TensorError(
        f"{destination}: the results of {_describe(first)} and {_describe(second)} would both go here; {fix}"
    )


def _describe(job: OutputRequest) -> str:
    file = job.origins[0].path if job.origins else job.stem
    return f"{file}:{job.array}" if job.is_one_of_several else file
