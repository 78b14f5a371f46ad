"""Code matrices, their checks and their distances.

A code is an integer array, classes × dichotomies. Entry (k, l) is +1 or −1 for the side that
class k takes in dichotomy l, and 0 if the dichotomy ignores the class. See :doc:`/book/codes`.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from math import ceil, log2
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, sparse
from sklearn.metrics import pairwise_distances_chunked
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array, check_consistent_length, check_random_state

from polychotomy._samples import Code, first_copies, take_rows
from polychotomy._validation import check_count, check_labels

__all__ = [
    "all_pairs",
    "bch",
    "complete",
    "dense_random",
    "discriminant",
    "hadamard",
    "nested",
    "one_vs_all",
    "ordinal",
    "row_distances",
    "sparse_random",
    "validate",
]

Seed = int | np.random.RandomState | None


# The checks of a code matrix. Each message names the row or column at fault.


def validate(code: ArrayLike, n_classes: int | None = None) -> Code:
    """Check a code of your own.

    Parameters
    ----------
    code : array-like of shape (n_classes, n_dichotomies)
        The matrix to check.
    n_classes : int, optional
        The number of rows that it must have.

    Returns
    -------
    ndarray of shape (n_classes, n_dichotomies)
        A copy, as integers.

    Raises
    ------
    ValueError
        If it has the wrong shape, an entry other than −1, 0 and +1, a column without both
        signs, a row of zeros or two equal rows. The message names the row or column.

    Examples
    --------
    >>> from polychotomy import codes
    >>> codes.validate([[1.0], [-1.0]], n_classes=2).tolist()
    [[1], [-1]]
    """
    checked = check_code(code, n_classes)
    if problem := describe_equal_rows(checked):
        raise ValueError(problem)
    return checked


def _check_class_count(k: int) -> int:
    """Refuse a number of classes that no code has."""
    check_count("A code's number of classes", k, low=2)
    return int(k)


def check_entries(code: ArrayLike, n_classes: int | None = None) -> Code:
    """Return an integer copy of a matrix of −1, 0 and +1 with one row per class."""
    try:
        matrix = np.asarray(code, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"code must be a matrix of -1, 0 and +1: {error}") from error
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(
            f"code must be a matrix, classes × dichotomies; its shape is {matrix.shape}."
        )
    if n_classes is not None and len(matrix) != n_classes:
        hint = " It looks transposed: pass code.T." if matrix.shape[1] == n_classes else ""
        raise ValueError(f"code has {len(matrix)} rows for {n_classes} classes.{hint}")
    if len(stray := np.argwhere(~np.isin(matrix, (-1, 0, 1)))):
        row, column = stray[0]
        raise ValueError(
            f"code holds {matrix[row, column]:g} at row {row}, column {column}; its entries must "
            "be -1, 0 or +1."
        )
    return matrix.astype(int)


def align_rows(code: Any, classes: NDArray) -> ArrayLike:
    """Put in the order of ``classes`` the rows of a data frame whose index names them."""
    if not hasattr(code, "columns") or not hasattr(code, "index"):
        return code
    names, wanted = list(code.index), classes.tolist()
    if len(names) == len(wanted) and set(names) == set(wanted):
        return np.asarray(code)[[names.index(name) for name in wanted]]
    missing = [name for name in wanted if name not in names]
    # An index that names some classes but not all is a slip, and its order cannot be trusted.
    if missing and any(isinstance(name, str) and name in wanted for name in names):
        raise ValueError(f"code's index {names} has no row for the classes {missing}.")
    return code


def check_code(matrix: ArrayLike, n_classes: int | None) -> Code:
    """Return an integer copy of a code. Refuse a one-sided column, and a row of zeros."""
    code = check_entries(matrix, n_classes)
    one_sided = (code.max(axis=0) < 1) | (code.min(axis=0) > -1)
    if one_sided.any():
        column = one_sided.argmax()
        hint = " Here 0 leaves a class out: for a 0/1 matrix, pass 2 * code - 1."
        raise ValueError(
            f"In code, column {column} is one-sided: it has no class at "
            f"{'+1' if code[:, column].max() < 1 else '-1'}.{hint if code.min() == 0 else ''}"
        )
    if len(empty := np.flatnonzero(~code.any(axis=1))):
        raise ValueError(f"In code, row {empty[0]} is all zeros: no dichotomy has that class.")
    return code


def is_all_pairs(code: Code) -> bool:
    """Say whether each pair of classes has one column, in any order and of either sign."""
    k, width = code.shape
    pairs = np.unique(np.sort([code.argmax(axis=0), code.argmin(axis=0)], axis=0), axis=1)
    return np.count_nonzero(code) == 2 * width == 2 * pairs.shape[1] == k * (k - 1)


def describe_equal_rows(code: Code) -> str | None:
    """Name the first two equal rows, if there are any."""
    for row, twin in enumerate(first_copies(code)):
        if twin != row:
            return f"In code, rows {twin} and {row} are equal: no dichotomy tells them apart."
    return None


# Measures of a code.


def row_distances(code: ArrayLike) -> NDArray[np.float64]:
    """Measure the generalised Hamming distance between every two codewords.

    A column counts 1 if the two signs differ, 0 if they agree, and ½ if either entry is zero.

    Parameters
    ----------
    code : array-like of shape (n_classes, n_dichotomies)
        Entries −1, 0 and +1.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        Symmetric, with zeros on the diagonal.

    References
    ----------
    Allwein, Schapire and Singer (2000). Reducing multiclass to binary: a unifying approach for
    margin classifiers. Journal of Machine Learning Research 1, 113–141.

    Examples
    --------
    >>> from polychotomy import codes
    >>> codes.row_distances(codes.ordinal(3)).tolist()
    [[0.0, 1.0, 2.0], [1.0, 0.0, 1.0], [2.0, 1.0, 0.0]]
    """
    rows = check_entries(code).astype(float)
    distances = (rows.shape[1] - rows @ rows.T) / 2
    np.fill_diagonal(distances, 0)
    return distances


def count_slots(code: NDArray[np.integer]) -> int:
    """Return the most dichotomies on which one class's score depends, up to a common shift."""
    if code.all():  # only the smaller side of each dichotomy need be charged
        code = code == np.where(code.sum(axis=0) > 0, -1, 1)
    return int(max(np.count_nonzero(codeword) for codeword in code))


