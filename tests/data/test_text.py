"""A text table as people save it must read like the clean one, or be refused with the cause."""

import numpy as np
import pandas as pd
import pytest

from backdoor_theory import InputError
from empirics.data import Reading, read_data
from empirics.data.reading import read_trigger, read_triggered
from empirics.data.writing import write_without

X = np.c_[np.arange(30) % 7 + 0.5, np.arange(30) * 2.25 - 9]
LABELS = ["cat", "dog"] * 15
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(kind=LABELS)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
BODY = CLEAN.partition("\n")[2]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, label="kind", saved_as="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(saved_as))
        return read_data(tmp_path / "table.csv", label=label, **options)

    return read


def assert_clean(data, rows=slice(None)):
    np.testing.assert_array_equal(data.features.values, X[rows])
    assert [data.labels.names[code] for code in data.labels.codes] == np.array(LABELS)[rows].tolist()


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons with points": CLEAN.replace(",", ";"),
    "decimal commas, mark and CRLF": "\ufeff" + EUROPEAN.replace("\n", "\r\n"),
    "title": "Pets by kind, 2024, final\n\n" + EUROPEAN,
    "padded title": "Kind,,\nExported today,,\n,,\n" + CLEAN,
    "title with an inch mark": 'Pets under 12" tall\n' + CLEAN,
    "details that name the column": "Label,kind,,,\n" + FRAME.assign(id=range(30)).to_csv(),
    "header as numpy writes it": "# " + CLEAN.replace(",", " "),
    "line for Excel": "sep=;\n" + EUROPEAN,
    "blank rows": CLEAN.replace("dog\n", "dog\n\n,,\n  \n", 2) + "\n\n",
    "blank row under the header": CLEAN.replace("kind\n", "kind\n\n"),
    "index": FRAME.to_csv(),
    "shuffled index": FRAME.set_axis(np.arange(30) * 7 % 30).to_csv(),
    "named index": FRAME.set_axis(np.arange(30) + 101).to_csv(index_label="ID"),
    "names as ids": FRAME.assign(id=[f"pet {i}" for i in range(30)]).to_csv(index=False),
    "ids with a repeat": FRAME.assign(PatientId=[*range(900, 929), 905]).to_csv(index=False),
    "row names with gaps": FRAME.set_axis(np.arange(30) * 3).to_csv(index_label="rownames"),
    "row names from R": FRAME.set_axis([f"pet {i}" for i in range(30)]).to_csv(index_label=False),
    "trailing separators": EUROPEAN.replace("\n", ";\n"),
    "trailing separators below the header": "a,b,kind\n" + BODY.replace("\n", ",\n"),
    "case and spaces": CLEAN.replace("a,b,kind", " a , b, KIND ").replace("dog", " Dog ", 3).replace(".5,", ".5 , "),
    "quotes": FRAME.to_csv(index=False, quoting=1),
    "line break in the first name": '"weight\nin kg",b,kind\n' + BODY,
    "line break in a name under a title": 'Title\r\na,"height\r\n\r\nin cm",kind\r\n' + BODY,
    "commas in all names": "weight, kg\theight, cm\tkind\n" + BODY.replace(",", "\t"),
    "numbers as names": "400.5,401,kind\n" + BODY,
    "stray full stop and invisible characters": CLEAN.replace("dog", "dog.", 1).replace("cat", "cat\u200b", 1),
    "a remark in every row": FRAME.assign(remark="checked").to_csv(index=False),
    "typographic minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_reads_and_copies_like_the_clean_table(read, tmp_path, text):
    data = read(text)
    assert_clean(data)
    assert data.rows.tolist() == list(range(30))
    write_without(data, [], tmp_path / "copy.csv")
    assert (tmp_path / "copy.csv").read_bytes() == text.encode()
    write_without(data, [28, 29], tmp_path / "copy.csv")
    assert_clean(read_data(tmp_path / "copy.csv", label="kind"), slice(28))


REFUSED = {
    "row 3, column 'a' is missing": CLEAN.replace("\n1.5,", "\n,", 1),
    "row 5, column 'a' is missing": "Title\n\n" + CLEAN.replace("\n1.5,", "\nNA,", 1),
    "row 2, column 'b' is inf": CLEAN.replace("-9.0", "inf"),
    "(?s)column 'a' is missing.*column 'b' is missing.*--drop-missing": CLEAN + "?,1,cat\n1,,dog\n",
    "row 2, column 'b' is 1.7e.18, past": CLEAN.replace("-9.0", "1700000000000000000"),
    "'about 1' in row 3, column 'a'": CLEAN.replace("\n1.5,", "\nabout 1,", 1),
    "'#1' in row 32": CLEAN + "#1,2,cat\n",
    "'1.234' in row 32, column 'a'": EUROPEAN + "1.234;2;cat\n",
    "'0,5' in row 2, column 'a'.*--decimal": EUROPEAN.replace(";", "\t"),
    "label in row 32 is missing": CLEAN + "1,2\n",
    "Row 32 has more cells": CLEAN + "1,2,cat,4\n",
    "Row 2 has more cells": "a,b,kind\n" + BODY.replace("\n", ",4\n"),
    "quote that opens in row 32": CLEAN + '1,2,"cat\n',
    "No column is called 'kind'.*'sort'": CLEAN.replace("kind", "sort"),
    "2 columns are called 'kind'": CLEAN.replace("a,b", "a,kind"),
    "no rows under the header": "a,b,kind\n",
    "Row 32 repeats the header": CLEAN + CLEAN,
    "no rows to read": "",
    "extension .libsvm": "1 1:0.5 3:2\n-1 2:1 3:1\n",
}


