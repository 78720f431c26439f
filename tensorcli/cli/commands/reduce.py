import os
from typing import Any

import click

from tensorcli.cli.batch import run_batch
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.shared import axes_option, common_options, flag, inputs_argument, note_ignored, op_argument
from tensorcli.ops.reductions import RESULT_TYPES, op_names


@with_examples(
    "reduce",
    "max scan.h5:/entry/frames --axes 0 -o projection.png",
    "mean,std train_*.npy --concat 0 --keep-axes -1",
    "mean weather.nc --dataset t2m --axes time -o mean.h5",
    "l2 runs/*.npy --axes -1 -o 'norms/{stem}.npy'",
)
@op_argument("OP[,OP...]", "reduce_ops")
@inputs_argument
@axes_option("--axes", "--axis", "axes", help="Axes to reduce, by number or name. Default: all.")
@axes_option("--keep-axes", help="Axes to keep; the others are reduced.")
@flag("--keepdims", help="Leave reduced axes in place, with length 1.")
@flag("--noop-with-empty-axes", help="Without axes, reduce over none instead of all.")
@flag("--to-end", help="Reduce from the one axis in --axes through the last.")
@click.option("--coeff", metavar="C", help="Multiply the result by C.")
@click.option("--ddof", metavar="N", help="var and std divide by the count less N. Default: 0.")
@click.option("--skip-nan/--no-skip-nan", default=None, help="Leave NaNs out. Default: only for NetCDF missing values.")
@common_options()
def command(op: str, inputs: tuple[str, ...], **given: Any) -> int:
    """Sums, means, extremes and more over any axes.

    OP is sum, mean, max, min, prod, sum_square, l1, l2, log_sum, log_sum_exp, all, any, var, std, argmax or argmin.
    Several ops share one read of the data.

    INPUT is FILE, FILE:NAME, or - for a .npy stream. Several are taken in turn, unless joined by --concat or --stack.
    """
    ops = op_names(op)
    if inputs[0].lower() in RESULT_TYPES and not os.path.lexists(inputs[0]):
        raise click.UsageError(f"put commas between ops, as in {op},{inputs[0]}.")
    if given["ddof"] is not None and not {"var", "std"} & set(ops):
        note_ignored("--ddof", "only var and std use it", given["quiet"])
    return run_batch("reduce", inputs, {}, {"op": ops, **given})
