"""Accelerators for linear learners. They give the answers of ``LinearAdapter``, their plain twin.

Alone, a small problem spends its time in Python. Stacked, every Newton step is a few batched
products. A stack is problems × rows × features, and short problems are padded with zero targets.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.extmath import row_norms

from polychotomy._samples import Code, FloatArray, RowIndices, batches, take_rows, view_rows
from polychotomy.dichotomizers._data import TrainingSet
from polychotomy.dichotomizers._learners import LinearAdapter, Shifts, Trained, Workers
from polychotomy.dichotomizers._leave_one_out import first_slots, ridge_shifts, squared_hinge_shifts
from polychotomy.dichotomizers._linear import (
    ILL_CONDITIONED,
    TOLERANCE,
    is_factorised,
    solve_directly,
    solve_squared_hinge,
)

_LAZY_ENTRIES = 2**23
_SINGLE_ROW_NORM = 5.0
# Full steps usually end sooner than a line search would, but they can cycle. So after this many,
# the stragglers go on alone with one.
_FULL_STEPS = 15
_STACK_ENTRIES, _COLUMN_ENTRIES = 2**18, 2**15  # of the design: the most in a stack, in a column
_MIN_STACK = 4
_FIRST_ROWS = 256
_PRUNING_ROUNDS = 4  # after these the working set only grows, so the search must end
_ROUGH, _FINE = 1e-1, 1e-4  # tolerances on the slacks
_CHUNK_ENTRIES = 2**16
_GATHER_COST = 16  # an entry computed alone costs about so many of a matrix product's


class LazyLinearAdapter(LinearAdapter):
    """Holds a large matrix of margins as its two factors."""

    def is_lazy(self, X: Any, n_margins: int) -> bool:
        # A slice is one matrix product, which is too dear to repeat for sparse features.
        return n_margins > _LAZY_ENTRIES and not sparse.issparse(X)

    def training_margins(
        self, estimators: list[Any], data: TrainingSet, code: Code, shifts: Any
    ) -> Any:
        if not self.is_lazy(data.X, len(data.rows) * len(estimators)):
            return super().training_margins(estimators, data, code, shifts)
        X = self.prepare(view_rows(data.X, data.rows))
        X, coef = np.c_[X, np.ones(len(X))], np.column_stack(self.hyperplanes(estimators))
        return LazyMatrix(np.ascontiguousarray(X), np.ascontiguousarray(coef), shifts)


class BatchedSVMAdapter(LazyLinearAdapter):
    """Trains a bare ``LinearSVM`` for many columns at once, on one checked copy of the samples."""

    def train(self, data: TrainingSet, code: Code, one_fit: bool, workers: Workers) -> Trained:
        y, leaders = data.y[data.rows], data.leaders[data.rows]
        present = np.bincount(y, minlength=len(code)) > 0
        if not (present.all() or (present.any() and (np.ptp(code[present], axis=0) == 2).all())):
            return super().train(data, code, one_fit, workers)  # which puts a lost side back
        svm, copied = clone(self.learner), np.bincount(leaders)[leaders] > 1
        X = svm.check_samples(view_rows(data.X, data.rows))
        design, roots = svm.design(X, data.weight[data.rows])
        # LIBLINEAR's tolerance is coarser than single precision, if no row is long.
        single = sparse.issparse(design) and row_norms(design).max() <= _SINGLE_ROW_NORM
        dtype = np.float32 if single else float
        solutions = np.empty((code.shape[1], design.shape[1]), X.dtype)
        shifts: Shifts = [None] * code.shape[1]
        last = None
        for columns, rows, part, targets in _problems(design, roots, y, code):
            found: Any = None
            if targets.ndim == 2:
                solutions[columns] = coef = _solve_stack(part, targets)
                if one_fit:
                    slots = _stack_slots(rows, leaders, copied.take(rows) & (targets != 0))
                    found = _stack_shifts(part, targets, coef, slots) * (targets != 0)
            else:
                solve: Any = solve_directly if is_factorised(part) else solve_on_working_set
                solutions[columns] = coef = solve(part, targets)
                if one_fit:
                    margins, slots = part @ coef / roots[rows], first_slots(leaders[rows])
                    if part is not last:  # columns that have all the rows share their design
                        last = merged = part
                        if copied[rows].any():
                            ratios = roots[rows] / roots[rows[slots]]
                            merged = sparse.diags_array(ratios) @ part[slots]
                    found = squared_hinge_shifts(merged, targets, margins, slots, dtype)
                    one_fit = found is not None
            if one_fit:
                each = zip(np.ravel(columns), *np.atleast_2d(rows, found), strict=True)
                for column, own, values in each:
                    shifts[column] = data.rows[own[values != 0]], values[values != 0]
        coefs, intercepts = svm.hyperplanes(solutions)
        planes = zip(coefs[:, None], intercepts[:, None], strict=True)
        return [svm.trained(coef_=coef, intercept_=intercept) for coef, intercept in planes], shifts

    def hyperplanes(self, estimators: list[Any]) -> tuple[FloatArray, FloatArray]:
        coefs = np.concatenate([svm.coef_ for svm in estimators], dtype=float)
        return coefs, np.concatenate([svm.intercept_ for svm in estimators], dtype=float)


def _problems(
    design: Any, roots: FloatArray, y: RowIndices, code: Code
) -> Iterator[tuple[Any, RowIndices, Any, FloatArray]]:
    """Yield columns with their rows, design and targets: small ones in stacks, others alone."""
    alone = np.ones(code.shape[1], dtype=bool)
    if not sparse.issparse(design):
        norms = np.bincount(y, row_norms(design, squared=True), len(code))
        stackable = norms.sum() <= ILL_CONDITIONED or norms @ (code != 0) <= ILL_CONDITIONED
        for columns, rows, signs in _stacks(code, y, design.shape[1], alone & stackable):
            alone[columns] = False
            yield columns, rows, design.take(rows, axis=0), signs * roots.take(rows)
    for column in np.flatnonzero(alone):
        signs = code[:, column].take(y)
        rows = np.flatnonzero(signs)
        part = design if len(rows) == len(y) else take_rows(design, rows)
        yield column, rows, part, signs[rows] * roots[rows]


def _stacks(
    code: Code, y: RowIndices, n_features: int, eligible: NDArray[np.bool_]
) -> Iterator[tuple[RowIndices, RowIndices, NDArray[np.int8]]]:
    """Group the small columns by size. Yield each group, with its padded rows and their signs."""
    sides, counts = np.ascontiguousarray(code.T, dtype=np.int8), np.bincount(y, minlength=len(code))
    sizes, by_class = (sides != 0) @ counts, np.argsort(y, kind="stable")
    waiting = np.flatnonzero(eligible & (sizes * n_features <= _COLUMN_ENTRIES))
    waiting = waiting[np.argsort(-sizes[waiting], kind="stable")]
    while len(waiting) >= _MIN_STACK:
        columns, waiting = np.split(waiting, [_STACK_ENTRIES // (sizes[waiting[0]] * n_features)])
        _, classes = np.nonzero(sides[columns])
        lengths, real = counts[classes], np.arange(sizes[columns[0]]) < sizes[columns, None]
        jumps = (np.cumsum(counts) - counts)[classes] - (np.cumsum(lengths) - lengths)
        rows = np.zeros(real.shape, dtype=np.intp)
        rows[real] = by_class[np.arange(lengths.sum()) + jumps.repeat(lengths)]
        yield columns, rows, np.take_along_axis(sides[columns], y[rows], axis=1) * real


def _solve_stack(design: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the minimiser of every problem, problems × features."""
    coef = _first_guess(design, targets)
    solutions, live = np.empty_like(coef), np.arange(len(design))
    signs = np.sign(targets)
    active = signs * (targets - _times(design, coef)) > 0
    for _step in range(_FULL_STEPS):
        rows, wanted, _ = _active_rows(design, targets, active)
        gram, wide = _gram(rows)
        right = wanted if wide else _times(rows.mT, wanted)
        coef = np.linalg.solve(gram, right[..., None])[..., 0]
        solutions[live] = coef = _times(rows.mT, coef) if wide else coef
        slack = signs * (targets - _times(design, coef))
        misplaced = (np.abs(slack) * ((slack > 0) != active)).max(axis=1)
        active, going = slack > 0, misplaced > TOLERANCE * slack.max(axis=1)
        if not going.any():
            return solutions
        if not going.all():
            live, design, targets, signs, active = (
                array[going] for array in (live, design, targets, signs, active)
            )
    solutions[live] = list(map(solve_directly, design, targets, solutions[live]))
    return solutions


