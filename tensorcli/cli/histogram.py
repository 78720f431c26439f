"""Performs `histogram`: as any command with arrays for results, but with bars on a terminal."""

from dataclasses import replace
from functools import partial

from tensorcli.cli import arrays
from tensorcli.cli.session import Session
from tensorcli.commands.histogram import Histogram
from tensorcli.report.presenter import Presenter


def perform(command: Histogram, session: Session) -> int:
    reporting = session.reporting
    if reporting.log and not reporting.shows_previews:
        session.note("ignoring --log: it scales the bars, which only a terminal shows")
    session.reporting = replace(reporting, log=False)
    return arrays.perform(command, session, partial(_bars, is_log=reporting.log))


def _bars(several_inputs: bool, is_log: bool) -> Presenter:
    from tensorcli.report.bars import Bars

    return Bars(several_inputs, is_log)
