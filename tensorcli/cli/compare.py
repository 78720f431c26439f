"""Performs `compare`."""

from tensorcli.cli.session import Session
from tensorcli.cli.status import DIFFERENT, DONE, FAILED
from tensorcli.commands.compare.definition import Compare, Pairing
from tensorcli.inputs import naming
from tensorcli.jobs import Gatherer
from tensorcli.report import differences
from tensorcli.report.text import complain, print_rows
from tensorcli.urls import without_secrets


def perform(command: Compare, session: Session) -> int:
    reporting = session.reporting
    first, second = command.named_inputs()
    derivation = command.derivation()
    lets = [item for item in derivation.lets.values() if isinstance(item, str)] if derivation else []
    naming.check_streams([*first, second, *lets], reporting.benchmarks)
    if command.where is not None:
        naming.refuse_streams(lets, "both sides need it")
    pairing = command.pairing(first, second)
    for pattern in pairing.unmatched:
        session.note(f"ignoring --exclude {pattern}: no array that is paired by name matches it")
    session.monitor.lap("open")
    table_file = None
    if reporting.output is not None:
        from tensorcli.formats.write.table import TableFile

        table_file = TableFile(reporting.output, command.name, naming.whole_files([*first, second]), reporting.force)
    if reporting.explain:
        return _explain(pairing, session)

    gatherer = Gatherer()
    session.run(pairing.jobs, gatherer)
    comparisons = command.comparisons(pairing, gatherer.outcomes)
    session.monitor.lap("compute")
    first_label, second_label = map(without_secrets, (first[0], second))
    title = f"{first_label}{' ...' if len(first) > 1 else ''} and {second_label}"
    figures = None
    if reporting.benchmarks and pairing.jobs and not comparisons.unreadable:
        from tensorcli.cli.bench import bench

        figures = bench(session, title, lambda: command.pairing(first, second).jobs)

    listed = command.listed(comparisons)
    verdict = differences.verdict(comparisons, command.cosine_limit())
    if table_file:
        table_file.write(differences.rows(listed))
    if reporting.json:
        differences.print_json(listed, first_label, second_label, figures)
    elif not table_file and not reporting.shows_previews:
        print_rows(differences.rows(listed))
    for comparison in comparisons.unreadable:
        complain(comparison.detail)
    if reporting.shows_previews:
        differences.show(listed, title, None if reporting.quiet else verdict, command.cosine_limit())
    else:
        session.summarize(verdict)
    session.conclude(1)
    if comparisons.unreadable:
        return FAILED
    return DONE if comparisons.equal else DIFFERENT


def _explain(pairing: Pairing, session: Session) -> int:
    for job in pairing.jobs:
        session.explain(job, {})
    for pair in pairing.pairs:
        if not pair.job:
            reason = "the engine compares only real numbers" if pair.cells else pair.known.detail
            complain(f"no plan for {pair.known.name}: {reason}")
    return FAILED if any(pair.known.status == "unreadable" for pair in pairing.pairs) else DONE
