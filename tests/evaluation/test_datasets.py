import lzma
from http.client import IncompleteRead
from urllib.error import URLError

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from polychotomy import datasets


@pytest.mark.parametrize(
    ("name", "shape", "n_classes", "n_test"),
    [
        ("glass", (214, 9), 6, None),
        ("letter", (20000, 16), 26, 4000),
        ("optdigits", (5620, 64), 10, 1797),
        ("pendigits", (10992, 16), 10, 3498),
        ("satimage", (6435, 36), 6, 2000),
        ("thyroid", (7200, 21), 3, 3600),
        ("vowel", (990, 10), 11, 462),
        ("yeast", (1484, 8), 10, None),
    ],
)
def test_bundled_sets(name, shape, n_classes, n_test):
    data = datasets.load(name)
    assert data.X.shape == shape
    assert len(set(data.y)) == n_classes
    assert (None if data.split is None else np.sum(data.split == "test")) == n_test
    assert "doi:10.24432/" in data.credit


@pytest.mark.parametrize(
    ("name", "smallest_class"),
    {
        "abalone": 1,
        "automobile": 3,
        "car": 65,
        "cleveland": 13,
        "dermatology": 20,
        "ecoli": 2,
        "flare": 43,
        "krkopt": 27,
        "led7digit": 37,
        "nursery": 2,
        "page-blocks": 28,
        "wine-white": 5,
        "balance": 49,
        "contraceptive": 333,
        "hayes-roth": 31,
        "mfeat-fourier": 200,
        "mfeat-morphological": 200,
        "newthyroid": 30,
        "shuttle": 10,
        "soybean": 8,
        "splice": 767,
        "tae": 49,
    }.items(),
)
def test_further_tables(name, smallest_class):
    data = datasets.load(name)
    assert np.unique(data.y, return_counts=True)[1].min() == smallest_class
    assert np.isfinite(data.X).all()
    assert data.name == name and "CC BY 4.0" in data.credit


@pytest.mark.parametrize(
    ("name", "smallest_class", "licence"),
    [
        ("ames", 1, "MIT"),
        ("anes96", 37, "public domain"),
        ("hpc-jobs", 259, "MIT"),
        ("mfeat-zernike", 200, "CC BY 4.0"),
        ("movement_libras", 24, "CC BY 4.0"),
        ("olive", 25, "Artistic-2.0"),
        ("segment", 330, "CC BY 4.0"),
        ("tissue", 6, "Artistic-2.0"),
        ("vehicle", 199, "CC BY 4.0"),
        ("wine-red", 10, "CC BY 4.0"),
    ],
)
def test_the_arenas_test_tables(name, smallest_class, licence):
    data = datasets.load(name)
    assert np.unique(data.y, return_counts=True)[1].min() == smallest_class
    assert np.isfinite(data.X).all() and licence in data.credit


def test_udhr_holds_texts_and_a_language_called_nan():
    data = datasets.load("udhr")
    assert data.X.shape == (21165,) and len(set(data.y)) == 428
    assert "nan" in data.y
    assert any("born free and equal" in text for text in data.X[data.y == "eng"])
    assert not set(data.groups[data.split == "train"]) & set(data.groups[data.split == "test"])


def test_optdigits_test_rows_are_scikit_learns_digits():
    data, (X, y) = datasets.load("optdigits"), load_digits(return_X_y=True)
    np.testing.assert_array_equal(data.X[data.split == "test"], X)
    np.testing.assert_array_equal(data.y[data.split == "test"], y)


def test_vowel_is_split_by_speaker_and_gives_the_known_nearest_neighbour_score():
    data = datasets.load("vowel")
    train = data.split == "train"
    assert set(data.groups[train]) == set(range(8))
    model = KNeighborsClassifier(1).fit(data.X[train], data.y[train])
    assert model.score(data.X[~train], data.y[~train]) == pytest.approx(260 / 462)


def test_unknown_name_lists_the_sets():
    with pytest.raises(ValueError, match=r"'vowels'.*glass.*semeion"):
        datasets.load("vowels")


def write_semeion(folder, n_rows=1593, newline="\n", start="", sep=","):
    header = sep.join(["label", *(f"x{j}" for j in range(256))])
    rows = [sep.join([str(i % 10), *[str(i % 2)] * 256]) for i in range(n_rows)]
    text = start + newline.join([header, *rows, "", ""])
    (folder / "semeion.csv.xz").write_bytes(lzma.compress(text.encode(), preset=0))


