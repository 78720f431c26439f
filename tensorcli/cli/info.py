"""Performs `info`."""

from contextlib import closing

from tensorcli.cli.session import Session
from tensorcli.commands.glance import glance_at
from tensorcli.commands.info import Info
from tensorcli.forking import FEWEST_FILES, made_by_helpers
from tensorcli.inputs import naming
from tensorcli.jobs import JOB_FAILURES, Gatherer
from tensorcli.report import listing
from tensorcli.report.listing import Listed
from tensorcli.report.text import print_rows


def perform(command: Info, session: Session) -> int:
    files = naming.data_items(command.files, is_joined=False)
    naming.check_streams(files, is_repeated=False)
    reporting = session.reporting
    table_file = None
    if reporting.output is not None:
        from tensorcli.formats.write.table import TableFile

        table_file = TableFile(reporting.output, command.name, naming.whole_files(files), reporting.force)
    listed = _list(command, files, session)
    session.monitor.lap("open")
    has_opened_any = session.failures < len(files)
    if command.stats:
        _add_stats(command, listed, session)
    session.progress.hide()
    if not has_opened_any:
        return session.conclude(len(files))
    if table_file:
        table_file.write(listing.rows(listed, command.stats))
    if reporting.json:
        listing.print_json(listed, command.stats)
    elif reporting.shows_previews:
        listing.show(listed, files, None if reporting.quiet else listing.summary(listed))
    else:
        if listed and not table_file:
            print_rows(listing.rows(listed, command.stats))
        session.summarize(listing.summary(listed))
    return session.conclude(len(files))


def _list(command: Info, files: list[str], session: Session) -> list[Listed]:
    def arrays_in(spec: str) -> list[Listed]:
        return [Listed(spec, entry, glance_at(entry)) for entry in command.entries(spec)]

    listed = []
    shared = files if all(map(naming.suits_helpers, files)) else []
    with closing(made_by_helpers(arrays_in, shared, FEWEST_FILES)) as delivered:
        for number, spec in enumerate(files):
            session.monitor.begin("opening", number, len(files))
            try:
                arrays = next(delivered, None)
                listed += arrays_in(spec) if arrays is None else arrays
            except JOB_FAILURES as error:
                session.fail(error)
    return listed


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
