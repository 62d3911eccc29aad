"""A table as people save it must read like the clean one, or be refused with the cause."""

import shutil
import zipfile

import duckdb
import numpy as np
import pandas as pd
import pytest

from backdoor_theory import InputError
from empirics.exposure import files
from empirics.exposure.sample import Sample
from empirics.exposure.tables import Dialect

X = np.c_[np.arange(30) % 7 + 0.5, np.arange(30) * 2.25 - 9]
LABELS = ["cat", "dog"] * 15
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(kind=LABELS)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(path, label="kind", ignore=(), **dialect):
    return Sample.of(*files.read_sample(path, label, ignore, Dialect(**dialect)))


def saved(folder, text, encoding="utf-8"):
    path = folder / "table.csv"
    path.write_bytes(text.encode(encoding))
    return path


def assert_clean(sample):
    np.testing.assert_array_equal(sample.x, X)
    assert [sample.classes[code] for code in sample.codes] == LABELS


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons with points": CLEAN.replace(",", ";"),
    "decimal commas, mark and CRLF": "\ufeff" + EUROPEAN.replace("\n", "\r\n"),
    "title": "Pets by kind, 2024, final\n\n" + EUROPEAN,
    "padded title": "Kind,,\nExported today,,\n,,\n" + CLEAN,
    "blank rows": CLEAN.replace("dog\n", "dog\n\n,,\n  \n", 2) + "\n\n",
    "index": FRAME.to_csv(),
    "shuffled index": FRAME.set_axis(np.arange(30) * 7 % 30).to_csv(),
    "named index": FRAME.set_axis(np.arange(30) + 101).to_csv(index_label="ID"),
    "trailing separators": EUROPEAN.replace("\n", ";\n"),
    "case and spaces": CLEAN.replace("a,b,kind", " a , b, KIND ").replace("dog", " Dog ", 3).replace(".5,", ".5 , "),
    "quotes": FRAME.to_csv(index=False, quoting=1),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_reads_like_the_clean_table(tmp_path, text):
    sample = read(saved(tmp_path, text))
    assert_clean(sample)
    assert sample.features == ["a", "b"]


REFUSED = {
    "row 3, column 'a' is missing": CLEAN.replace("\n1.5,", "\n,", 1),
    "row 5, column 'a' is missing": "Title\n\n" + CLEAN.replace("\n1.5,", "\nNA,", 1),
    "row 2, column 'b' is inf": CLEAN.replace("-9.0", "inf"),
    "'about 1' in row 3, column 'a'": CLEAN.replace("\n1.5,", "\nabout 1,", 1),
    "'#1' in row 32": CLEAN + "#1,2,cat\n",
    "'1.234' in row 32, column 'a'": EUROPEAN + "1.234;2;cat\n",
    "'0,5' in row 2, column 'a'.*--decimal": EUROPEAN.replace(";", "\t"),
    "label in row 32, column 'kind' is missing": CLEAN + "1,2\n",
    "3 fields in line 32, saw 4": CLEAN + "1,2,cat,4\n",
    "more cells than the header": CLEAN.replace("cat\n", "cat,4\n"),
    "No column is called 'kind'": CLEAN.replace("kind", "sort"),
    "2 columns are called 'kind'": CLEAN.replace("a,b", "a,kind"),
    "no rows under the header": "a,b,kind\n",
    "no rows to read": "",
    "two classes": CLEAN.replace("dog", "CAT"),
}


@pytest.mark.parametrize(("cause", "text"), REFUSED.items(), ids=REFUSED)
def test_names_the_cause(tmp_path, cause, text):
    with pytest.raises(InputError, match=cause):
        read(saved(tmp_path, text))


def test_options_settle_what_detection_cannot(tmp_path):
    assert_clean(read(saved(tmp_path, EUROPEAN.replace(";", "\t")), decimal=","))
    assert_clean(read(saved(tmp_path, CLEAN.replace(",", " ")), sep=" "))
    assert_clean(read(saved(tmp_path, "label,kind\n" + CLEAN), skip_rows=1))
    with pytest.raises(InputError, match="--encoding"):
        read(saved(tmp_path, CLEAN, "utf-16"))
    assert_clean(read(tmp_path / "table.csv", encoding="utf-16"))