@pytest.mark.parametrize("saved_as", [{}, {"newline": "\r\n", "start": "\ufeff"}])
def test_external_set_from_a_folder(tmp_path, saved_as):
    write_semeion(tmp_path, **saved_as)
    data = datasets.load("semeion", data_home=tmp_path)
    np.testing.assert_array_equal(data.y, np.arange(1593) % 10)
    np.testing.assert_array_equal(data.X[:, 7], np.arange(1593) % 2)


@pytest.mark.parametrize(
    ("saved_as", "message"),
    [({"n_rows": 100}, r"\(100, 256, 10\), not \(1593"), ({"sep": ";"}, "split at commas")],
)
def test_wrong_file_is_refused(tmp_path, saved_as, message):
    write_semeion(tmp_path, **saved_as)
    with pytest.raises(ValueError, match=message):
        datasets.load("semeion", data_home=tmp_path)


def test_folder_without_the_file_says_how_to_get_it(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"isolet\.csv\.xz.*OpenML"):
        datasets.load("isolet", data_home=tmp_path)


def test_openml_copy_is_relabelled_and_its_shape_checked(monkeypatch):
    copy = np.zeros((1593, 256)), (np.arange(1593) % 10 + 1).astype(str).astype(object)
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda **_: copy)
    assert set(datasets.load("semeion").y) == set(range(10))
    with pytest.raises(ValueError, match="OpenML's copy is not isolet"):
        datasets.load("isolet")


@pytest.mark.parametrize(
    "error", [URLError("no route"), ValueError("bad checksum"), EOFError(), IncompleteRead(b"")]
)
def test_failure_of_openml_says_how_to_get_the_data(monkeypatch, error):
    def offline(**_):
        raise error

    monkeypatch.setattr("sklearn.datasets.fetch_openml", offline)
    with pytest.raises(FileNotFoundError, match=r"data set 300.*isolet\.csv\.xz"):
        datasets.load("isolet")


def test_halves_are_stratified_and_scaled_by_the_training_half():
    X_train, X_test, y_train, y_test = datasets.load_halves("glass")
    assert np.abs(np.bincount(y_train) - np.bincount(y_test)).max() == 1
    np.testing.assert_allclose([X_train.mean(axis=0), X_train.std(axis=0) - 1], 0, atol=1e-9)
    assert np.abs(X_test.mean(axis=0)).max() > 0.1


def test_own_data_with_a_label_too_few_is_refused():
    with pytest.raises(ValueError, match=r"\(2,\) and \(3, 3\)"):
        datasets.Dataset(np.eye(3), [0, 1])


@pytest.mark.parametrize("saved_as", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_own_table_in_data_home(tmp_path, saved_as):
    text = 'x,label,group,z\n1.5,"ash, red",P1,2\n-1e3,élm,P2,0\n\n'
    (tmp_path / "my trees.csv").write_text(text, **{"encoding": "utf-8"} | saved_as)
    data = datasets.load("my trees", tmp_path)
    assert data.X.tolist() == [[1.5, 2], [-1000, 0]] and data.name == "my trees"
    assert data.y.tolist() == ["ash, red", "élm"] and data.groups.tolist() == ["P1", "P2"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [("7 010", [7, 10]), ("7 007", None), ("1 ²", None), ("1 123456789012345678901", None)],
)
def test_labels_and_groups_are_numbers_only_if_that_loses_nothing(tmp_path, cells, values):
    lines = ["x,label,group", *(f"0,{cell},{cell}" for cell in cells.split())]
    (tmp_path / "mine.csv").write_text("\n".join(lines), encoding="utf-8")
    data = datasets.load("mine", tmp_path)
    assert data.y.tolist() == data.groups.tolist() == (values or cells.split())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,class\n1,a", "no column 'label'"),
        ("", "no column 'label'"),
        ("x;label\n1,5;a", "split at commas"),
        (",x,label\n0,1,a", "row numbers"),
        ("x,x,label\n0,1,a", "name of its own"),
        ("x,label\n1,a\n2,", "every column"),
        ("x,label\n1,a\n2", "every column"),
        ("x,label\n", "every column"),
        ("x,label\nred,a", "red"),
    ],
)
def test_faulty_own_table_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(ValueError, match=rf"mine\.csv.*{cause}"):
        datasets.load("mine", tmp_path)
