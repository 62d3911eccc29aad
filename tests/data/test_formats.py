"""The same rows give the same result in every format, and a copy of each lacks just the rows that were asked."""

import gzip
import shutil
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

from backdoor_theory import InputError, errors
from backdoor_theory.validation import as_array
from empirics.data import read_data, tables
from empirics.data.options import check_outputs
from empirics.data.writing import write_without

CASES = Path(__file__).with_name("cases")
REFERENCE = np.loadtxt(CASES / "reference.csv", delimiter=",", skiprows=1)
X, Y = REFERENCE[:, :3], REFERENCE[:, 3].astype(int)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(label=Y)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_reference(data, rows=slice(None), target=1):
    np.testing.assert_array_equal(as_array("x", data.features.values), X[rows])
    np.testing.assert_array_equal(data.labels.positive(target), Y[rows] == 1)


def workbook(name):
    with pd.ExcelWriter(name, engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["The label is in the next sheet"]}).to_excel(book, sheet_name="Notes")
        FRAME.astype({"b": str}).to_excel(book, sheet_name="Data", startrow=2, startcol=1)


def copied(name):
    shutil.copy(CASES / name, name)


WRITERS = {
    "reference.csv.gz": copied,
    "reference.libsvm": copied,
    "reference.arff": copied,
    "r_row_names.tsv": copied,
    "list_column.csv": copied,
    "a.CSV": FRAME.to_csv,
    "a.csv.bz2": FRAME.to_csv,
    "a.csv.xz": FRAME.to_csv,
    "a.libsvm.gz": lambda name: Path(name).write_bytes(gzip.compress((CASES / "reference.libsvm").read_bytes())),
    "a.jsonl": lambda name: FRAME.to_json(name, orient="records", lines=True),
    "a.xlsx": workbook,
    "a.parquet": lambda name: duckdb.from_df(FRAME).write_parquet(name),
    "lists.parquet": lambda name: duckdb.from_df(FRAME).project("[a, b, c] AS e, label").write_parquet(name),
    "a.npz": lambda name: np.savez(name, embeddings=X, Label=Y),
}


@pytest.mark.parametrize(("name", "write"), WRITERS.items(), ids=WRITERS)
def test_every_format_reads_and_copies_like_the_reference(name, write):
    write(name)
    before = Path(name).read_bytes()
    assert_reference(data := read_data(name, label="label"))
    write_without(data, [0, 7, 59], Path(f"copy_{name}"))
    assert_reference(read_data(f"copy_{name}", label="label"), np.delete(np.arange(60), [0, 7, 59]))
    assert Path(name).read_bytes() == before


def test_a_zip_with_one_table():
    FRAME.to_csv("a.csv.zip")
    assert_reference(read_data("a.csv.zip", label="label"))


@pytest.mark.parametrize("labels", ["y.npy", "y.csv", "y.txt"])
@pytest.mark.parametrize("features", ["x.npy", "csr.npz", "coo.npz"])
def test_arrays_with_a_file_of_labels(features, labels):
    np.save("x.npy", X)
    sparse.save_npz("csr.npz", sparse.csr_matrix(X))
    sparse.save_npz("coo.npz", sparse.coo_array(X))
    np.save("y.npy", Y)
    FRAME.label.to_csv("y.csv")
    np.savetxt("y.txt", Y)
    assert_reference(data := read_data(features, label=labels))
    assert sparse.issparse(data.features.values) == features.endswith(".npz")
    write_without(data, [0], Path("copy.npz"))
    assert_reference(read_data("copy.npz"), slice(1, None))


def test_images_keep_their_shape_and_incomplete_ones_can_be_dropped():
    images = np.ones((60, 4, 4, 3), np.float32)
    images[5, 1, 1, 1] = np.nan
    np.savez("a.npz", x=images, y=Y)
    data = read_data("a.npz", drop_missing=True)
    assert (data.features.layout.shape, data.features.values.shape, data.rows[5]) == ((4, 4, 3), (59, 48), 6)


def test_a_wide_libsvm_file_stays_sparse_and_needs_no_label():
    Path("a.svm").write_text("# a comment\n+1 1:2 5000000:1\n-1 7:3\n")
    data = read_data("a.svm")
    assert (data.features.values.shape, data.features.values.nnz, data.labels.names) == ((2, 5000000), 3, ["-1", "1"])


def test_parquet_lists_of_integers():
    duckdb.sql("SELECT [i, 2 * i] AS e, i % 2 AS label FROM range(9) t(i)").write_parquet("a.parquet")
    features = read_data("a.parquet", label="label").features
    assert (features.layout.names, features.values.tolist()) == (["e[0]", "e[1]"], [[i, 2 * i] for i in range(9)])