# Codes that the number of classes alone decides.

_MAX_COMPLETE_CLASSES = 15


def one_vs_all(k: int) -> Code:
    """Oppose each class to all the others.

    Parameters
    ----------
    k : int
        Number of classes, at least 2.

    Returns
    -------
    ndarray of shape (k, k)
        +1 on the diagonal and −1 elsewhere. Two classes get one column, as the second would
        only be its negative.

    References
    ----------
    Rifkin and Klautau (2004). In defense of one-vs-all classification. Journal of Machine Learning
    Research 5, 101–141.

    Examples
    --------
    >>> from polychotomy import codes
    >>> codes.one_vs_all(3).tolist()
    [[1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
    """
    k = _check_class_count(k)
    return 2 * np.eye(k, k if k > 2 else 1, dtype=int) - 1


def all_pairs(k: int) -> Code:
    """Oppose each class to each other class, ignoring the rest.

    Parameters
    ----------
    k : int
        Number of classes, at least 2.

    Returns
    -------
    ndarray of shape (k, k (k − 1) / 2)
        Columns in the order of :func:`itertools.combinations`, with +1 on the earlier class.

    Examples
    --------
    >>> from polychotomy import codes
    >>> codes.all_pairs(3).tolist()
    [[1, 1, 0], [-1, 0, 1], [0, -1, -1]]
    """
    k = _check_class_count(k)
    earlier, later = np.triu_indices(k, 1)
    classes = np.arange(k)[:, None]
    return np.subtract(classes == earlier, classes == later, dtype=int)


