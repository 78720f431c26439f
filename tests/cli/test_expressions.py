"""`calc`, `--expr`, `--let`, `--where`, `--missing` and `--min-valid` on the command line, against NumPy and xarray."""

import io
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from cli.labels.fields import assert_alike, field, result_of, saved
from cli.running import finish, refusal, start, succeeds, tensorcli

A = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def computed(line):
    succeeds(f"{line} -o out.npy")
    return np.load("out.npy")


def save_scans(darks):
    """One file for each dark frame. It has as many frames as there are files, so that the two axes can be mixed up."""
    count = len(darks)
    frames = np.random.default_rng(0).integers(0, 1000, (count, count, 3, 4), np.uint16)
    for number, dark in enumerate(darks):
        with h5py.File(f"scan{number}.h5", "w") as file:
            file.update(frames=frames[number], dark=dark, line=dark[:, 0], gain=number + 2)
            file["exposure"] = np.arange(count) + 10 * number
    return frames.astype(np.int64)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("(x - b) / 2", (A - (A + 100)) / 2),
        ("-x", -A),
        ("-hypot(x, 0)", -A),
        ("-b + x", A - (A + 100)),
        ("3 < x <= 9", (A > 3) & (A <= 9)),
        ("where(x > 5, x, nan)", np.where(A > 5, A, np.nan)),
        ("x[1:] - b[:-1]", A[1:] - (A + 100)[:-1]),
    ],
)
def test_calc_gives_what_numpy_does(expression, expected):
    np.testing.assert_array_equal(computed(f"calc '{expression}' a.npy --let b=b.npy"), expected, strict=True)


def test_unsigned_differences_can_be_negative():
    np.savez("in.npz", frame=np.array([1, 5], "u2"), dark=np.array([3, 3], "u2"))
    assert computed("calc 'frame - dark' in.npz").tolist() == [-2, 2]


@pytest.mark.parametrize("memory", ["1K", "1M"])
def test_missing_comes_before_where_and_both_before_the_expression(memory):
    got = computed(f"reduce mean a.npy --missing 7,8 --where 'x < 20' --expr 'x * 2' --axes 0,2 --memory {memory}")
    want = np.ma.masked_where(np.isin(A, (7, 8)) | (A >= 20), A * 2).mean((0, 2))
    np.testing.assert_allclose(got, want, rtol=1e-6)


def test_too_few_cells_make_a_missing_result():
    got = computed("reduce sum a.npy --where 'x > 9' --axes 2 --min-valid 0.75")
    np.testing.assert_array_equal(got, np.where((A > 9).sum(2) >= 3, A.sum(2), np.nan))


def test_an_operand_may_come_from_standard_input():
    process = start("calc 'x - b' a.npy --let b=- -o -")
    ended = finish(process, Path("b.npy").read_bytes())
    assert (np.load(io.BytesIO(ended.out.encode("latin-1"))) == -100).all()


def test_names_come_from_the_file_and_the_result_has_no_units():
    data = saved(field())
    got = result_of("calc 'sst - orog * lat' in.nc").data
    assert_alike(got, data.sst - data.orog * data.lat)
    assert got.attrs == {"long_name": "sst - orog * lat"}


def test_an_operand_is_lined_up_by_names_and_coordinates():
    data = saved(field())
    normal = data.tas.mean("time")
    saved(normal.T.isel(lat=slice(None, None, -1)), "normal.nc")
    got = result_of("calc 'x - c' in.nc:tas --let c=normal.nc --sel lat=0:40 --slice time=1:3")
    assert_alike(got.tas, (data.tas - normal).isel(lat=slice(1, 4), time=slice(1, 3)))

    saved(normal.assign_coords(lon=normal.lon + 5), "shifted.nc")
    assert "their lon differs" in refusal("calc 'x - c' in.nc:tas --let c=shifted.nc")
    assert_alike(result_of("calc 'x - c' in.nc:tas --let c=shifted.nc --as-given", "given.nc").tas, data.tas - normal)


def test_one_date_gives_way_to_an_axis_of_dates():
    data = saved(field())
    saved(data.tas.isel(time=0), "first.nc")
    got = result_of("calc 'series - x' first.nc --let series=in.nc:tas")
    assert set(got.coords) == {"time", "lat", "lon"}
    assert_alike(got.tas.transpose(*data.tas.dims), data.tas - data.tas.isel(time=0, drop=True))


def test_each_array_of_a_whole_file_takes_its_namesake():
    data = saved(field())
    normals = saved(data.mean("time"), "normals.nc")
    got = result_of("calc 'x - c' in.nc --let c=normals.nc")
    for name in data.data_vars:
        assert_alike(got[name], data[name] - normals[name])