def _stack_shifts(
    design: FloatArray, targets: FloatArray, coef: FloatArray, slots: RowIndices
) -> FloatArray:
    """Return every row's shift. Near-copies take the features of their first."""
    roots, signs = np.maximum(np.abs(targets), 1e-100), np.sign(targets)  # padding has no weight
    margins = _times(design, coef) / roots
    active = (signs * margins < 1) & (signs != 0)
    rows, wanted, index = _active_rows(design, targets, active)
    real = active.take(index)
    moved = real & (slots.take(index) != index)
    own, first = index[moved], slots.take(index[moved])
    ratios = roots.take(own) / roots.take(first)
    rows[moved] = design.reshape(-1, design.shape[2])[first] * ratios[:, None]
    gram, wide = _gram(rows)
    inverse, both = np.linalg.inv(gram), np.stack([wanted, np.abs(wanted)], axis=-1)
    if wide:
        diagonal, residuals = np.diagonal(inverse, axis1=1, axis2=2), inverse @ both
    else:
        whitened = rows @ inverse
        diagonal, residuals = 1 - np.vecdot(whitened, rows), both - whitened @ (rows.mT @ both)
    terms = *residuals[real].T, diagonal[real]
    return ridge_shifts(margins, signs, slots, index[real], roots.take(index[real]), terms)


