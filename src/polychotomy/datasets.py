"""The book's data sets. All but isolet and semeion ship with the package."""

import csv
import lzma
from dataclasses import dataclass, field, replace
from http.client import HTTPException
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

__all__ = ["Dataset", "catalogue", "load", "load_halves", "path", "running_example"]

_OPENML_IDS = {"isolet": 300, "semeion": 1501}
_ISOLET_TRAINING_ROWS = 6238
_SIZES = ("rows", "features", "classes")
# Class 1 lies between 0 and 2, so no line separates it from the rest.
_CENTRES = np.array([[-2.5, -0.6], [0.0, -0.5], [2.5, -0.8], [0.3, 2.0]])
_SPREADS = np.array([[0.65, 0.95], [0.6, 0.7], [0.7, 0.95], [1.3, 0.55]])
_PACKAGE = Path(__file__).resolve().parent


def is_installed() -> bool:
    """Whether the package came from a wheel, whose files must not be written to."""
    return (_PACKAGE / "_bundle").is_dir()


def project_root() -> Path:
    """The folder that holds ``data/``, ``book/`` and ``_config.yml``."""
    return _PACKAGE / "_bundle" if is_installed() else _PACKAGE.parents[1]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A classification data set, as :func:`load` returns it.

    ``Dataset(X, y, name="mine")`` brings your own data to :mod:`polychotomy.evaluation`. Its ``X``
    may also be a data frame or a sparse matrix.

    Attributes
    ----------
    X : ndarray of shape (n_samples, n_features)
        The features, unscaled. For udhr, a vector of texts.
    y : ndarray of shape (n_samples,)
        The labels: integers where the source numbers its classes, and otherwise strings.
    split : ndarray of shape (n_samples,) or None
        ``"train"`` or ``"test"`` for each row, where the set comes with a split.
    groups : ndarray of shape (n_samples,) or None
        The speaker of each row of vowel, or the article of each row of udhr.
    credit : str
        Who made the data, with its DOI and licence.
    name : str
        What the data set is called in tables of results.
    """

    X: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    split: np.ndarray | None = field(default=None, repr=False)
    groups: np.ndarray | None = field(default=None, repr=False)
    credit: str = ""
    name: str = field(default="unnamed", kw_only=True)

    def __post_init__(self) -> None:
        # Folds are row numbers, which a Series would look up in its index, and a list refuses.
        if scipy.sparse.issparse(self.X):
            object.__setattr__(self, "X", scipy.sparse.csr_array(self.X))
        elif not hasattr(self.X, "iloc"):
            object.__setattr__(self, "X", np.asarray(self.X))
        for key in ("y", "split", "groups"):
            if getattr(self, key) is not None:
                object.__setattr__(self, key, np.asarray(getattr(self, key)))
                if (shape := getattr(self, key).shape) != self.X.shape[:1]:
                    raise ValueError(
                        f"{key} must hold one value for each row of X, "
                        f"but their shapes are {shape} and {self.X.shape}."
                    )


def load(name: str, data_home: str | PathLike[str] | None = None) -> Dataset:
    """Load a data set by name.

    Parameters
    ----------
    name : str
        - From the two papers: glass, letter, optdigits, pendigits, satimage, thyroid, vowel and
          yeast; and isolet and semeion, which are not bundled.
        - The arena's other 32 tables, which :func:`catalogue` lists.
        - Paragraphs in 428 languages: udhr.
        - Any other name: your own table in ``data_home``.
    data_home : path, optional
        A folder with files such as ``mine.csv`` or ``isolet.csv.xz``. Each is a CSV in UTF-8, with
        a header, numeric features, a column ``label`` and, optionally, ``split`` and ``group``.
        Without it, isolet and semeion are downloaded from OpenML.

    Returns
    -------
    Dataset
        Rows are in their original order, which is often by class: shuffle before cutting folds.

    Raises
    ------
    FileNotFoundError
        If isolet or semeion cannot be had.

    Examples
    --------
    >>> from polychotomy import datasets
    >>> datasets.load("vowel").X.shape
    (990, 10)
    """
    entries = {entry["name"]: entry for entry in catalogue()}
    files = {} if data_home is None else _tables_in(Path(data_home).expanduser())
    if name not in entries | files:
        raise ValueError(
            f"Unknown data set {name!r}. Choose from: {', '.join(entries | files)}. For your own, "
            f"name a folder that holds {name}.csv in data_home (--data-home)."
        )
    if name not in entries:
        return replace(_read(files[name]), name=name)
    entry = entries[name]
    file = files.get(name) if name in _OPENML_IDS else path(name)
    if file is None and data_home is not None:
        raise _unavailable(name, f"{Path(data_home, name)}.csv.xz is missing")
    dataset = _download(name) if file is None else _read(file)
    found = (len(dataset.X), dataset.X[0].size if dataset.X.ndim > 1 else 1, len(set(dataset.y)))
    expected = tuple(entry[key] for key in _SIZES)
    if found != expected:
        fault = f"is not {name}: it has (rows, features, classes) = {found}, not {expected}"
        if file is None:
            raise _unavailable(name, f"OpenML's copy {fault}")
        raise ValueError(f"{file} {fault}.")
    terms = [entry["source"], entry["doi"] and f"doi:{entry['doi']}", entry["licence"]]
    credit = f"{entry['title']}. {entry['credit']}. {', '.join(filter(None, terms))}."
    return replace(dataset, credit=credit, name=name)


def path(name: str) -> Path:
    """The file of a bundled table, which ``pandas.read_csv`` opens.

    Parameters
    ----------
    name : str
        A table of :func:`catalogue`, or penguins, which has text columns and gaps.

    Examples
    --------
    >>> from polychotomy import datasets
    >>> datasets.path("penguins").name
    'penguins.csv.xz'
    """
    files = {key: file for key, file in _tables_in(_bundled_folder()).items() if key != "credits"}
    if name not in files:
        raise ValueError(f"No table {name!r} is bundled. Choose from: {', '.join(files)}.")
    return files[name]


def catalogue() -> list[dict[str, Any]]:
    """The data sets that :func:`load` knows.

    Returns
    -------
    list of dict
        Each one's ``name``; its numbers of ``rows``, ``features`` and ``classes``; and its
        ``title``, ``credit``, ``source``, ``doi``, ``licence`` and where our ``copy`` is from.

    Examples
    --------
    >>> from polychotomy import datasets
    >>> [entry["name"] for entry in datasets.catalogue() if entry["classes"] > 26]
    ['abalone', 'ames', 'udhr']
    """
    with (_bundled_folder() / "credits.csv").open(encoding="utf-8", newline="") as file:
        return [
            {**row, "doi": row["doi"] or None, **{key: int(row[key]) for key in _SIZES}}
            for row in csv.DictReader(file)
        ]


def load_halves(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A bundled table in two stratified halves, ready for a quick trial.

    Parameters
    ----------
    name : str
        As for :func:`load`.

    Returns
    -------
    X_train, X_test, y_train, y_test : ndarray
        The features are standardised by the training half, and the classes are numbered from 0.
        The halves are the same at every call.

    Examples
    --------
    >>> from polychotomy import datasets
    >>> X_train, X_test, y_train, y_test = datasets.load_halves("vowel")
    >>> X_train.shape, int(y_test.max())
    ((495, 10), 10)
    """
    data = load(name)
    if data.X.ndim == 1:
        raise ValueError(f"{name} holds texts, which cannot be standardised. Use load({name!r}).")
    y = np.unique(data.y, return_inverse=True)[1]
    X_train, X_test, y_train, y_test = train_test_split(
        data.X, y, test_size=0.5, stratify=y, random_state=0
    )
    scaler = StandardScaler().fit(X_train)
    return scaler.transform(X_train), scaler.transform(X_test), y_train, y_test


