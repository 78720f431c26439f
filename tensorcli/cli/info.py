"""Performs `info`."""

from tensorcli.cli.session import Session
from tensorcli.commands.glance import glance_at
from tensorcli.commands.info import Info
from tensorcli.inputs import naming
from tensorcli.jobs import JOB_FAILURES, Gatherer
from tensorcli.report.listing import Listed, show_listing


def perform(command: Info, session: Session) -> int:
    files = naming.data_items(command.files, is_joined=False)
    naming.check_streams(files, is_repeated=False)
    listed = []
    for number, spec in enumerate(files):
        session.monitor.begin("opening", number, len(files))
        try:
            listed += [Listed(spec, entry, glance_at(entry)) for entry in command.entries(spec)]
        except JOB_FAILURES as error:
            session.fail(error)
    session.monitor.lap("open")
    has_opened_any = session.failures < len(files)
    if command.stats:
        _add_stats(command, listed, session)
    session.progress.hide()
    if has_opened_any:
        show_listing(listed, files, with_stats=command.stats, as_json=session.reporting.json)
    return session.conclude(len(files))


def _add_stats(command: Info, listed: list[Listed], session: Session) -> None:
    jobs = []
    for number, item in enumerate(listed):
        if item.entry.problem is None:
            try:
                jobs.append(command.stats_job(number, item.spec, item.entry))
            except JOB_FAILURES as error:
                session.fail(error)
    gatherer = Gatherer()
    session.run(jobs, gatherer)
    for number, outcome in gatherer.outcomes.items():
        if isinstance(outcome, Exception):
            session.fail(outcome)
        else:
            listed[number] = listed[number]._replace(stats=outcome)