def _stack_slots(rows: RowIndices, leaders: RowIndices, copied: NDArray[np.bool_]) -> RowIndices:
    """Return the first copy's place for each row, counting through all the problems."""
    slots, places = np.arange(rows.size), np.flatnonzero(copied)
    places = places[np.argsort(rows.take(places), kind="stable")]
    keys = leaders[rows.take(places)] * len(rows) + places // rows.shape[1]
    slots[places] = places[first_slots(keys)]
    return slots.reshape(rows.shape)


def _times(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    return (matrices @ vectors[..., None])[..., 0]


def _first_guess(design: FloatArray, targets: FloatArray) -> FloatArray:
    """Go down the gradient, which is cheaper than a Newton step on all the rows."""
    direction = _times(design.mT, targets)
    fitted = _times(design, direction)
    length = np.vecdot(direction, direction)
    return direction * (length / np.maximum(length + np.vecdot(fitted, fitted), 1e-30))[:, None]


def _active_rows(
    design: FloatArray, targets: FloatArray, active: NDArray[np.bool_]
) -> tuple[FloatArray, FloatArray, NDArray[np.intp]]:
    """Gather each problem's active rows, padded with zeros; also return their flat indices."""
    width = max(1, active.sum(axis=1).max())
    index = np.argsort(~active, axis=1, kind="stable")[:, :width]
    index = index + active.shape[1] * np.arange(len(active))[:, None]
    real = active.take(index)
    rows = design.reshape(-1, design.shape[2]).take(index, axis=0)
    rows[~real] = 0
    return rows, targets.take(index) * real, index


def _gram(rows: FloatArray) -> tuple[FloatArray, bool]:
    """Return the ridge systems in the smaller space, and whether that is the space of the rows."""
    wide = rows.shape[1] < rows.shape[2]
    gram = rows @ rows.mT if wide else rows.mT @ rows
    gram.reshape(len(gram), -1)[:, :: gram.shape[1] + 1] += 1
    return gram, wide


def solve_on_working_set(design: Any, targets: FloatArray) -> FloatArray:
    """Return what ``solve_squared_hinge(design, targets)`` would, from a few rows at a time.

    A column of one-vs-all is settled by a few of its rows, and a pass over all finds any to add.
    """
    signs = np.sign(targets)
    side = 1 if signs.sum() < 0 else -1
    few, many = np.flatnonzero(signs == side), np.flatnonzero(signs == -side)
    size = max(_FIRST_ROWS, 2 * len(few))
    if len(many) <= 4 * size:
        return solve_squared_hinge(design, targets, tolerance=_FINE)
    # The larger side starts with the rows that resemble the smaller most, and a few of every kind.
    guide = design[few].sum(axis=0)
    working = _largest((design @ guide)[many], size)
    working[:: len(many) // size] = True
    for round_ in count():
        rows = np.concatenate([few, many[working]])
        coef = solve_squared_hinge(
            design[rows], targets[rows], tolerance=_FINE if round_ else _ROUGH
        )
        slack = 1 - (design @ coef)[many] / targets[many]
        missed = int(np.sum(slack[~working] > _FINE))
        if round_ and not missed:
            break
        # Rows that are nearly active come too, which often saves a round.
        size = max(size, int(np.sum(slack[working] > 0)))
        n_added = np.clip(2 * missed, size // 2, 2 * size)
        added = _largest(np.where(working, -np.inf, slack), n_added)
        if round_ < _PRUNING_ROUNDS:
            working &= _largest(np.where(working, slack, -np.inf), size + size // 4)
        working |= added
    return coef


def _largest(values: FloatArray, size: int) -> NDArray[np.bool_]:
    chosen = np.zeros(len(values), dtype=bool)
    chosen[np.argpartition(-values, min(size, len(values) - 1))[:size]] = True
    return chosen


@dataclass
class LazyMatrix:
    """``X @ coef.T + shifts``, clipped at each column's ``bounds``.

    It is read like the array that it stands for. ``m[rows]`` takes a slice or indices.
    ``m[rows, columns]`` takes two arrays that broadcast, or a slice for either. ``np.asarray(m)``
    builds it all.
    """

    X: FloatArray  # its last column is ones
    coef: FloatArray
    shifts: Any  # sparse, by columns
    bounds: tuple[FloatArray, FloatArray] | None = None

    ndim = 2

    def affine(
        self, slopes: FloatArray, offsets: FloatArray, bounds: tuple[FloatArray, FloatArray]
    ) -> "LazyMatrix":
        """Return slope · column + offset, clipped, for a matrix that is not clipped itself."""
        coef, shifts = self.coef * slopes[:, None], self.shifts.copy()
        coef[:, -1] += offsets
        shifts.data *= np.repeat(slopes, np.diff(shifts.indptr))
        return LazyMatrix(self.X, coef, shifts, bounds)

    def take(self, rows: RowIndices, axis: int) -> "LazyMatrix":
        """Return some rows, still lazy."""
        return LazyMatrix(self.X[rows], self.coef, self.shifts[rows], self.bounds)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.X), len(self.coef)

    def __len__(self) -> int:
        return len(self.X)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[:], dtype=dtype)

    def __getitem__(self, key: Any) -> FloatArray:
        if isinstance(key, tuple):
            rows, columns = key
            if isinstance(rows, slice) or isinstance(columns, slice):
                rows, columns = np.arange(len(self))[rows], np.arange(len(self.coef))[columns]
                rows = rows.reshape(rows.shape + (1,) * columns.ndim)
            rows, columns = np.broadcast_arrays(rows, columns)
            values = self._entries(rows.ravel(), columns.ravel()).reshape(rows.shape)
        else:
            rows, columns = np.arange(len(self))[key], slice(None)
            values = self._rows(rows.ravel()).reshape(*rows.shape, len(self.coef))
        if self.bounds is not None:
            np.maximum(values, self.bounds[0][columns], out=values)
            np.minimum(values, self.bounds[1][columns], out=values)
        return values

    @cached_property
    def _shifts_by_row(self) -> Any:
        return self.shifts.tocsr()

    def _rows(self, rows: NDArray[np.intp]) -> FloatArray:
        values, shifts = self.X[rows] @ self.coef.T, self._shifts_by_row[rows].tocoo()
        values[shifts.row, shifts.col] += shifts.data
        return values

    def _entries(self, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> FloatArray:
        if not len(rows):
            return np.empty(0)
        first, last = columns.min(), columns.max() + 1
        if first >= 0 and len(self.X) * (last - first) <= _GATHER_COST * len(rows):
            block = self.shifts[:, first:last].T.toarray()
            block += self.coef[first:last] @ self.X.T
            return block[columns - first, rows]
        values, step = self.shifts[rows, columns], max(1, _CHUNK_ENTRIES // self.X.shape[1])
        for part in batches(len(rows), step):
            values[part] += np.vecdot(self.X[rows[part]], self.coef[columns[part]])
        return values
