from typing import Any

import click

from tensorcli import comparing
from tensorcli.cli import specs
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.program import DIFFERENT, DONE, FAILED
from tensorcli.cli.session import Session
from tensorcli.cli.shared import common_options, completing, input_argument, sorted_out
from tensorcli.errors import TensorError
from tensorcli.jobs import Job
from tensorcli.report import differences
from tensorcli.report.text import complain


@with_examples(
    "compare",
    "before.npy after.h5:result",
    "fp32.h5 int8.h5 --rtol 1e-3 --atol 1e-5 -o layers.csv",
    "shard_*.npy merged.h5 --concat 0",
)
@input_argument("inputs", "A...", many=True)
@input_argument("second", "B")
@click.option("--rtol", metavar="R", default="0", help="Tolerance relative to B. Default: 0.")
@click.option("--atol", metavar="T", default="0", help="Absolute tolerance. Default: 0.")
@click.option(
    "-o", "--output", metavar="OUT", shell_complete=completing("files"), help="Write the table to a .csv file instead."
)
@click.option("--dtype", hidden=True)
@click.option("--compress", hidden=True)
@common_options(without=("output", "dtype", "compress"))
def command(inputs: tuple[str, ...], second: str, **given: Any) -> int:
    """Find where arrays, or files of arrays, differ.

    Values match if |a - b| <= T + R |b|, or if both are NaN. Two .npz or HDF5 files, or groups, are paired name by
    name. Several A must be joined with --concat or --stack.

    The status is 0 if everything matches, 1 if values, shapes or names differ, and 2 if anything could not be compared.
    """
    common, reading, tolerances = sorted_out(given)
    if common.dtype is not None or common.compress is not None:
        raise TensorError("compare gives a table, not an array, so it takes neither --dtype nor --compress")
    first, second = specs.expanded(inputs), specs.single(second, "second input")
    specs.check_streams([*first, second], common.benchmarks)
    label = f"{first[0]}{' ...' * (len(first) > 1)} and {second}"
    with Session(common) as session:

        def prepare() -> list[comparing.Pair]:
            return comparing.prepare_pairs(first, second, reading, memory=session.memory, **tolerances)

        def jobs_of(pairs: list[comparing.Pair]) -> list[Job]:
            return [pair.job for pair in pairs if pair.job]

        pairs = prepare()
        session.monitor.lap("open")
        table_file = None
        if common.output is not None:
            from tensorcli.formats.write.table import TableFile

            table_file = TableFile(common.output, specs.whole_files([*first, second]), common.force)
        if common.explain:
            for job in jobs_of(pairs):
                session.explain("compare", job.sources[0].label, job, {})
            settled = [pair.known for pair in pairs if not pair.job]
            for known in settled:
                complain(f"no plan for {known.name}: {known.detail}")
            return FAILED if any(known.status == "unreadable" for known in settled) else DONE

        session.start()
        comparisons = comparing.Comparisons()
        for number, pair in enumerate(pairs):
            session.begin(pair.known.name, number, len(pairs))
            comparisons.append(comparing.run_pair(pair, session.executor, session.monitor))
        figures = None
        if common.benchmarks and jobs_of(pairs) and not comparisons.unreadable:
            from tensorcli.cli.bench import bench

            figures = bench(session, label, lambda: jobs_of(prepare()))
        session.progress.hide()
        if table_file:
            table_file.write(differences.rows(comparisons))
        if common.json:
            differences.print_json(comparisons, first[0], second, figures)
        elif not table_file:
            differences.show(comparisons, label)
        for comparison in comparisons.unreadable:
            complain(comparison.detail)
        session.summarize(differences.verdict(comparisons))
        session.conclude(1)
    return FAILED if comparisons.unreadable else DONE if comparisons.equal else DIFFERENT
