"""The one kit for numbers, features, labels and triggers."""

import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from backdoor_theory import InputError
from backdoor_theory.frames import Marks, encode
from backdoor_theory.validation import features, labels, numbers, whole

X = np.c_[np.arange(30) % 7 + 0.5, np.arange(30) * 2.25 - 9]
TABLE = pd.DataFrame({"a": X[:, 0], "colour": ["red", "blue", "green"] * 10, "b": X[:, 1]})


def test_importing_it_loads_no_heavy_library():
    code = "import sys, backdoor_theory.validation; assert not {'pandas', 'scipy', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_numbers_in_any_form():
    assert numbers("a", ["1/4", 2, Fraction(1, 2), "1e-3"]).tolist() == [0.25, 2, 0.5, 0.001]
    assert numbers("a", 10**400, infinite=True) == np.inf
    assert whole("seed", 2**63 + 1, 0, np.inf) == 2**63 + 1


@pytest.mark.parametrize("given", [None, "", "1/0", "one", 1j, np.nan, np.inf, 10**400, [[1], [1, 2]], {"a": 1}])
def test_what_is_no_finite_number_is_refused(given):
    with pytest.raises(InputError, match="lam must be"):
        numbers("lam", given)


@pytest.mark.parametrize(
    "x",
    [
        X.tolist(),
        X.astype(str),
        np.matrix(X),
        X.reshape(30, 1, 2),
        sparse.coo_matrix(X),
        pd.DataFrame(X).astype(str),
        pd.Series(list(X)),
    ],
    ids=lambda x: type(x).__name__,
)
def test_features_in_any_form(x):
    values = features(x).values
    assert type(values) is np.ndarray
    np.testing.assert_array_equal(values, X)


def test_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, requires_grad=True)
    for x in [tensor, tensor.bfloat16(), tensor.to_sparse(), list(tensor)]:
        np.testing.assert_array_equal(features(x).values, X)
    assert labels(torch.arange(30) % 2, 30).find(torch.tensor(1)) == 1


def test_single_precision_and_sparsity_are_kept():
    single = X.astype(np.float32)
    assert np.shares_memory(features(single).values, single)
    assert features(pd.DataFrame(single)).values.dtype == np.float32
    huge = sparse.eye(100_000, format="coo")
    assert features(huge, sparse=True).values.nnz == 100_000
    with pytest.raises(InputError, match="once made dense, are past the limit"):
        features(huge)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame, np.ma.masked_invalid])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e200])
def test_a_bad_value_is_placed(form, value):
    x = X.copy()
    x[7, 1] = value
    with pytest.raises(InputError, match="row 7, column"):
        features(form(x), sparse=True)


def test_categories_are_one_hot_and_can_be_restored():
    found = features(TABLE)
    dummies = pd.get_dummies(TABLE.colour).to_numpy()
    np.testing.assert_array_equal(found.values, np.c_[X[:, 0], dummies, X[:, 1]])
    assert found.layout.names == ["a", "colour=blue", "colour=green", "colour=red", "b"]
    assert found.layout.one_hot.tolist() == [False, True, True, True, False]
    assert "'colour' is one-hot" in found.notes[0]
    pd.testing.assert_frame_equal(found.layout.restore(found.values), TABLE)
    remarked = features(TABLE.assign(remark="checked"))
    pd.testing.assert_frame_equal(remarked.layout.restore(found.values), TABLE.assign(remark="checked"))


def test_further_rows_are_encoded_like_the_first():
    found = features(TABLE)
    np.testing.assert_array_equal(features(TABLE.iloc[:1, ::-1], like=found.layout).values, found.values[:1])
    with pytest.raises(InputError, match="lack: 'pink'"):
        features(TABLE.assign(colour="pink"), like=found.layout)


def test_one_message_lists_every_unusable_column():
    frame = TABLE.assign(
        day="2024-01-02", price="$1,200", name=[f"pet {i}" for i in range(30)], size=["1"] * 29 + ["big"], bag="[1, x]"
    )
    with pytest.raises(InputError, match=r"(?s)'day' is a date.*'price'.*'name'.*row 29, column 'size'.*'bag'"):
        features(frame)


def test_the_limit_holds_after_one_hot_encoding():
    with pytest.raises(InputError, match="15,000 features after encoding are past the limit"):
        features(pd.DataFrame({"town": [f"town {i // 2}" for i in range(30_000)]}))