def test_text_columns_are_named_until_ignored(tmp_path):
    path = saved(tmp_path, FRAME.assign(id=[f"pet {i}" for i in range(30)]).to_csv(index=False))
    with pytest.raises(InputError, match=r"'pet 0' in row 2, column 'id'.*--ignore"):
        read(path)
    assert_clean(read(path, ignore=[" ID"]))


def test_a_late_decimal_comma_counts(tmp_path):
    assert read(saved(tmp_path, "a;kind\n" + "1;0\n2;1,0\n" * 200 + "2,5;1\n")).x[-1, 0] == 2.5


@pytest.mark.parametrize("name", ["t[1].parquet", "t?.parquet", "t*.parquet", "it's.parquet", "a=9/t.parquet"])
def test_a_parquet_name_means_that_file_alone(tmp_path, name):
    (tmp_path / "a=9").mkdir()
    duckdb.from_df(FRAME.assign(a=0.0)).write_parquet(str(tmp_path / "t1.parquet"))
    duckdb.from_df(FRAME).write_parquet(str(tmp_path / "real"))
    assert_clean(read(shutil.move(tmp_path / "real", tmp_path / name)))


def test_a_parquet_column_of_embeddings(tmp_path):
    duckdb.from_df(FRAME).project("[a, b] AS embedding, kind").write_parquet(str(tmp_path / "t.parquet"))
    assert_clean(sample := read(tmp_path / "t.parquet"))
    assert sample.features == ["embedding[0]", "embedding[1]"]


def test_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=LABELS)
    np.savez(tmp_path / "b.npz", embeddings=X, kind=LABELS)
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", LABELS)
    FRAME.kind.to_csv(tmp_path / "y.csv")
    assert_clean(read(tmp_path / "a.npz", None))
    assert_clean(read(tmp_path / "b.npz"))
    assert_clean(read(tmp_path / "x.npy", str(tmp_path / "y.npy")))
    assert_clean(read(tmp_path / "x.npy", str(tmp_path / "y.csv")))


@pytest.mark.parametrize("text", ["", "cat,train\ndog,test\n" * 15, "0,cat\n1,\n2,dog\n"])
def test_a_label_file_with_more_or_less_than_labels(tmp_path, text):
    np.save(tmp_path / "x.npy", X)
    with pytest.raises(InputError, match="one label on each line"):
        read(tmp_path / "x.npy", str(saved(tmp_path, text)))


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, kind=np.array(LABELS, object))
    with pytest.raises(InputError, match="Object arrays"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.parquet"])
def test_a_broken_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04 and then nothing")
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


def test_the_size_limit_is_read_from_the_header(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**7, 768)})
    with pytest.raises(InputError, match="10,000,000 rows of 768 features are past the limit"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize("text", ["1.5,-2\n", "1.5\n-2\n", "1,5;-2", "\ufeff1.5 -2"])
def test_trigger_files(tmp_path, text):
    assert files.read_trigger(saved(tmp_path, text), Dialect()).tolist() == [1.5, -2]


def test_triggered_columns_are_matched_by_name(tmp_path):
    path = saved(tmp_path, FRAME[["kind", "b", "a"]].to_csv())
    np.testing.assert_array_equal(files.read_triggered(path, FRAME[["a", "b"]], Dialect()), X)


@pytest.mark.parametrize(
    ("labels", "target"), [([False, True], "true"), ([0.0, 1.0], 1), ([-7, 3], "3.0"), (["No", "yes "], "YES")]
)
def test_labels_of_any_kind(labels, target):
    sample = Sample.of(X, labels * 15)
    assert (sample.codes == sample.find(target, "target")).tolist() == [False, True] * 15


def test_tensors_and_images():
    torch = pytest.importorskip("torch")
    sample = Sample.of(torch.tensor(X, requires_grad=True).bfloat16().reshape(30, 1, 2), torch.arange(30) % 2)
    np.testing.assert_array_equal(sample.x, X)
    assert (sample.features, sample.find(torch.tensor(1), "target")) == (["x[0, 0]", "x[0, 1]"], 1)
