"""The options beside a command's own: those of its output, and what the command line says about the run."""

import sys
from dataclasses import dataclass
from typing import Annotated

from tensorcli.commands.declarations import Flag, Option
from tensorcli.commands.writing import Writing


@dataclass(kw_only=True, eq=False, repr=False)
class Reporting(Writing):
    """Its fields are declared as a command's are."""

    explain: Annotated[bool, Flag("Show the plan and read no data.")] = False
    time: Annotated[bool, Flag("Show on stderr where the time went.")] = False
    bench: Annotated[bool, Flag("Time repeated runs against this machine's limits.")] = False
    repeat: Annotated[str | None, Option("N", "Number of timed runs; implies --bench.")] = None
    json: Annotated[bool, Flag("Print one JSON object a line.")] = False
    quiet: Annotated[bool, Flag("Show no progress or summary.", ("-q", "--quiet"))] = False

    @property
    def shows_previews(self) -> bool:
        """Whether the results are drawn on a terminal."""
        return self.output is None and sys.stdout.isatty() and not (self.json or self.explain)

    @property
    def benchmarks(self) -> bool:
        return self.bench or self.repeat is not None
