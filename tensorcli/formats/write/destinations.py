"""Turns the -o template into a destination for each result of each job, and checks that no two collide."""

import os
import re
import stat
from collections.abc import Sequence
from typing import NamedTuple

from tensorcli.errors import TensorError, did_you_mean
from tensorcli.formats.source import Origin, member_path
from tensorcli.formats.write.files import explaining_failures, status_of

STDOUT = "-"
COMPRESSIONS = ("gzip", "zstd", "bitshuffle")
_FORMATS = {".npy": "npy", ".npz": "npz", ".h5": "hdf5", ".hdf5": "hdf5", ".csv": "csv", ".png": "png"}
_COMPRESSIONS_BY_FORMAT = {"hdf5": COMPRESSIONS, "npz": ("gzip",), "null": COMPRESSIONS}
_PLACEHOLDER = r"\{[A-Za-z_]\w*\}"
_PLACEHOLDERS = ("{stem}", "{op}")


class OutputRequest(NamedTuple):
    """What is known about one job's results before any work is done."""

    # Fills {stem}.
    stem: str
    # The names of its results, each of which fills {op}.
    names: Sequence[str]
    # Everything that the job reads, weights included. In an HDF5 file, a member of None stands for every data set.
    origins: Sequence[Origin]


class Destination(NamedTuple):
    """Where one result goes."""

    # A value of _FORMATS, "stream" for a .npy that goes to a pipe or device, or "null".
    format: str
    # The file as the user would write it.
    file: str
    # The path with symbolic links resolved, if it is or will be an ordinary file.
    real_path: str
    # The array's name in a .npz or HDF5 file.
    member: str | None
    # The status of the file that is there now, or None if there is none.
    status: os.stat_result | None

    def __str__(self) -> str:
        return self.file if self.member is None else f"{self.file}:{self.member}"


def plan_destinations(
    template: str, jobs: Sequence[OutputRequest], compress: str | None
) -> list[dict[str, Destination]]:
    """For each job, the destinations of its results by name."""
    _check_placeholders(template)
    # Splitting before filling keeps a colon in a stem from being taken for the separator.
    file, member = _split(template)
    planned = []
    for job in jobs:
        # In an HDF5 file, NAME is a group if it ends in a slash or if several results have to share it.
        in_group = member.endswith("/") or (len(job.names) > 1 and "{op}" not in template)
        member_template = member + "/{op}" if in_group else member
        planned.append(
            {name: _locate(_fill(file, job, name), _fill(member_template, job, name), name) for name in job.names}
        )
    _check_compression(template, planned, compress)
    _check_distinct(template, jobs, planned)
    return planned


def _check_placeholders(template: str) -> None:
    # Most templates have none, and compiling a pattern would slow their start.
    if "{" not in template:
        return
    for placeholder in re.findall(_PLACEHOLDER, template):
        if placeholder not in _PLACEHOLDERS:
            hint = did_you_mean(placeholder, _PLACEHOLDERS)
            raise TensorError(f"-o {template}: unknown placeholder {placeholder}; use {{stem}} or {{op}}.{hint}")


def _split(template: str) -> tuple[str, str]:
    """Splits `FILE.h5:NAME` into the file and the name. Any other template is all file."""
    if ":" not in template:
        return template, ""
    match = re.fullmatch(r"(.*?\.(?:h5|hdf5)):(.*)", template, re.IGNORECASE | re.DOTALL)
    return (match[1], match[2]) if match else (template, "")


def _fill(template: str, job: OutputRequest, name: str) -> str:
    """Fills in the placeholders. A stem that itself contains "{op}" is left as it is."""
    return job.stem.join(part.replace("{op}", name) for part in template.split("{stem}"))


def _locate(file: str, member: str, name: str) -> Destination:
    """The destination of the result called `name`, given the filled-in template."""
    if file in (STDOUT, "/dev/stdout"):
        return Destination("stream", file, real_path=STDOUT, member=None, status=None)
    with explaining_failures(file):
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
    extension = "." + file.rpartition(".")[2].lower()
    format_name = _FORMATS.get(extension)
    if special and format_name in (None, "npy"):
        return Destination("stream", file, real_path, member=None, status=status)
    if format_name is None:
        raise TensorError(
            f"{file}: cannot tell the format from the name; end it in .npy, .npz, .h5, .h5:NAME, .csv or .png, "
            f"or give - for a .npy stream.{did_you_mean(extension, _FORMATS)}"
        )
    if format_name == "hdf5":
        return Destination(format_name, file, real_path, "/" + (member_path(member) or name), status)
    return Destination(format_name, file, real_path, name if format_name == "npz" else None, status)


def _check_compression(template: str, planned: Sequence[dict[str, Destination]], compress: str | None) -> None:
    if compress is None:
        return
    if compress not in COMPRESSIONS:
        raise TensorError(f"unknown compression {compress!r}; use gzip, zstd or bitshuffle")
    for format_name in {destination.format for job in planned for destination in job.values()}:
        if compress not in _COMPRESSIONS_BY_FORMAT.get(format_name, ()):
            raise TensorError(
                f"-o {template}: this format has no {compress} compression; write a .h5 file, or a .npz file with gzip"
            )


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
            member = str(destination.member) if destination.format == "hdf5" else ""
            parents = [(path, member[:at]) for at, letter in enumerate(member) if letter == "/"]
            clashes = [groups.get((path, member)), owners.get((path, member)), *map(owners.get, parents)]
            for other_number, other_name in filter(None, clashes):
                if other_number != number:
                    raise _jobs_collide(template, destination, jobs[other_number], jobs[number])
                # One job's results can share a .npz file.
                if destination.format != "npz":
                    raise TensorError(
                        f"{destination}: {other_name} and {name} would both go here; "
                        "put {op} in the name, or write a .npz or .h5 file"
                    )
            owners[path, member] = number, name
            groups.update(dict.fromkeys(parents, (number, name)))


def _jobs_collide(template: str, destination: Destination, first: OutputRequest, second: OutputRequest) -> TensorError:
    if destination.format == "stream":
        fix = "a stream holds one array, so join the inputs with --stack or --concat"
    elif "{stem}" in template:
        fix = "run them apart, with different outputs"
    else:
        fix = "put {stem} in the name"
    return TensorError(
        f"{destination}: the results of {_describe(first)} and {_describe(second)} would both go here; {fix}"
    )


def _describe(job: OutputRequest) -> str:
    return job.origins[0].path if job.origins else job.stem
