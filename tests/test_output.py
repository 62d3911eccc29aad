"""What the commands print must read back as it was."""

import csv
import io

import numpy as np

from backdoor_theory.output import to_csv


def test_columns_and_rows_give_the_same_csv_with_every_digit():
    columns = {"x": np.random.default_rng(0).normal(size=50), "lam": np.full(50, 1e-4), "gap": np.full(50, np.nan)}
    text = to_csv(columns)
    assert text == to_csv([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])
    np.testing.assert_array_equal(np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1).T, list(columns.values()))


def test_text_stays_text():
    cells = ['a "b", c', "two\nlines", None, "-1.5", "=1+1", "-2+3", "@x"]
    rows = list(csv.reader(io.StringIO(to_csv({"=name": cells, "i": range(7)}))))
    assert [row[0] for row in rows] == ["'=name", 'a "b", c', "two\nlines", "", "-1.5", "'=1+1", "'-2+3", "'@x"]
