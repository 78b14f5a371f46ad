"""The rows of whatever a learner accepts, and which of them are copies of each other."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.extmath import row_norms, safe_sparse_dot
from sklearn.utils.sparsefuncs import mean_variance_axis

FloatArray = NDArray[Any]  # double precision, unless a network or an accelerator uses single
RowIndices = NDArray[np.intp]
ClassIndices = NDArray[np.intp]  # each sample's row of the code
Code = NDArray[Any]  # classes × dichotomies, of the integers −1, 0 and +1


# Near-copies lie within a twentieth of the typical distance between rows, kept between these
# shares of the median distance from a row to its tenth neighbour.
_NEAR, _LEAST, _MOST = 0.05, 0.15, 0.45
_PROBES = 100  # rows on which that median is measured
_LARGEST_GROUP = 50  # distinct rows; a longer chain of close rows is a dense region, not copies
_MANY_VALUES, _PASTED = 20, 0.05  # of a measurement; the share of rows that is no coincidence
_REPEATS, _FILLED = 5, 0.75  # rows to a cell, and the share of the possible cells that occur
_LEAF_ROWS, _OVERLAP = 256, 0.05
_NEIGHBOURS = 50  # among which to look for the ends of a segment


def count_rows(X: Any) -> int:
    """Return the number of samples."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: RowIndices) -> Any:
    """Return a copy of some rows, in the same kind of container."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if hasattr(X, "num_rows"):  # an Arrow table
        return X.take(rows)
    if type(X) is np.ndarray and X.flags.c_contiguous:
        return X.take(rows, axis=0)  # quicker than indexing
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def view_rows(X: Any, rows: RowIndices) -> Any:
    """Return some rows to read, without a copy if they are all of them."""
    whole = len(rows) == count_rows(X) and np.array_equal(rows, np.arange(len(rows)))
    return X if whole else take_rows(X, rows)


def take_columns(kernel: Any, columns: RowIndices) -> Any:
    """Return some columns of a precomputed kernel."""
    return kernel.iloc[:, columns] if hasattr(kernel, "iloc") else kernel[:, columns]


def dense(X: Any) -> Any:
    """Return a sparse matrix as an array, and anything else as it is."""
    return X.toarray() if sparse.issparse(X) else X


def batches(n_rows: int, size: int) -> Iterator[slice]:
    """Cut the rows into consecutive slices."""
    return (slice(start, start + size) for start in range(0, n_rows, size))


def mean_by_sample(values: FloatArray, rows: RowIndices, n_samples: int) -> FloatArray:
    """Average the values of a sample that occurs in several rows; NaN for one that is in none."""
    sums, counts = np.zeros((n_samples, values.shape[1])), np.bincount(rows, minlength=n_samples)
    np.add.at(sums, rows, values)
    return sums / np.where(counts, counts, np.nan)[:, None]


def first_copies(X: Any) -> RowIndices:
    """Return, for each row, the first row that equals it."""
    keys: Iterable[Hashable]
    if sparse.issparse(X):
        X = X.tocsr().sorted_indices()
        keys = (X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in pairwise(X.indptr))
    elif hasattr(X, "shape") and (X := np.asarray(X)).dtype != object and X.size:
        rows = np.ascontiguousarray(X).reshape(len(X), -1)
        keys = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
    else:
        keys = map(_hashable, X)
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, row) for row, key in enumerate(keys)], dtype=np.intp)


def _hashable(value: Any) -> Hashable:
    """Return a key that is equal for equal samples or cells, counting NaN as equal to itself."""
    if isinstance(value, float | np.floating) and np.isnan(value):
        return None
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.tobytes()
    if isinstance(value, np.ndarray | list | tuple | dict):
        return tuple(map(_hashable, value.items() if isinstance(value, dict) else value))
    return value if isinstance(value, Hashable) else id(value)


def squared_distances(A: Any, B: Any) -> FloatArray:
    """Return the squared distances between the rows of A and those of B."""
    distances = safe_sparse_dot(-2 * A, B.T, dense_output=True)
    distances += row_norms(A, squared=True)[:, None]
    distances += row_norms(B, squared=True)
    return np.maximum(distances, 0, out=distances)


def copy_groups(X: Any) -> RowIndices:
    """Return, for each row, the first of its copies and near-copies.

    See :ref:`sec-leave-one-out-copies`. Samples that are not numbers have only exact copies.
    """
    first = first_copies(X)
    distinct = np.flatnonzero(first == np.arange(len(first)))
    if len(distinct) < 3 or (numbers := _as_numbers(view_rows(X, distinct))) is None:
        return first
    Z = _standardised(numbers)
    # An order that follows the values makes the groups independent of the order of the rows.
    random = np.random.default_rng(0)
    order = np.argsort(Z @ random.normal(size=Z.shape[1]))
    Z, distinct = Z[order].astype(np.float32), distinct[order]
    probes = np.unique(np.linspace(0, len(order) - 1, _PROBES).astype(int))
    distances, tenth = squared_distances(Z[probes], Z), min(10, len(order) - 1)
    distances.partition(tenth)
    spacing = np.sqrt(np.median(distances[:, tenth]))
    # With three columns or fewer, honest rows would chain up within the widest radius.
    most = np.clip(0.05 ** (1 / max(1, np.sum(abs(Z).sum(axis=0) > 0))), _LEAST, _MOST)
    radius = np.clip(_NEAR * np.sqrt(distances.mean()), _LEAST * spacing, most * spacing)
    links = np.hstack([*_close_pairs(Z, np.arange(len(order)), radius, random), _marked_copies(Z)])
    graph = sparse.coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(order),) * 2)
    count, group = connected_components(graph, directed=False)
    leaders, leader_of = np.full(count, len(first)), first.copy()
    np.minimum.at(leaders, group, distinct)
    small = np.bincount(group)[group] <= _LARGEST_GROUP
    leader_of[distinct[small]] = leaders[group[small]]
    return leader_of[first]


def _marked_copies(Z: Any) -> RowIndices:
    """Pair the rows of a table that was pasted again beside a marker, such as a batch number.

    A marker has few values, or a new one in each row. The other columns are measurements.
    """
    own = first = np.arange(n := Z.shape[0])
    if not sparse.issparse(Z):
        n_values = 1 + np.count_nonzero(np.diff(np.sort(Z.T.copy())), axis=1)
        measured = (n_values >= max(_MANY_VALUES, n / 10)) & (n_values < 0.95 * n)
        if measured.sum() >= 3:
            first = first_copies(Z[:, measured])
    marked = (first != own) & (np.bincount(first)[first] <= _LARGEST_GROUP)
    return np.array([own, first])[:, marked & (marked.mean() >= _PASTED)]


def fills_grid(cells: Any, n_rows: int) -> bool:
    """Whether these distinct rows, each often repeated, are most of those that could occur."""
    if n_rows < _REPEATS * count_rows(cells) or (X := _as_numbers(cells)) is None:
        return False
    X = _standardised(X).tocsc() if sparse.issparse(X) else X
    n_possible, n_values, taken = 1, 0, np.zeros(X.shape[0], bool)
    for j in range(X.shape[1]):
        column = dense(X[:, [j]])[:, 0]
        if (taken & (is_set := column > column.min())).any():  # else one-hot: the same variable
            n_possible *= n_values + (not taken.all())
            n_values, taken[:] = 0, False
            if _FILLED * n_possible > len(column):
                return False
        n_values, taken = n_values + len(np.unique(column)) - 1, taken | is_set
    return bool(_FILLED * n_possible * (n_values + (not taken.all())) <= len(taken))


def most_values(X: Any) -> int:
    """Return the most distinct values in any column of a few rows; 1 if they are not numbers."""
    if (numbers := _as_numbers(X)) is None:
        return 1
    numbers = _standardised(numbers).toarray() if sparse.issparse(numbers) else numbers
    return int(np.count_nonzero(np.diff(np.sort(numbers, axis=0), axis=0), axis=0).max()) + 1


def real_rows(X: FloatArray, y: ClassIndices) -> RowIndices:
    """Return each row, or the nearest real one if it was interpolated, as SMOTE's rows are.

    Such a row would vouch for both its parents. See :ref:`sec-leave-one-out-smote`.
    """
    probes = np.argsort(X.sum(axis=1))[np.linspace(0, len(X) - 1, _PROBES // 4).astype(int)]
    own = np.arange(len(X))
    if not _lie_between(X[probes], X).any():
        return own
    sources = own.copy()
    for k in np.unique(y):
        rows = real = np.flatnonzero(y == k)
        while (between := _lie_between(X[real], X[real])).any():  # crowds hide some at first
            real = real[~between]
        if len(made := np.setdiff1d(rows, real)):
            sources[made] = real[pairwise_distances_argmin(X[made], X[real])]
    # Oversampling spares the largest class. If none is spared, the data really lie on lines.
    return own if np.bincount(y, sources != own).all() else sources


def _lie_between(rows: FloatArray, X: FloatArray) -> NDArray[np.bool_]:
    """Find the rows that lie on a segment between two of X, and not just on a grid with them."""
    found, count = [], min(_NEIGHBOURS, len(X))
    for block in np.array_split(rows, 1 + len(rows) // _PROBES):
        nearest = np.argpartition(squared_distances(block, X), count - 1)[:, :count]
        for steps in X[nearest] - block[:, None]:
            lengths = row_norms(steps)
            ways = steps[lengths > 0] / lengths[lengths > 0, None]
            # In two columns, rows fall in line by chance.
            found.append(ways.all(axis=0).sum() > 2 and (ways @ ways.T).min(initial=0) < 1e-9 - 1)
    return np.array(found)


def _standardised(X: Any) -> Any:
    if sparse.issparse(X):  # centring moves no distance
        X = X.tocsr()
        used, columns = np.unique(X.indices, return_inverse=True)
        X = sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], len(used) + 1), float)
        spreads = np.sqrt(mean_variance_axis(X, 0)[1])
        X.data = X.data / np.where(spreads > 0, spreads, np.inf)[columns]
        return X
    X = np.subtract(X, X[0], dtype=float, order="F")  # by columns, which are measured
    for _ in range(2):  # at each end, one wild value must not hide its column
        second, least = np.where(X.max(axis=0) > X, X, -np.inf).max(axis=0), X.min(axis=0)
        X = -np.minimum(X, np.where(second > least, 2 * second - least, np.inf))
    X /= np.maximum(np.abs(X).max(axis=0), 1e-300)  # so that no square overflows
    X -= X.mean(axis=0)
    return X / np.maximum(X.std(axis=0), 1e-300)


def _as_numbers(X: Any) -> Any:
    """Return a table of numbers with its gaps filled, or None if X is something else."""
    if sparse.issparse(X):
        return X if np.isfinite(X.tocsr().data).all() else None
    if not hasattr(X, "shape") and not _is_ragged(X):
        X = np.array(X)
    if len(getattr(X, "shape", ())) != 2 or not X.shape[1]:
        return None
    X = np.asarray(X)
    if X.dtype == object:  # a frame with text: its numbers as they are, and a 0/1 column a value
        return _encoded(X)
    if X.dtype.kind not in "fiub":
        return None
    if (known := np.isfinite(X)).all():
        return X
    return np.where(known, X, np.ma.median(np.ma.array(X, mask=~known), 0).data)


def _is_ragged(X: Any) -> bool:
    sequence = list | tuple | np.ndarray
    return not all(isinstance(row, sequence) and len(row) == len(X[0]) for row in X)


def _encoded(X: NDArray) -> Any:
    parts = []
    for column in X.T:
        if all(isinstance(cell, int | float | np.number) for cell in column):
            parts.append(_as_numbers(column.astype(float)[:, None]))
        else:
            first = first_copies(list(column))
            parts.append(first[:, None] == np.argsort(-np.bincount(first))[:_LARGEST_GROUP])
    return np.hstack(parts, dtype=float)


def _close_pairs(Z: Any, rows: RowIndices, radius: float, random: Any) -> Iterator[RowIndices]:
    """Halve the rows along a line, with some overlap, until a part can be compared in full."""
    if len(rows) <= _LEAF_ROWS:
        products = (Z @ Z.T).toarray() if sparse.issparse(Z) else Z @ Z.T.copy()
        halves = products.diagonal() / 2 - np.float32(radius**2 / 4)
        products -= halves  # ‖a − b‖² ≤ r² in fewer passes
        close = np.flatnonzero(products >= halves[:, None])
        pairs = rows[np.array(np.divmod(close, len(rows)))]
        yield pairs[:, pairs[0] < pairs[1]]
        return
    line = random.normal(size=8).astype(np.float32) @ Z[random.integers(len(rows), size=8)]
    places = Z @ line
    order, middle, most = np.argsort(places), len(rows) // 2, int(_OVERLAP * len(rows))
    reach = radius * np.linalg.norm(line) * np.array([-0.5, 0.5])
    start, end = places[order].searchsorted(places[order[middle]] + reach)
    Z, rows = take_rows(Z, order), rows[order]
    for half in slice(min(end, middle + most)), slice(max(start, middle - most), None):
        yield from _close_pairs(Z[half], rows[half], radius, random)