def complete(k: int) -> Code:
    """Split the classes in two in every possible way.

    Parameters
    ----------
    k : int
        Number of classes, from 2 to 15.

    Returns
    -------
    ndarray of shape (k, n_dichotomies)
        There are :math:`2^{k-1} - 1` columns. The first row is all +1; below it, column l spells
        l in binary, with −1 for 0.

    References
    ----------
    Dietterich and Bakiri (1995). Solving multiclass learning problems via error-correcting output
    codes. Journal of Artificial Intelligence Research 2, 263–286.

    Examples
    --------
    >>> from polychotomy import codes
    >>> codes.complete(5).shape
    (5, 15)
    """
    k = _check_class_count(k)
    if k > _MAX_COMPLETE_CLASSES:
        size = f"{2 ** (k - 1) - 1:,}" if k <= 64 else f"2^{k - 1} - 1"
        raise ValueError(
            f"The complete code for {k} classes has {size} dichotomies; the limit is "
            f"{2 ** (_MAX_COMPLETE_CLASSES - 1) - 1:,} ({_MAX_COMPLETE_CLASSES} classes). "
            "Use 'all-pairs' or 'one-vs-all'. 'hadamard', 'bch' or a random code suits only a "
            "flexible learner: a linear one cannot separate arbitrary groups of many classes."
        )
    numbers = np.arange(2 ** (k - 1), 2**k - 1)
    return 2 * ((numbers >> np.arange(k - 1, -1, -1)[:, None]) & 1) - 1


def ordinal(k: int) -> Code:
    """Cut ordered classes at each threshold.

    Parameters
    ----------
    k : int
        Number of classes, at least 2.

    Returns
    -------
    ndarray of shape (k, k − 1)
        Column l has −1 on classes 0 to l, and +1 on the later ones.

    Examples
    --------
    >>> from polychotomy import codes
    >>> codes.ordinal(3).tolist()
    [[-1, -1], [1, -1], [1, 1]]
    """
    k = _check_class_count(k)
    return 2 * np.tri(k, k - 1, -1, dtype=int) - 1


# Codes whose row distance is guaranteed by algebra.

_MAX_BCH_DEGREE = 14


def hadamard(k: int) -> Code:
    """Make every two codewords differ in just over half of the columns.

    The code is the first k rows of Sylvester's Hadamard matrix of order n, the least power of two
    that is at least k, without its constant column. No column repeats another or its negative.
    It needs a flexible learner: a linear one cannot separate arbitrary groups of many classes.

    Parameters
    ----------
    k : int
        Number of classes, at least 2.

    Returns
    -------
    ndarray of shape (k, n − 1)
        Entries −1 and +1. Every two rows are at distance n / 2.

    References
    ----------
    Guruswami and Sahai (1999). Multiclass learning, boosting, and error-correcting codes.
    Conference on Computational Learning Theory, 145–155.

    Examples
    --------
    >>> from polychotomy import codes
    >>> codes.hadamard(4).tolist()
    [[1, 1, 1], [-1, 1, -1], [1, -1, -1], [-1, -1, 1]]
    """
    k = _check_class_count(k)
    return linalg.hadamard(2 ** ceil(log2(k)))[:k, 1:].copy()


def bch(k: int, n_dichotomies: int | None = None) -> Code:
    r"""Take k words of a Bose-Chaudhuri-Hocquenghem code, which is short even for many classes.

    Of the narrow-sense binary BCH codes of this length with at least k words, that of the largest
    designed distance is used. That distance is guaranteed: 27, say, for 1,000 classes in 63
    columns. No column repeats another or its negative. Like :func:`hadamard`, it needs a flexible
    learner. See :ref:`sec-codes-bch`.

    Parameters
    ----------
    k : int
        Number of classes, at least 2.
    n_dichotomies : int, optional
        Number of columns: one less than a power of two, and at most :math:`2^{k-1} - 1`. The
        default is the largest such number up to :math:`\lceil 10 \log_2 k \rceil`.

    Returns
    -------
    ndarray of shape (k, n_dichotomies)
        Entries −1 and +1.

    References
    ----------
    Dietterich and Bakiri (1995). Solving multiclass learning problems via error-correcting output
    codes. Journal of Artificial Intelligence Research 2, 263–286.

    Examples
    --------
    >>> from polychotomy import codes
    >>> code = codes.bch(100, 15)
    >>> int(codes.row_distances(code)[0, 1:].min())
    5
    """
    k = _check_class_count(k)
    degrees = range(1, min(k - 1, _MAX_BCH_DEGREE) + 1)
    lengths = [2**m - 1 for m in degrees if 2**m - 1 >= log2(k)]
    if n_dichotomies is None:
        n_dichotomies = max(n for n in lengths if n <= ceil(10 * log2(k)))
    if n_dichotomies not in lengths:
        raise ValueError(
            f"For a BCH code of {k} classes, n_dichotomies must be one of {lengths}; got "
            f"{n_dichotomies!r}."
        )
    n = int(n_dichotomies)
    sequence = _maximal_sequence(n)
    # Its shifts come first: any log₂(n + 1) successive ones already make all columns differ.
    shifts = [np.roll(sequence, -shift) for shift in range(min(n, k - 1))]
    words = np.array([np.zeros_like(sequence), *shifts])
    for generator in _further_generators(sequence):
        if len(words) >= k:
            break
        if not (words == generator).all(axis=1).any():
            words = np.vstack([words, words ^ generator])
    return 1 - 2 * words[:k].astype(int)