def running_example(n_per_class: int = 75, random_state: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The four Gaussian classes in the plane that run through the book.

    Parameters
    ----------
    n_per_class : int
        The number of points in each class.
    random_state : int
        Another seed gives a test set.

    Returns
    -------
    X : ndarray of shape (4 * n_per_class, 2)
    y : ndarray of shape (4 * n_per_class,)
        The labels 0 to 3, in turn.

    Examples
    --------
    >>> from polychotomy import datasets
    >>> X, y = datasets.running_example(2)
    >>> y
    array([0, 1, 2, 3, 0, 1, 2, 3])
    """
    y = np.tile(np.arange(len(_CENTRES)), n_per_class)
    noise = np.random.default_rng(random_state).standard_normal((len(y), 2))
    return _CENTRES[y] + _SPREADS[y] * noise, y


class Unavailable(FileNotFoundError, ValueError):
    """A data set that is not bundled cannot be had. Callers may catch either kind of error."""


def _bundled_folder() -> Path:
    return project_root() / "data" / "datasets"


def _unavailable(name: str, cause: str) -> Unavailable:
    return Unavailable(
        f"{name} is not bundled and {cause}. Leave out data_home (--data-home) on a machine that "
        f"reaches OpenML, where it is data set {_OPENML_IDS[name]}, or name a folder that holds "
        f"{name}.csv.xz: an xz-compressed CSV with a header, the features and a column 'label'."
    )


def _tables_in(folder: Path) -> dict[str, Path]:
    files = sorted([*folder.glob("*.csv"), *folder.glob("*.csv.xz")])
    return {file.name.rpartition(".csv")[0]: file for file in files}


def _read(path: Path) -> Dataset:
    opener: Any = lzma.open if path.suffix == ".xz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            header, *rows = list(filter(any, csv.reader(file))) or [[]]
        if "label" not in header:
            raise ValueError("its first line, split at commas, has no column 'label'")
        if "" in header or len(set(header)) < len(header):
            raise ValueError("each column needs a name of its own; leave out the row numbers")
        if not rows or any(len(row) != len(header) or "" in row for row in rows):
            raise ValueError("each row needs a value in every column")
        columns = dict(zip(header, zip(*rows, strict=True), strict=True))
        y = _whole_if_possible(columns.pop("label"))
        split: Any = columns.pop("split", None)
        groups = columns.pop("group", None)
        if list(columns) == ["text"]:
            X = np.array(columns["text"], dtype=object)
        else:
            X = np.ascontiguousarray(np.array(list(columns.values()), dtype=float).T)
    except (lzma.LZMAError, EOFError, ValueError) as error:
        raise ValueError(f"{path} is not a table of numbers in UTF-8: {error}") from error
    return Dataset(X, y, split, _whole_if_possible(groups) if groups else None)


def _whole_if_possible(texts: tuple[str, ...]) -> np.ndarray:
    """Labels such as 7 and 007 stay text, since as numbers they would be one."""
    whole = all(text.isdecimal() and len(text) <= 18 for text in texts)
    return np.array(texts, int if whole and len({*map(int, texts)}) == len({*texts}) else str)


def _download(name: str) -> Dataset:
    from sklearn.datasets import fetch_openml

    try:
        X, labels = fetch_openml(
            data_id=_OPENML_IDS[name],
            return_X_y=True,
            as_frame=False,
            parser="liac-arff",
            n_retries=1,
        )
        y = np.char.strip(labels.astype(str), "'").astype(int)
    # OpenML's own errors and a failed checksum are ValueErrors; a cut download is one of the rest.
    except (OSError, ValueError, EOFError, HTTPException) as error:
        raise _unavailable(name, f"OpenML did not give it ({error})") from error
    if name == "semeion":  # OpenML numbers the digits from 1.
        return Dataset(X, y - 1)
    split = np.where(np.arange(len(y)) < _ISOLET_TRAINING_ROWS, "train", "test")
    return Dataset(X, y, split)
