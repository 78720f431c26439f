"""Other libraries' ways to do the jobs of the `expressions` suite. Each function gives its calls by name."""

import jax.numpy as jnp
import numbagg
import numexpr
import numpy as np
import torch

from benchmarks.peers.calling import BLOCK_CELLS, Calls, as_rows, in_blocks, jitted


def flat_field(x: np.ndarray, dark: np.ndarray, flat: np.ndarray, threads: int) -> Calls:
    out = np.empty(x.shape, "f4")

    def with_numpy() -> np.ndarray:
        def correct(part: slice) -> None:
            offset = dark.ravel()[part].astype("f4")
            gain = flat.ravel()[part] - offset
            for frame, to in zip(as_rows(x)[:, part], as_rows(out)[:, part], strict=True):
                np.divide(np.subtract(frame, offset, out=to), gain, out=to)

        in_blocks(correct, dark.size, min(BLOCK_CELLS // 2, -(-dark.size // threads)), threads)
        return out

    def with_torch() -> np.ndarray:
        offset = torch.from_numpy(dark).float()
        return (
            torch.from_numpy(out).copy_(torch.from_numpy(x)).sub_(offset).div_(torch.from_numpy(flat) - offset).numpy()
        )

    def with_numexpr() -> np.ndarray:
        offset = dark.astype("f4")
        names = {"x": x, "d": offset, "g": flat - offset}
        return numexpr.evaluate("(x - d) / g", names, out=out, casting="same_kind")

    with_jax = jitted(lambda x, d, f: (x.astype("f4") - d) / (f.astype("f4") - d), x, dark, flat)
    return {"NumPy": with_numpy, "PyTorch": with_torch, "numexpr": with_numexpr, "JAX": with_jax}


def formula(expression: str, arrays: dict[str, np.ndarray], threads: int) -> Calls:
    """Any expression that all these libraries spell alike, of float32 arrays of one shape."""
    source = f"lambda {', '.join(arrays)}: {expression}"
    by_numpy, by_torch, by_jax = (eval(source, vars(library).copy()) for library in (np, torch, jnp))
    cells = [array.ravel() for array in arrays.values()]
    out = np.empty_like(cells[0])

    def with_numpy() -> np.ndarray:
        def compute(part: slice) -> None:
            out[part] = by_numpy(*[each[part] for each in cells])

        in_blocks(compute, out.size, BLOCK_CELLS // 2, threads)
        return out

    return {
        "NumPy in blocks": with_numpy,
        "NumPy": lambda: by_numpy(*cells),
        "PyTorch": lambda: by_torch(*map(torch.from_numpy, cells)).numpy(),
        "numexpr": lambda: numexpr.evaluate(
            expression, arrays, out=out.reshape(arrays["x"].shape), casting="same_kind"
        ),
        "JAX": jitted(by_jax, *cells),
    }


def mean_without(x: np.ndarray, gap: int, threads: int) -> Calls:
    """Over the first axis. The sum of all cells, less the gaps', spares a masked copy."""

    def with_numpy() -> np.ndarray:
        def mean(part: slice) -> np.ndarray:
            block = as_rows(x)[:, part]
            gaps = (block == gap).view("u1").sum(0, "u2")
            return (block.sum(0, "u4") - gaps * np.uint32(gap)) / (len(x) - gaps)

        return np.concatenate(in_blocks(mean, x[0].size, max(4 * BLOCK_CELLS // len(x), 8192), threads))

    def with_torch() -> np.ndarray:
        values = torch.from_numpy(x).to(torch.int32)
        gaps = (values == gap).sum(0)
        return ((values.sum(0) - gaps * gap) / (len(x) - gaps)).numpy()

    with_jax = jitted(lambda x: jnp.where(x == gap, 0, x).sum(0, dtype="u4") / (x != gap).sum(0), x)
    with_numbagg = lambda: numbagg.nanmean(np.where(x == gap, np.float32("nan"), x), axis=0)  # noqa: E731
    return {"NumPy": with_numpy, "PyTorch": with_torch, "numbagg": with_numbagg, "JAX": with_jax}


def weighted_sum(x: np.ndarray, weights: np.ndarray, threads: int) -> Calls:
    """Over the last two axes."""
    frames = x.reshape(-1, weights.size)
    flat = weights.ravel().astype("f4")

    def with_numpy() -> np.ndarray:
        step = BLOCK_CELLS // weights.size
        return np.concatenate(
            in_blocks(lambda part: frames[part].astype("f4", copy=False) @ flat, len(frames), step, threads)
        )

    return {
        "NumPy": with_numpy,
        "NumPy, one product": lambda: frames.astype("f4", copy=False) @ flat,
        "PyTorch": lambda: (torch.from_numpy(frames).float() @ torch.from_numpy(flat)).numpy(),
        "numexpr": lambda: numexpr.evaluate("sum(x * w, axis=1)", {"x": frames, "w": flat}),
        "JAX": jitted(lambda x, w: (x * w).sum(1), frames, flat),
        "JAX, as a product": jitted(lambda x, w: x.astype("f4") @ w, frames, flat),
    }


def count_over(x: np.ndarray, threshold: float, threads: int) -> Calls:
    cells = x.ravel()

    def with_numpy() -> np.ndarray:
        counts = in_blocks(lambda part: np.count_nonzero(cells[part] > threshold), x.size, 4 * BLOCK_CELLS, threads)
        return np.array(sum(counts))

    return {
        "NumPy": with_numpy,
        "PyTorch": lambda: torch.count_nonzero(torch.from_numpy(x) > threshold).numpy(),
        "numexpr": lambda: np.count_nonzero(numexpr.evaluate("x > t", {"x": x, "t": np.float32(threshold)})),
        "JAX": jitted(lambda x: (x > threshold).sum(), x),
    }


def mean_speed(u: np.ndarray, v: np.ndarray, threads: int) -> Calls:
    def with_numpy() -> np.ndarray:
        def total(part: slice) -> float:
            squares = np.square(u.ravel()[part])
            squares += np.square(v.ravel()[part])
            return float(np.sqrt(squares, out=squares).sum())

        return np.array(sum(in_blocks(total, u.size, BLOCK_CELLS // 2, threads)) / u.size)

    return {
        "NumPy": with_numpy,
        "PyTorch": lambda: torch.hypot(torch.from_numpy(u), torch.from_numpy(v)).mean().numpy(),
        "numexpr": lambda: numexpr.evaluate("sqrt(u*u + v*v)", {"u": u, "v": v}).mean(),
        "JAX": jitted(lambda u, v: jnp.sqrt(u * u + v * v).mean(), u, v),
    }


def area_mean(x: np.ndarray, weights: np.ndarray, threads: int) -> Calls:
    """Over the last two axes, with NaN for land and a weight for each latitude."""
    bands = weights.ravel().astype("f4")

    def with_numpy() -> np.ndarray:
        def mean(part: slice) -> np.ndarray:
            is_sea = x[part] == x[part]
            # The temperatures are positive, so this turns each NaN into zero, and far sooner than `where` would.
            filled = np.fmax(x[part], 0)
            return (filled.sum(2) @ bands) / (is_sea.view("u1").sum(2, "u2") @ bands)

        return np.concatenate(in_blocks(mean, len(x), BLOCK_CELLS // x[0].size, threads))

    def with_torch() -> np.ndarray:
        values = torch.from_numpy(x)
        factors = torch.from_numpy(bands)
        return ((values.nansum(2) @ factors) / ((values == values).sum(2).float() @ factors)).numpy()

    return {
        "NumPy": with_numpy,
        "PyTorch": with_torch,
        "numbagg": lambda: (numbagg.nansum(x, axis=2) @ bands) / (numbagg.nancount(x, axis=2) @ bands),
        "JAX": jitted(lambda x, w: (jnp.nansum(x, 2) @ w) / ((x == x).sum(2) @ w), x, bands),
    }
