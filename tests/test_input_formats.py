"""Files as other programs write them."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from support import blobs, run_python, write_hdf5

import hpcclust as hc
from hpcclust.data.columns import classes_of

ROWS = blobs(50, 4, 3)
NAMES = ["a", "b", "c", "d"]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("hpcclust.data.table.PIECE_VALUES", 28)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


def assert_loads(expected, *arguments, names=None, **options):
    data = hc.load(*arguments, **options)
    np.testing.assert_array_equal(data.local_rows(), expected)
    if names:
        assert data.source.schema.names == names
    return data


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8", ">i2", "u1", "i8", "?"])
@pytest.mark.parametrize("storage", [{}, {"chunks": (7, 3), "compression": "gzip", "shuffle": True}])
def test_types_and_storage(path, dtype, storage):
    rows = np.abs(ROWS * 9).astype(dtype)
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("x", data=rows, **storage)
    assert assert_loads(rows, path).dtype == (np.float32 if dtype in ("f4", "f2") else np.float64)
    assert_loads(rows.T, path, transpose=True)
    assert_loads(rows[:, [3, 1]], path, columns=[-1, "1"])


def test_one_and_three_dimensions(path):
    assert_loads(ROWS[:, :1], write_hdf5(path, x=ROWS[:, 0]))
    assert_loads(ROWS, write_hdf5(path, x=ROWS.reshape(50, 2, 2), y=ROWS[:, 0]))


def test_the_choice_of_a_dataset(path):
    write_hdf5(path, x=ROWS, y=ROWS[:9], words=np.array([b"a"]), z=ROWS * 1j)
    with pytest.raises(hc.InputError, match=r"--dataset.*/x \(50 x 4\), /y \(9 x 4\)$"):
        hc.load(path)
    with pytest.raises(hc.InputError, match="'words' is not a numeric dataset"):
        hc.load(path, "words")
    assert_loads(ROWS[:9], path, "y")


def test_a_virtual_dataset_and_its_lost_source(path, tmp_path):
    layout = h5py.VirtualLayout(ROWS.shape, ROWS.dtype)
    for part in (0, 1):
        write_hdf5(tmp_path / f"{part}.h5", x=ROWS[25 * part :][:25])
        layout[25 * part : 25 * part + 25] = h5py.VirtualSource(f"{part}.h5", "x", (25, 4))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
    assert_loads(ROWS, path)
    (tmp_path / "1.h5").unlink()
    with pytest.raises(hc.InputError, match="1.h5 is missing"):
        hc.load(path)


def test_matlab_is_read_as_matlab_shows_it(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values, kind in (("x", ROWS, "double"), ("y", np.arange(50)[:, None] % 3, "char")):
            file.create_dataset(name, data=values.T).attrs["MATLAB_class"] = np.bytes_(kind)
    data = assert_loads(ROWS, path, truth="y")
    np.testing.assert_array_equal(classes_of(data, "truth")[0], np.arange(50) % 3)
    assert_loads(ROWS.T, path, transpose=True)


def test_netcdf_is_unpacked_and_its_fill_values_are_missing(path):
    packed = np.arange(200, dtype="i2").reshape(50, 4)
    packed[3, 1], packed[8, 0] = -999, 5000
    with h5py.File(path, "w") as file:
        file.create_dataset("t", data=packed).attrs.update(
            _FillValue=np.int16(-999), valid_max=np.int16(4000), scale_factor=0.5, add_offset=273.0
        )
        file.create_dataset("time", data=np.arange(50.0)).make_scale("time")
        file["time"].attrs["bounds"], file["time_bnds"] = "time_bnds", np.zeros((50, 2))
    with pytest.raises(hc.InputError, match="row 3 .*column '1': the value is missing"):
        hc.load(path)
    assert_loads(np.delete(packed, [3, 8], axis=0) * 0.5 + 273, path, missing="drop")


def test_records_in_hdf5_and_npy(path, tmp_path):
    records = np.zeros(50, [("name", "S8"), ("n", ">i2"), ("xyz", "f8", (3,))])
    records["name"], records["n"], records["xyz"] = [b"r%d" % i for i in range(50)], range(50), ROWS[:, :3]
    np.save(tmp_path / "data.npy", records)
    for file in (write_hdf5(path, table=records), tmp_path / "data.npy"):
        data = assert_loads(np.c_[:50, ROWS[:, :3]], file, names=["n", "xyz[0]", "xyz[1]", "xyz[2]"])
        assert list(data.source.ids(4, 6)) == ["r4", "r5"]
    assert_loads(ROWS[:, :3], path, "table/xyz")


def test_a_pandas_table(path):
    records = np.zeros(50, [("index", "i8"), ("values_block_0", "f8", (3,)), ("b", "f8"), ("when", "i8")])
    records["index"], records["values_block_0"], records["b"] = (
        range(100, 150),
        ROWS[:, [0, 2, 3]],
        ROWS[:, 1],
    )
    with h5py.File(path, "w") as file:
        table = file.create_dataset("frame/table", data=records)
        table.parent.attrs["pandas_type"], table.attrs["when_dtype"] = "frame_table", "datetime64[ns]"
        table.parent.attrs["non_index_axes"] = np.bytes_(pickle.dumps([(1, [*NAMES, "when"])], 0))
        for member, names in (("values_block_0", ["a", "c", "d"]), ("b", ["b"]), ("when", ["when"])):
            table.attrs[f"{member}_kind"] = np.bytes_(pickle.dumps(names, 0))
    assert list(assert_loads(ROWS, path, names=NAMES).source.ids(0, 2)) == [100, 101]

    with h5py.File(path, "r+") as file:
        file["frame/table"].attrs["b_kind"] = np.bytes_(f"cos\nmkdir\n(V{path.parent}/ran\ntR.")
    assert hc.load(path).n_columns == 4
    assert not (path.parent / "ran").exists()


def test_a_pandas_frame_in_the_fixed_format(path):
    with h5py.File(path, "w") as file:
        frame = file.create_group("frame")
        frame.attrs.update(pandas_type="frame", nblocks=2)
        frame.update(axis0=np.array(NAMES, "S"), axis1=np.arange(50))
        frame.update(block0_items=np.array([b"a", b"d"]), block0_values=ROWS[:, [0, 3]])
        frame.update(block1_items=np.array([b"b", b"c"]), block1_values=ROWS[:, 1:3])
    assert_loads(ROWS, path, names=NAMES)


def test_sparse_anndata_with_its_annotations(path):
    rows = np.where(ROWS > 0, ROWS, 0)
    matrix = scipy.sparse.csr_array(rows)
    with h5py.File(path, "w") as file:
        file.update({f"X/{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")})
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": rows.shape})
        file.update(
            {"var/_index": NAMES, "obs/_index": [f"cell{i}" for i in range(50)], "obsm/X_pca": ROWS[:, :2]}
        )
        file.update({"obs/type/codes": np.arange(50) % 3 - 1, "obs/type/categories": ["T", "B"]})
    data = assert_loads(rows, path, names=NAMES, truth="type")
    codes, names = classes_of(data, "truth")
    assert (list(codes[:3]), names) == ([-1, 1, 0], ["B", "T"])
    assert list(assert_loads(ROWS[:, :2], path, "obsm/X_pca").source.ids(1, 2)) == ["cell1"]


def test_npy(tmp_path):
    path = tmp_path / "data.npy"
    for rows in (ROWS, np.asfortranarray(ROWS), ROWS.astype(">f4")):
        np.save(path, rows)
        assert_loads(rows, path)
        assert_loads(rows.T, path, transpose=True)
    np.save(path, ROWS.astype(object))
    with pytest.raises(hc.InputError, match="array of numbers"):
        hc.load(path)


def test_parquet(tmp_path):
    path = tmp_path / "data.parquet"
    frame = pd.DataFrame({"a": ROWS[:, 0], "v": list(ROWS[:, 1:]), "kind": pd.Categorical(["x", "y"] * 25)})
    frame.set_axis([f"r{i}" for i in range(50)]).to_parquet(path, row_group_size=9)
    data = assert_loads(ROWS, path, names=["a", "v[0]", "v[1]", "v[2]"], truth="kind")
    assert (list(data.source.ids(8, 10)), classes_of(data, "truth")[1]) == (["r8", "r9"], ["x", "y"])
    frame.assign(a=frame.a.where(frame.index != 20)).to_parquet(path)
    with pytest.raises(hc.InputError, match="row 20 .*column 'a'"):
        hc.load(path)


def test_a_workbook_with_a_title_and_two_sheets(tmp_path):
    path, frame = tmp_path / "data.xlsx", pd.DataFrame(ROWS.round(3), columns=NAMES)
    with pd.ExcelWriter(path) as book:
        frame.to_excel(book, sheet_name="Good", index=False, startrow=2, startcol=1)
        book.sheets["Good"]["B1"] = "Sales, 2024"
        frame.assign(b=frame.b.where(frame.index != 4)).to_excel(
            book, sheet_name="Bad", index=False, startrow=2
        )
    assert_loads(frame, path, "Good", names=NAMES)
    with pytest.raises(hc.InputError, match="--dataset.*'Good', 'Bad'"):
        hc.load(path)
    with pytest.raises(hc.InputError, match="sheet 'Bad', row 8, column 'b'"):
        hc.load(path, "Bad")


def test_several_files_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(ROWS, columns=NAMES)
    frame[:20].to_csv(tmp_path / "part2.csv", index=False)
    frame[20:][NAMES[::-1]].to_parquet(tmp_path / "part10.parquet")
    assert_loads(ROWS, tmp_path / "part*", names=NAMES)
    hc.convert(tmp_path / "part*", tmp_path / "all.h5")
    assert_loads(ROWS, tmp_path / "all.h5", names=NAMES)
    frame[["a", "b"]].to_csv(tmp_path / "part11.csv", index=False)
    with pytest.raises(hc.InputError, match="part11.csv .*column 'c'"):
        hc.load(tmp_path / "part*")


@pytest.mark.parametrize("suffix", ["h5", "npy", "parquet", "xlsx", "csv.gz"])
def test_a_file_cut_short_is_refused(tmp_path, suffix):
    path, frame = tmp_path / f"data.{suffix}", pd.DataFrame(ROWS, columns=NAMES)
    writers = {"npy": lambda to: np.save(to, ROWS), "h5": lambda to: write_hdf5(to, x=ROWS)}
    (writers | {"parquet": frame.to_parquet, "xlsx": frame.to_excel, "csv.gz": frame.to_csv})[suffix](path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(hc.InputError, match="cannot read .*data"):
        hc.load(path)


@pytest.mark.parametrize(
    ("shape", "n_clusters", "limit"),
    [((10**6, 10**9), 2, "1,000,000"), ((10**9, 10**4), 10**5, "134,217,728")],
)
def test_limits_are_met_before_any_row_is_read(path, monkeypatch, shape, n_clusters, limit):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", shape, "f4", chunks=(10, 10))
    monkeypatch.delattr("hpcclust.io.arrays.ArrayTable.numbers")
    monkeypatch.delattr("hpcclust.data.table.Table.numbers")
    with pytest.raises(hc.InputError, match=f"limit .*{limit}"):
        hc.load(path, n_clusters=n_clusters, scale="standard")


def test_hdf5_needs_no_other_reader(path):
    script = "import sys, hpcclust as hc; hc.load(sys.argv[1]); print(*sys.modules)"
    modules = run_python("-c", script, write_hdf5(path, x=ROWS)).stdout.split()
    assert "h5py" in modules
    assert not {"duckdb", "pyarrow", "python_calamine", "matplotlib", "jinja2"} & set(modules)
