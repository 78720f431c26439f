"""Performs `compare`."""

from collections.abc import Sequence

from tensorcli.cli.session import Session
from tensorcli.cli.status import DIFFERENT, DONE, FAILED
from tensorcli.commands.compare.definition import Compare, Pair
from tensorcli.inputs import naming
from tensorcli.jobs import Gatherer, Job
from tensorcli.report import differences
from tensorcli.report.text import complain


def perform(command: Compare, session: Session) -> int:
    reporting = session.reporting
    first, second = command.named_inputs()
    derivation = command.derivation()
    lets = [item for item in derivation.lets.values() if isinstance(item, str)] if derivation else []
    naming.check_streams([*first, second, *lets], reporting.benchmarks)
    if command.where is not None:
        naming.refuse_streams(lets, "both sides need it")
    pairs = command.pairs(first, second)
    session.monitor.lap("open")
    table_file = None
    if reporting.output is not None:
        from tensorcli.formats.write.table import TableFile

        table_file = TableFile(reporting.output, naming.whole_files([*first, second]), reporting.force)
    if reporting.explain:
        return _explain(pairs, session)

    gatherer = Gatherer()
    session.run(_jobs_of(pairs), gatherer)
    comparisons = command.comparisons(pairs, gatherer.outcomes)
    session.monitor.lap("compute")
    title = f"{first[0]}{' ...' if len(first) > 1 else ''} and {second}"
    figures = None
    if reporting.benchmarks and _jobs_of(pairs) and not comparisons.unreadable:
        from tensorcli.cli.bench import bench

        figures = bench(session, title, lambda: _jobs_of(command.pairs(first, second)))

    if table_file:
        table_file.write(differences.rows(comparisons))
    if reporting.json:
        differences.print_json(comparisons, first[0], second, figures)
    elif not table_file:
        differences.show(comparisons, title)
    for comparison in comparisons.unreadable:
        complain(comparison.detail)
    session.summarize(differences.verdict(comparisons))
    session.conclude(1)
    if comparisons.unreadable:
        return FAILED
    return DONE if comparisons.equal else DIFFERENT


def _jobs_of(pairs: Sequence[Pair]) -> list[Job]:
    return [pair.job for pair in pairs if pair.job]


def _explain(pairs: Sequence[Pair], session: Session) -> int:
    for job in _jobs_of(pairs):
        session.explain(job, {})
    for pair in pairs:
        if not pair.job:
            reason = "the engine compares only real numbers" if pair.cells else pair.known.detail
            complain(f"no plan for {pair.known.name}: {reason}")
    return FAILED if any(pair.known.status == "unreadable" for pair in pairs) else DONE
