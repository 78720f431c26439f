from typing import Any

from tensorcli import jobs
from tensorcli.cli import specs
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.session import JOB_FAILURES, Session
from tensorcli.cli.shared import common_options, flag, input_argument, note_ignored, sorted_out
from tensorcli.engine.strided import Strided
from tensorcli.formats.source import Source
from tensorcli.report.listing import Listed, show_listing


@with_examples("info", "scan.h5", "model.h5:encoder --stats", "shard_*.npy --json")
@input_argument("inputs", "FILE...", many=True)
@flag("--stats", help="Read each array once for its min, max, mean and std (without NaNs), NaNs and infinities.")
@common_options("dataset", "raw", "threads", "memory", "scheduler", "time", "json", "quiet")
def command(inputs: tuple[str, ...], stats: bool, **given: Any) -> int:
    """List the arrays in files.

    Shapes, types, dimension names, chunks, codecs and sizes come from metadata alone. An array that cannot be used is
    listed with the reason. FILE:NAME lists one array or group.
    """
    common, reading, _ = sorted_out(given)
    if common.scheduler is not None and not stats:
        note_ignored("--scheduler", "without --stats there is nothing to compute", common.quiet)
    files = specs.expanded(inputs)
    specs.check_streams(files, benchmarks=False)
    listed = []
    with Session(common) as session:
        for number, spec in enumerate(files):
            session.begin("opening", number, len(files))
            try:
                listed += [Listed(spec, entry) for entry in jobs.list_input(spec, reading)]
            except JOB_FAILURES as error:
                session.fail(error)
        session.monitor.lap("open")
        unopened = session.failures
        if stats and listed:
            session.start()
        for number, item in enumerate(listed):
            if stats and item.entry.source:
                session.begin(item.entry.source.label, number, len(listed))
                listed[number] = item._replace(stats=_statistics(session, item.entry.source))
        session.progress.hide()
        if unopened < len(files):
            show_listing(listed, files, with_stats=stats, as_json=common.json)
        return session.conclude(len(files))


def _statistics(session: Session, source: Source) -> dict[str, Strided] | None:
    try:
        plan, sources = jobs.prepare("stats", [source], {}, {}, jobs.Reading(), memory=session.memory)
        return session.executor.arrays(plan, sources, session.monitor)
    except JOB_FAILURES as error:
        session.fail(error)
        return None