def _maximal_sequence(n: int) -> NDArray[np.int8]:
    """Return n bits of the form Tr(θαᵗ), where α generates the field of n + 1 elements."""
    from scipy.signal import max_len_seq  # slow to import

    return max_len_seq(n.bit_length())[0] if n > 1 else np.ones(1, dtype=np.int8)


def _further_generators(sequence: NDArray[np.int8]) -> Iterator[NDArray[np.int8]]:
    """Yield words that span ever larger BCH codes, giving up as little distance as they can.

    Reading the sequence in steps of −e gives a word whose Fourier transform is zero but at
    e, 2e, 4e, … (mod n). If e is the least of these, the checks 1 to e − 1 still hold.
    """
    n = len(sequence)
    m = n.bit_length()
    yield np.ones_like(sequence)
    for e in range(n // 2 - 1, 0, -1):
        if e == min(e * 2**i % n for i in range(m)):
            for shift in range(m):
                yield sequence[(shift - e * np.arange(n)) % n]


# Random codes, and the search for one with distant rows.
#
# Drawing whole matrices and rejecting those with a repeated column would almost never succeed for
# few classes. So a pool of distinct, two-sided columns is made first, and each draw takes its
# columns from the pool without replacement.

_DRAWS = 10_000
_MULTIPLICATIONS = 1.2e10  # a second or so; only very large codes get fewer draws
_BATCH_ENTRIES = 2**18


def dense_random(k: int, n_dichotomies: int | None = None, random_state: Seed = None) -> Code:
    """Draw a code of −1 and +1 whose rows are far apart.

    It is the best of 10,000 draws by least row distance (of fewer, for very large codes).
    No two rows are equal, and no column is constant, repeated or another's negative.
    It needs a flexible learner: a linear one cannot separate random groups of many classes.

    Parameters
    ----------
    k : int
        Number of classes, at least 2.
    n_dichotomies : int, optional
        Number of columns. The default is ⌈10 log₂ k⌉, or all there are if that is fewer.
    random_state : int or RandomState, optional
        Seeds the draws.

    Returns
    -------
    ndarray of shape (k, n_dichotomies)

    References
    ----------
    Allwein, Schapire and Singer (2000). Reducing multiclass to binary: a unifying approach for
    margin classifiers. Journal of Machine Learning Research 1, 113–141.

    Examples
    --------
    >>> from polychotomy import codes
    >>> codes.dense_random(11, random_state=0).shape
    (11, 35)
    """
    return _draw(k, n_dichotomies, random_state, sparse=False)


def sparse_random(k: int, n_dichotomies: int | None = None, random_state: Seed = None) -> Code:
    """Draw a code whose entries are 0 half of the time, and whose rows are far apart.

    It is chosen as :func:`dense_random` is, and needs a flexible learner for the same reason.
    Every column has both a +1 and a −1.

    Parameters
    ----------
    k : int
        Number of classes, at least 2.
    n_dichotomies : int, optional
        Number of columns. The default is ⌈15 log₂ k⌉, or all there are if that is fewer.
    random_state : int or RandomState, optional
        Seeds the draws.

    Returns
    -------
    ndarray of shape (k, n_dichotomies)

    References
    ----------
    Allwein, Schapire and Singer (2000). Reducing multiclass to binary: a unifying approach for
    margin classifiers. Journal of Machine Learning Research 1, 113–141.

    Examples
    --------
    >>> from polychotomy import codes
    >>> codes.sparse_random(11, random_state=0).shape
    (11, 52)
    """
    return _draw(k, n_dichotomies, random_state, sparse=True)


def _draw(k: int, length: int | None, random_state: Seed, sparse: bool) -> Code:
    """Return the draw with the greatest least distance between rows."""
    k = _check_class_count(k)
    check_count("n_dichotomies", length, None)
    available = _count_dichotomies(k, sparse)
    if length is None:
        length = min(ceil((15 if sparse else 10) * log2(k)), available)
    elif length > available:
        raise ValueError(
            f"n_dichotomies={length} is too many: {k} classes allow only {available} distinct "
            f"dichotomies {'with' if sparse else 'without'} zeros."
        )
    length, rng = int(length), check_random_state(random_state)
    pool, odds = _column_pool(k, max(4 * length, 256), sparse, rng)
    if len(pool) == length:
        return np.ascontiguousarray(pool.T)
    draws = int(np.clip(_MULTIPLICATIONS / (length * max(k * k, 3000)), 10, _DRAWS))
    batch = max(1, _BATCH_ENTRIES // (k * max(k, length)))
    columns = pool.astype(np.float32)
    best, least_overlap = None, np.inf
    for start in range(0, draws, batch):
        # The first to finish in a race of exponential clocks: a weighted draw without replacement.
        clocks = rng.standard_exponential((min(batch, draws - start), len(pool))) / odds
        chosen = np.sort(np.argpartition(clocks, length - 1, axis=1)[:, :length], axis=1)
        candidates = columns[chosen]
        # Two rows are at distance (length − their inner product) / 2.
        products = np.ascontiguousarray(candidates.transpose(0, 2, 1)) @ candidates
        products[:, range(k), range(k)] = -length
        overlaps = products.max(axis=(1, 2))
        for draw in np.argsort(overlaps, kind="stable"):
            if overlaps[draw] >= min(least_overlap, length):
                break
            code = np.ascontiguousarray(pool[chosen[draw]].T)
            if code.any(axis=1).all() and not describe_equal_rows(code):
                best, least_overlap = code, overlaps[draw]
    if best is None:
        raise ValueError(
            f"n_dichotomies={length} is too few for a random search: none of {draws:,} draws gave "
            f"each of {k} classes its own codeword."
        )
    return best


def _count_dichotomies(k: int, sparse: bool) -> int:
    """Count the two-sided columns, taking a column and its negative as one."""
    return (3**k + 1) // 2 - 2**k if sparse else 2 ** (k - 1) - 1


def _column_pool(
    k: int, size: int, sparse: bool, rng: np.random.RandomState
) -> tuple[Code, NDArray[np.float64]]:
    """Return distinct two-sided columns, as rows, and the relative odds of drawing each."""
    if _count_dichotomies(k, sparse) <= 2 * size:
        pool = _distinct(np.array(list(product((1, 0, -1) if sparse else (1, -1), repeat=k))))
        # A zero is twice as likely as either sign.
        return pool, 2.0 ** (pool == 0).sum(axis=1)
    pool = np.empty((0, k), dtype=int)
    while len(pool) < size:
        fresh = rng.choice((-1, 0, 0, 1) if sparse else (-1, 1), (size, k))
        pool = _distinct(np.vstack([pool, fresh]))
    return pool[:size], np.ones(size)


def _distinct(columns: Code) -> Code:
    """Drop one-sided columns, repeats and negatives, keeping the order."""
    columns = columns[(columns.max(axis=1) == 1) & (columns.min(axis=1) == -1)]
    leading = columns[np.arange(len(columns)), (columns != 0).argmax(axis=1)]
    _, first = np.unique(columns * leading[:, None], axis=0, return_index=True)
    return columns[np.sort(first)]


# Codes that are binary trees over the classes.


def nested(k: int, n_trees: int = 1, random_state: Seed = None) -> Code:
    """Draw nested dichotomies: split the classes in two, then each side, down to single classes.

    Every binary tree over the classes is equally likely. Trees are drawn independently, so
    they may share columns. :class:`~polychotomy.NestedDecoder` decodes them exactly. See
    :doc:`/book/trees`.

    Parameters
    ----------
    k : int
        Number of classes, at least 2.
    n_trees : int, default=1
        Number of trees.
    random_state : int or RandomState, optional
        Seeds the draws.

    Returns
    -------
    ndarray of shape (k, n_trees * (k − 1))
        The trees side by side, each with its larger splits first.

    References
    ----------
    Frank and Kramer (2004). Ensembles of nested dichotomies for multi-class problems.
    International Conference on Machine Learning.

    Examples
    --------
    >>> from polychotomy import codes
    >>> codes.nested(5, n_trees=3, random_state=0).shape
    (5, 12)
    """
    k = _check_class_count(k)
    check_count("n_trees", n_trees)
    rng = check_random_state(random_state)
    return np.hstack([_random_tree(k, rng) for _ in range(n_trees)])


def _random_tree(k: int, rng: np.random.RandomState) -> Code:
    """Make each class in turn the sibling of a random node: every tree arises in just one way."""
    code = np.zeros((k, k - 1), dtype=int)
    for new in range(1, k):
        node = rng.randint(2 * new - 1)
        below = np.arange(k) == node if node < new else code[:, node - new] != 0
        # The node's ancestors are the columns in which all its classes are on one side.
        agreed = np.abs(code[below].sum(axis=0)) == below.sum()
        code[new] = code[below.argmax()] * agreed
        code[below, new - 1], code[new, new - 1] = 1, -1
    return code[:, np.argsort(-np.count_nonzero(code, axis=0), kind="stable")]


def is_tree(code: Code) -> bool:
    """Say whether the columns split all the classes, and then each side of two or more, once."""
    sides = np.vstack([np.ones(len(code), dtype=bool), code.T > 0, code.T < 0])
    to_split = Counter(side.tobytes() for side in sides if side.sum() > 1)
    return to_split == Counter(column.tobytes() for column in code.T != 0)


# The tree whose splits the data choose.

_ROWS = 3000  # the kernel costs the square of this
_LEAST_ROWS_PER_CLASS = 10
# Values are rounded before they are compared, so that the order of summation breaks no tie.
_DECIMALS = 12


def discriminant(X: Any, y: ArrayLike) -> Code:
    """Grow a tree of dichotomies, each splitting its classes where the data tell them apart best.

    A split is judged by the quadratic mutual information between the features and the side, and
    found by floating search. No learner is trained. See :ref:`sec-trees-discriminant`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Finite numbers. Dense features are standardised first; sparse ones are left as they are.
    y : array-like of shape (n_samples,)
        Class labels.

    Returns
    -------
    ndarray of shape (n_classes, n_classes − 1)
        Rows are in the order of the sorted labels. A split comes before those of its sides.

    Notes
    -----
    Densities are estimated with the kernel exp(−d² / s²), where s² is the mean squared distance
    between rows; that width is our choice. A class with more than max(10, 3000 / n_classes) rows is
    represented by that many, evenly spaced.

    References
    ----------
    Pujol, Radeva and Vitrià (2006). Discriminant ECOC: a heuristic method for application
    dependent design of error correcting output codes. IEEE Transactions on Pattern Analysis and
    Machine Intelligence 28.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from polychotomy import codes
    >>> codes.discriminant(*load_iris(return_X_y=True)).tolist()
    [[1, 0], [-1, 1], [-1, -1]]
    """
    try:
        X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    except (TypeError, ValueError) as error:
        raise ValueError(
            "A discriminant code measures distances, so X must be a matrix of finite numbers. "
            f"Transform it before the classifier, or use another code. {error}"
        ) from error
    _, index, counts = np.unique(check_labels(y), return_inverse=True, return_counts=True)
    check_consistent_length(X, index)
    k = _check_class_count(len(counts))
    similarity = _class_similarity(X, index, k)
    code, groups = np.zeros((k, k - 1), dtype=int), [np.arange(k)]
    for column, group in zip(code.T, groups, strict=True):
        side = _floating_search(_information(similarity[np.ix_(group, group)], counts[group]))
        column[group] = np.where(side == side[0], 1, -1)
        groups += [part for sign in (1, -1) if len(part := np.flatnonzero(column == sign)) > 1]
    return code


def _class_similarity(X: Any, y: NDArray[np.intp], k: int) -> NDArray[np.float64]:
    """Return the mean of the kernel between the rows of every two classes."""
    if not sparse.issparse(X):
        X = StandardScaler().fit_transform(X)
    width = 2 * StandardScaler(with_mean=False).fit(X).var_.sum() or 1.0
    most = max(_LEAST_ROWS_PER_CLASS, _ROWS // k)
    members = [np.flatnonzero(y == c) for c in range(k)]
    rows = np.concatenate(
        [own[np.linspace(0, len(own) - 1, min(most, len(own))).astype(int)] for own in members]
    )
    mean = sparse.csr_array((1 / np.bincount(y[rows])[y[rows]], (y[rows], np.arange(len(rows)))))
    chunks = pairwise_distances_chunked(
        X[rows], reduce_func=lambda d, _: np.exp(-(d**2) / width) @ mean.T, working_memory=32
    )
    return mean @ np.vstack(list(chunks))


def _information(similarity: NDArray[np.float64], counts: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return Q such that a side, as a 0/1 vector b, has information proportional to bᵀQb."""
    prior = counts / counts.sum()
    centred = np.diag(prior) - np.outer(prior, prior)
    return centred @ similarity @ centred


def _floating_search(Q: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Add the best class to a side; take one back whenever that beats the best of that size."""
    k = len(Q)
    side = np.zeros(k, dtype=bool)
    best: dict[int, tuple[float, NDArray[np.bool_]]] = {}

    def move(candidates: NDArray[np.bool_]) -> tuple[float, NDArray[np.bool_]]:
        pull = Q @ side
        values = (side @ pull + np.where(side, -2, 2) * pull + np.diag(Q)).round(_DECIMALS)
        moved = np.where(candidates, values, -np.inf).argmax()
        return values[moved], side ^ (np.arange(k) == moved)

    while (size := side.sum() + 1) < k:
        value, side = move(~side)
        if size not in best or value > best[size][0]:
            best[size] = value, side
        while size > 1 and (smaller := move(side))[0] > best[size - 1][0]:
            size, side = size - 1, smaller[1]
            best[size] = smaller
    return max(best.values(), key=lambda entry: entry[0])[1]


# From what a user gives as ``code`` to a matrix: a name, a function of the data, or a matrix.

_FIXED = (one_vs_all, all_pairs, complete, ordinal, hadamard, bch)
_RANDOM = (dense_random, sparse_random, nested)
_BY_NAME = {f.__name__.replace("_", "-"): f for f in (*_FIXED, *_RANDOM, discriminant)}
CODE_NAMES = tuple(_BY_NAME)


def make_code(code: Any, X: Any, y: Any, index: NDArray, classes: NDArray, seed: Seed) -> Code:
    """Return a checked matrix. ``index`` holds each class index, or −1 for no weight."""
    k, named = len(classes), isinstance(code, str)
    code = _BY_NAME[code] if named else code
    if named and code in _RANDOM:
        return code(k, random_state=seed)
    if named and code in _FIXED:
        return code(k)[_ranks(y, classes)] if code is ordinal else code(k)
    if callable(code):
        present = np.flatnonzero(index >= 0)
        return validate(code(take_rows(X, present), index[present]), k)
    if index.min() < 0 and k < len(np.unique(np.asarray(y))) == len(check_entries(code)):
        raise ValueError(
            f"code has {len(code)} rows, but only {k} classes have any weight: "
            f"{classes.tolist()}. Remove the rows of the others."
        )
    return validate(align_rows(code, classes), k)


def _ranks(y: Any, classes: NDArray) -> NDArray[np.intp]:
    """Return each class's place in the labels' own order. Numbers are in increasing order."""
    dtype: Any = getattr(y, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":  # pandas, polars
        levels = list(dtype.categories)
        return np.argsort(np.argsort([levels.index(c) for c in classes]))
    if len(classes) > 2 and isinstance(classes[0], str | bytes):
        raise ValueError(
            f"code='ordinal' needs to know the order of the labels {classes.tolist()}. Pass y as "
            "numbers, as pandas.Categorical(y, categories=[lowest, ..., highest], ordered=True), "
            "or as a polars Enum."
        )
    return np.arange(len(classes))