def test_triggers_in_any_form():
    table, images = features(TABLE).layout, features(np.ones((5, 2, 3))).layout
    for given in [[1, 0, 0, 0, 2], [1, 2], {"b": 2, "a": 1}, pd.Series({"b": 2, "a": 1}), [[1], [0], [0], [0], [2]]]:
        assert table.trigger(given).tolist() == [1, 0, 0, 0, 2]
    assert images.triggers(np.arange(12).reshape(2, 2, 3)).tolist() == np.arange(12).reshape(2, 6).tolist()
    for given, cause in [([1, 2, 3], "each of the 5 features"), ({"c": 1}, "names 'c'"), (np.eye(5), "one vector")]:
        with pytest.raises(InputError, match=cause):
            table.trigger(given)


@pytest.mark.parametrize(
    ("pair", "target"),
    [
        ([False, True], "true"),
        ([0.0, 1.0], 1),
        ([-7, 3], "3.0"),
        (["No", "yes "], "YES"),
        (["-1", "+1"], 1),
        (["9", "10"], 10),
        (["EU", "NA"], "NA"),
        (["Q", "q"], "q"),
        ([b"ham", b"spam"], "spam"),
    ],
)
def test_the_larger_of_two_labels_is_the_default_target(pair, target):
    found = labels(pair * 15, 30)
    assert found.positive().tolist() == found.positive(target).tolist() == [False, True] * 15
    assert found.classes[found.codes].tolist() == pair * 15


def test_a_stray_spelling_joins_its_class_with_a_note():
    found = labels(["cat", "dog"] * 15 + [" DOG", "cat "], 32)
    assert (found.names, found.codes[-2:].tolist()) == (["cat", "dog"], [1, 0])
    assert found.notes == ("The label ' DOG' is read as 'dog' in 1 of the rows.",)


@pytest.mark.parametrize("three", [["Q", "R", "q"], ["1.1", "1.10", "2"]])
def test_common_spellings_are_never_joined_unasked(three):
    with pytest.raises(InputError, match="Which is meant"):
        labels(three * 10, 30)
    assert labels(three * 10, 30, spellings="distinct").names == labels(pd.Categorical(three * 10), 30).names == three
    assert len(labels(three * 10, 30, spellings="same").classes) == 2


@pytest.mark.parametrize(
    "y", [[0, 1, np.nan] * 10, ["a", "b", None] * 10, ["0", "1", "NA"] * 10, ["a", "b", "NA"] * 5 + ["a", "b"] * 15]
)
def test_missing_labels(y):
    with pytest.raises(InputError, match="row 2 is missing"):
        labels(y, len(y))


@pytest.mark.parametrize("y", [["NA"] * 5 + ["EU", "AS"] * 50, ["null", "full", "half"] * 9, ["n/a"] * 5 + ["a"] * 99])
def test_a_mark_that_resembles_the_classes_is_one(y):
    found = labels(y, len(y))
    assert found.classes[found.codes].tolist() == y
    assert found.notes == (f"The label {y[0]!r} is read as a class.",)


def test_an_image_with_its_axes_in_another_order_is_refused():
    layout = features(np.ones((5, 4, 4, 3))).layout
    with pytest.raises(InputError, match=r"of a \(4, 4, 3\) sample"):
        layout.trigger(np.ones((3, 4, 4)))
    with pytest.raises(InputError, match=r"samples of shape \(4, 4, 3\)"):
        features(np.ones((5, 3, 4, 4)), like=layout)


def test_several_encoded_columns_share_one_note():
    assert features(TABLE.assign(shade=TABLE.colour)).notes == ["The columns 'colour', 'shade' are one-hot encoded."]


def test_a_class_of_one_row_is_noted():
    (note,) = labels(["benign"] * 10 + ["malignant"] * 10 + ["ben"], 21).notes
    assert note.startswith("Class 'ben' has fewer than two rows")


@pytest.mark.parametrize(
    ("cell", "marks", "message"),
    [
        ("17,99", Marks(), "seems to have a decimal comma. Give --decimal ','."),
        ("17.99", Marks(",", stated=True), "seems to have a decimal point. Give --decimal '.' in place of ','."),
        ("1,234", Marks(), "may have decimals or thousands. Give --decimal ',' or '.' to say which."),
    ],
)
def test_a_wrong_decimal_mark_is_named_once(cell, marks, message):
    with pytest.raises(InputError) as caught:
        encode(pd.DataFrame({"a": [cell] * 3, "b": [cell] * 3}), marks)
    assert str(caught.value) == f"{cell!r} in row 0, column 'a' {message}"