@pytest.mark.parametrize("name", ["t[1].parquet", "t?.parquet", "t*.parquet", "it's.parquet", "a=9/t.parquet"])
def test_a_parquet_name_means_that_file_alone(name):
    Path("a=9").mkdir()
    duckdb.from_df(FRAME.assign(a=0.0)).write_parquet("t1.parquet")
    duckdb.from_df(FRAME).write_parquet("real")
    assert_reference(read_data(shutil.move("real", name), label="label"))


def test_a_class_may_be_called_na():
    data = read_data(CASES / "class_named_NA.csv", label="label")
    assert_reference(data, target="NA")


def test_categories_are_one_hot():
    features = read_data(CASES / "category_column.csv", label="label").features
    colours = pd.get_dummies(pd.read_csv(CASES / "category_column.csv").colour)
    np.testing.assert_array_equal(features.values, np.c_[X, colours])


def test_a_column_number_needs_a_table_without_a_header():
    for name, cause in [("no_header.csv", "set --no-header"), ("with_header.csv", "one of these names")]:
        with pytest.raises(InputError, match=cause):
            read_data(CASES / name, label="3")
    numbered = read_data(CASES / "no_header.csv", label="3", no_header=True)
    named = read_data(CASES / "with_header.csv", label="label")
    np.testing.assert_array_equal(numbered.features.values, named.features.values)
    np.testing.assert_array_equal(numbered.labels.codes, named.labels.codes)


def test_two_common_spellings_need_a_decision():
    with pytest.raises(InputError, match="Which is meant"):
        read_data(CASES / "letter_case.csv", label="letter")
    assert read_data(CASES / "letter_case.csv", label="letter", spellings="distinct").labels.names == ["Q", "R", "q"]


@pytest.mark.parametrize("text", ["", "cat,train\ndog,test\n" * 30, "0,cat\n1,\n2,dog\n"])
def test_a_label_file_with_more_or_less_than_labels(text):
    np.save("x.npy", X)
    Path("y.csv").write_text(text)
    with pytest.raises(InputError, match="one label on each line"):
        read_data("x.npy", label="y.csv")


def test_nothing_is_unpickled():
    np.savez("a.npz", x=X, y=Y.astype(object))
    with pytest.raises(InputError, match="Object arrays"):
        read_data("a.npz")
    with pytest.raises(InputError, match=r"PyTorch files are not read.*torch.load\('a.pt'\)"):
        read_data(shutil.move("a.npz", "a.pt"), label="label")


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 and \xff then nothing"])
@pytest.mark.parametrize("name", [*WRITERS, "a.npy", "a.zip", "a.xls", "a.ods"])
def test_a_broken_file_is_named(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_data(name, label="label")


def test_the_limit_of_an_array_is_read_from_its_header():
    with zipfile.ZipFile("a.npz", "w") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**7, 768)})
    with pytest.raises(InputError, match="10,000,000 rows of 768 features are past the limit"):
        read_data("a.npz")


@pytest.mark.parametrize(("name", "write"), WRITERS.items(), ids=WRITERS)
def test_the_limit_holds_in_every_format(name, write, monkeypatch):
    write(name)
    monkeypatch.setattr(errors, "MAX_VALUES", 170)
    monkeypatch.setattr(tables, "MAX_SHEET_CELLS", 170)
    with pytest.raises(InputError, match="the limit of 170"):
        read_data(name, label="label")


def test_text_stays_text_in_a_copy_of_a_workbook():
    book = openpyxl.Workbook()
    for row in [["a", "label"], *[[1.5, "=1+1"], [2.5, "007"]] * 3]:
        book.active.append(row)
    for cell in book.active["B"]:
        cell.data_type = "s"
    book.save("a.xlsx")
    data = read_data("a.xlsx", label="label")
    write_without(data, [5], Path("copy.xlsx"))
    cells = openpyxl.load_workbook("copy.xlsx").active["B"][1:3]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), ("007", "s")]
    write_without(data, range(2, 6), Path("copy.csv"))
    assert Path("copy.csv").read_text() == "a,label\n1.5,'=1+1\n2.5,007\n"
    with pytest.raises(InputError, match=r"must be a \.csv or \.xlsx"):
        write_without(data, [], Path("copy.parquet"))


def test_no_output_replaces_an_input_or_another_output():
    FRAME.to_csv("a.csv")
    Path("hard.html").hardlink_to("a.csv")
    Path("soft.html").symlink_to("a.csv")
    Path("here").symlink_to(".")
    for outputs in [["a.csv"], ["hard.html"], ["soft.html"], ["here/a.csv"], ["r.html", "here/R.html"]]:
        with pytest.raises(InputError, match="used twice"):
            check_outputs(map(Path, outputs), [Path("a.csv"), None, "label"])
    with pytest.raises(InputError, match="used twice"):
        write_without(read_data("a.csv", label="label"), [0], Path("hard.html"))
    check_outputs([Path("r.html"), None], [Path("a.csv")])