@pytest.mark.parametrize("names", ["tas", "tas,sst"])
def test_a_mask_needs_no_array_of_the_datas_name(names):
    data = saved(field())
    land = saved((data.orog > 100).rename("land"), "land.nc")
    got = result_of(f"convert in.nc --dataset {names} --where land.nc")
    for name in names.split(","):
        assert_alike(got[name], data[name].where(land))


@pytest.mark.parametrize("axis", ["time", "0", "-3"])
def test_named_arrays_are_joined_along_the_datas_axis(axis):
    data = field()
    saved(data.isel(time=slice(3)), "early.nc")
    saved(data.isel(time=slice(3, None)), "late.nc")
    got = result_of(f"calc 'x - sst + orog' late.nc:tas early.nc:tas --concat {axis}")
    assert_alike(got.tas, data.tas - data.sst + data.orog)


def test_each_layer_of_a_stack_meets_the_arrays_of_its_own_file():
    darks = np.arange(24).reshape(2, 3, 4)
    frames = save_scans(darks)
    got = computed("calc '(frames - dark) * gain + line[..., None]' scan0.h5 scan1.h5 --stack")
    want = [(frames[n] - darks[n]) * (n + 2) + darks[n][:, :1] for n in range(2)]
    np.testing.assert_array_equal(got, want)
    assert "make it the input" in refusal("calc 'x - frames' scan0.h5:dark scan1.h5:dark --stack")


def test_an_array_without_the_joined_axis_is_taken_once():
    dark = np.arange(12).reshape(3, 4)
    frames = np.concatenate(save_scans([dark, dark]))
    got = computed("calc '(frames - dark) * exposure[:, None, None]' scan0.h5 scan1.h5 --concat 0")
    np.testing.assert_array_equal(got, (frames - dark) * np.array([0, 1, 10, 11])[:, None, None])

    save_scans([dark, dark + 1])
    assert "scan0.h5:dark and scan1.h5:dark differ" in refusal("calc 'frames - dark' scan0.h5 scan1.h5 --concat 0")


def test_compare_applies_the_expression_to_a_and_the_mask_to_both():
    succeeds("compare a.npy b.npy --expr 'x + 100'")
    np.save("c.npy", np.where(A > 5, A, -1))
    succeeds("compare a.npy c.npy --where 'x > 5'")
    assert tensorcli("compare a.npy c.npy --where 'x > 4'").status == 1


def test_compare_passes_over_the_coordinates_of_whole_files():
    data = saved(field())
    saved(xr.where(data.orog > 100, data * 2, 0).transpose("time", ...), "doubled.nc")
    ended = succeeds("compare in.nc doubled.nc --expr 'x * 2' --where 'orog > 100' --json")
    assert "lat" in ended.out


def test_compare_takes_an_expression_of_names_as_one_array():
    data = saved(field())
    saved((data.sst - data.tas).rename("gap"), "gap.nc")
    succeeds("compare in.nc gap.nc --expr 'sst - tas'")


def test_explain_lists_the_steps():
    assert "sqrt" in succeeds("reduce sum a.npy --expr 'sqrt(x)' --explain").out


@pytest.mark.parametrize("option", ["--expr 'x - b' --let b=b.npy", "--where b.npy", "--weights b.npy"])
def test_an_output_does_not_replace_an_operand(option):
    assert "would overwrite an input" in refusal(f"reduce sum a.npy {option} -o b.npy")
    assert (np.load("b.npy") == A + 100).all()


def test_an_unused_name_is_noted():
    assert "no expression uses it" in succeeds("calc x a.npy --let b=b.npy").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("calc a.npy 'x + 1'", "the expression comes first"),
        ("calc 'x ^ 2' a.npy", "write ** for a power"),
        ("calc 'mean(x)' a.npy", "there is no function 'mean'"),
        ("calc 'tass - 1' in.nc", "Did you mean 'tas'?"),
        ("calc 'x - b' a.npy --let b", "--let takes NAME=INPUT"),
        ("calc x a.npy --let x=b.npy", "that name is taken"),
        ("calc 'x - c' in.nc:tas --let c=in.nc", "holds 3 numeric arrays"),
        ("calc 'x - c' a.npy --let c=in.nc:orog", "do not broadcast"),
        ("convert in.nc:orog --where 'tas > 0'", "has cells that in.nc:orog"),
        ("convert a.npy --where absent.npy", "absent.npy: no such file"),
        ("convert - --where -", "standard input can be read only once"),
        ("compare a.npy b.npy --where -", "both sides need it"),
        ("compare - b.npy --expr 'x - c' --let c=-", "given twice"),
        ("reduce sum a.npy --min-valid 50", "a share from 0 to 1"),
    ],
)
def test_mistakes_are_explained(line, message):
    if "in.nc" in line:
        saved(field())
    assert message in refusal(line)