@pytest.mark.parametrize(("cause", "text"), REFUSED.items(), ids=REFUSED)
def test_names_the_cause(read, cause, text):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("label", ["cat", "dog", "0.5", "-9.0", "2.5", "2"])
def test_a_row_of_data_is_never_the_header(read, label):
    with pytest.raises(InputError, match="set --no-header"):
        read(BODY, label)


def test_nor_is_a_row_of_words(read):
    with pytest.raises(InputError, match="set --no-header"):
        read("big,cat\nsmall,dog\n" * 5, "cat")


def test_intervals_are_categories_and_a_list_may_be_missing(read):
    data = read("age,e,kind\n" + '"(0,10]",NA,cat\n"(0,10]",[1 2],cat\n"[10, 20)",[3 4],dog\n' * 4, drop_missing=True)
    assert data.features.values.tolist() == [[1, 0, 1, 2], [0, 1, 3, 4]] * 4


def test_headers_that_resemble_data(read):
    assert_clean(read("0,1,2\n" + BODY, "2"))
    assert_clean(read("a,b,cat\n" + BODY, "cat"))
    assert_clean(read("a,b,2024\n" + BODY, "2024"))
    words = read("size,kind\n" + "big,cat\nsmall,dog\n" * 5)
    assert (words.features.layout.names, len(words.rows)) == (["size=big", "size=small"], 10)


@pytest.mark.parametrize("text", [BODY, BODY.replace(",", " "), EUROPEAN.partition("\n")[2]])
@pytest.mark.parametrize("label", ["2", "-1"])
def test_without_a_header_columns_have_numbers(read, text, label):
    assert_clean(read(text, label, no_header=True))
    assert read(text, label, no_header=True, ignore=["-2"]).features.layout.names == ["0"]
    with pytest.raises(InputError, match="a number from 0 to 2, not '3'"):
        read(text, "3", no_header=True)


def test_options_settle_what_detection_cannot(read):
    assert_clean(read(EUROPEAN.replace(";", "\t"), decimal=",", sep=r"\t"))
    assert_clean(read(CLEAN.replace(",", ":"), sep=":"))
    assert_clean(read("label,of,kind\n" + CLEAN, skip_rows=1))
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN, saved_as="utf-16")
    assert_clean(read(CLEAN, saved_as="utf-16", encoding="utf-16"))


@pytest.mark.parametrize("encoding", ["hex", "rot13", "zlib", "klingon", "undefined", ""])
def test_what_is_no_encoding_of_text_is_refused(encoding):
    with pytest.raises(InputError, match="--encoding"):
        Reading(encoding=encoding)


def test_a_late_decimal_comma_counts(read):
    assert read("a;kind\n" + "1;0\n2;1,0\n" * 200 + "2,5;1\n").features.values[-1, 0] == 2.5


def test_marks_of_thousands_are_read_only_where_they_are_certain(read):
    for text in ['a,kind\n"1,234.5",x\n"2,000",y\n', "a;kind\n1.234,5;x\n2.000;y\n", "a;kind\n1\xa0234,5;x\n2 000;y\n"]:
        assert read(text).features.values.tolist() == [[1234.5], [2000]]
    with pytest.raises(InputError, match="--decimal"):
        read(text := 'a,kind\n"1,234",x\n2,y\n')
    assert read(text, decimal=".").features.values[0] == 1234
    assert read(text, decimal=",").features.values[0] == 1.234
    assert read("a;kind\n1.234;x\n2;y\n", decimal=",").features.values[0] == 1234


def test_incomplete_rows_are_dropped_on_request_and_stay_in_a_copy(read, tmp_path):
    data = read("a,b,kind\n1,,cat\nNA,2,dog\n1,2,\n" + BODY, drop_missing=True)
    assert_clean(data)
    assert (data.rows[0], data.notes) == (3, ("Dropped 3 of the 33 rows, for a missing value or label.",))
    write_without(data, range(30), tmp_path / "copy.csv")
    assert (tmp_path / "copy.csv").read_text() == "a,b,kind\n1,,cat\nNA,2,dog\n1,2,\n"


def test_a_column_that_only_sounds_like_an_index_is_kept(read):
    data = read(FRAME.assign(acid=range(5, 35), shop_id=np.arange(30) % 4).to_csv(index=False))
    assert data.features.layout.names == ["a", "b", "acid", "shop_id"]


@pytest.mark.parametrize(("option", "cause"), [({"sheet": "Q"}, "needs a workbook"), ({"ignore": "kind"}, "holds the")])
def test_options_that_cannot_apply_are_refused(read, option, cause):
    with pytest.raises(InputError, match=cause):
        read(CLEAN, **option)


def test_numbers_may_be_declared_categories(read):
    text = "zip,kind\n" + "007,cat\n010,dog\n4+,dog\n" * 5
    with pytest.raises(InputError, match="--categorical"):
        read(text)
    assert read(text, categorical=["ZIP"]).features.layout.names == ["zip=007", "zip=010", "zip=4+"]


@pytest.mark.parametrize("text", ["1.5,-2\n", "1.5\n-2\n", "1,5;-2", "\ufeff1.5 -2", "[1.5, -2]"])
def test_trigger_files(tmp_path, text):
    (tmp_path / "v.txt").write_text(text, "utf-8")
    assert read_trigger(tmp_path / "v.txt", Reading()).tolist() == [1.5, -2]


def test_triggered_columns_are_matched_by_name(read, tmp_path):
    FRAME[["kind", "b", "a"]].to_csv(tmp_path / "patched.csv")
    np.testing.assert_array_equal(read_triggered(tmp_path / "patched.csv", read(CLEAN)).values, X)
