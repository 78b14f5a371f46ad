"""The entry points: weights for one penalty or for many, and the choice of solver by size."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from polychotomy._samples import ClassIndices, Code, FloatArray
from polychotomy._validation import (
    check_logits,
    check_number,
    check_option,
    check_weights,
    warn_if_probabilities,
)
from polychotomy.aggregation import _streamed
from polychotomy.aggregation._newton import ROUNDING, Result, equal_weights, newton
from polychotomy.aggregation._objective import (
    Design,
    Likelihood,
    Objective,
    code_sides,
    relative_gap,
)
from polychotomy.aggregation._programs import solve_program
from polychotomy.codes import check_entries

SOLVERS = ("newton", "convex", "posynomial")
_FAINT_RIDGE = 1e-13  # per sample: it bounds the dual, and moves J by less than the tolerance


@dataclass(frozen=True)
class Solution:
    """Aggregation weights with their certificate."""

    weights: FloatArray
    objective: float
    gap: float
    n_iter: int
    intercepts: FloatArray


def solve_weights(
    logits: ArrayLike,
    y: ArrayLike,
    code: ArrayLike,
    lam: float = 1.0,
    *,
    solver: str = "newton",
    tol: float = 1e-6,
    sample_weight: ArrayLike | None = None,
) -> Solution:
    r"""Learn one non-negative weight for each dichotomizer.

    Minimises :math:`J(w) = -\sum_i \log p_{i y_i} + \lambda \sum_l w_l` over :math:`w \ge 0`,
    where :math:`p_i` is the softmax of minus the weighted cross-entropies between the codewords
    and the dichotomizers' outputs. The model is derived in :doc:`/book/softmax`, the two programs
    in :doc:`/book/geometric-program`, and the default solver and the gap in :doc:`/book/newton`.
    With many classes that solver streams the data and never forms the Hessian.

    Parameters
    ----------
    logits : array-like of shape (n_samples, n_dichotomies)
        Log-odds of each dichotomy's +1 side. They are clipped to ±40; NaN is refused.
    y : array-like of shape (n_samples,)
        The row of ``code`` that each sample belongs to.
    code : array-like of shape (n_classes, n_dichotomies)
        Entries -1, 0 and +1.
    lam : float, default=1.0
        The penalty, beside the *summed* log-loss. With 0 the gap holds to within rounding
        error in the gradient, and there is no minimiser if the outputs separate the classes.
    solver : {"newton", "convex", "posynomial"}, default="newton"
        Structured Newton, or the geometric program in one of its two forms. Those need CVXPY,
        are far slower, and leave tiny weights where Newton leaves exact zeros.
    tol : float, default=1e-6
        The relative duality gap to reach.
    sample_weight : array-like of shape (n_samples,), default=None
        Counts: a weight of 2 is the same as a repeated row.

    Returns
    -------
    Solution
        With ``weights``, ``objective`` (J at those weights), ``n_iter`` and ``gap``: the minimum
        of J is at least ``objective * (1 - gap)``.

    Warns
    -----
    ConvergenceWarning
        If the gap is above ``tol``. The message states it.
    UserWarning
        If every weight is zero. The message states the largest useful ``lam``. Also if the
        log-odds look like probabilities.

    References
    ----------
    S. Park and S. Choi, *Geometric Programming for Aggregation of Binary Classifiers*, slides,
    Pohang University of Science and Technology, 2011.

    S. Boyd and L. Vandenberghe, *Convex Optimization*, Cambridge University Press, 2004.

    Examples
    --------
    >>> from polychotomy import solve_weights
    >>> solution = solve_weights([[2.0], [2.0], [2.0], [2.0]], [0, 0, 0, 1], [[1], [-1]], lam=0)
    >>> solution.weights.round(3)  # log(3) / 2
    array([0.549])
    """
    check_number("lam", lam)
    check_number("tol", tol, strict=True)
    check_option("solver", solver, SOLVERS)
    lam, tol = float(lam), float(tol)
    logits, y, code, counts = _check_problem(logits, y, code, sample_weight)
    warn_if_probabilities(logits, "logits")
    objective = Objective(make_likelihood(code_sides(code), logits, y, counts), lam)
    if solver == "newton":
        result = polished = _descend(objective, tol)
    else:
        weights, n_iter = solve_program(solver, logits, y, code, lam, counts, tol)
        # Any dual point certifies these weights, and Newton's method finds a far tighter one than
        # they give. It also tells tiny weights from zeros.
        polished = _descend(objective, tol / 100, weights)
        result = Result(weights, objective.value(weights)[0], polished.bound, n_iter)
    warn_if_zero(objective, polished.x)
    return _certify(objective, result, tol)


def _check_problem(
    logits: ArrayLike, y: ArrayLike, code: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[FloatArray, ClassIndices, Code, FloatArray]:
    """Return log-odds, class indices, code and counts, without the samples of zero weight."""
    entries = check_entries(code)
    if len(entries) < 2:
        raise ValueError(f"code must have at least two rows; got shape {entries.shape}.")
    if entries.min() >= 0:
        raise ValueError(
            "code has no -1. The sides of a dichotomy are +1 and -1, and 0 leaves a class out: "
            "convert a 0/1 matrix with 2 * code - 1."
        )
    matrix = check_logits(logits, entries.shape[1])

    labels = np.asarray(y)
    if labels.shape != (len(matrix),):
        raise ValueError(f"y must have shape ({len(matrix)},), one per row; got {labels.shape}.")
    if not set(labels.tolist()) <= set(range(len(entries))):
        raise ValueError(
            f"y must hold row indices of code, integers from 0 to {len(entries) - 1}. "
            "GPAggregator accepts any labels."
        )

    counts = check_weights(sample_weight, len(matrix))
    if not counts.all():
        matrix, labels, counts = matrix[counts > 0], labels[counts > 0], counts[counts > 0]
    return matrix, labels.astype(np.intp), entries, counts


def solve_with_intercepts(
    outputs: FloatArray, y: ClassIndices, code: Code, lam: float, counts: FloatArray
) -> Solution:
    """Solve for the scores ``outputs @ (code * w).T + b``, with b free."""
    n_classes = len(code)
    own, nobody = np.eye(n_classes, dtype=bool), np.zeros((n_classes, n_classes), dtype=bool)
    members = [np.hstack([code > 0, own]), np.hstack([code < 0, nobody])]

    def discrepancies(outputs: FloatArray) -> list[FloatArray]:
        padded = np.hstack([outputs, np.ones((len(outputs), n_classes))])
        return [-padded, padded]

    data = Likelihood(Design(members, discrepancies), outputs, y, counts)
    return minimise(Objective(data, lam, ridge=_FAINT_RIDGE * data.total), 1e-6)


def minimise(objective: Objective, tol: float, start: FloatArray | None = None) -> Solution:
    """Run Newton's method, and warn if it stops short."""
    return _certify(objective, _descend(objective, tol, start), tol)


def _certify(objective: Objective, result: Result, tol: float) -> Solution:
    x, value, bound, n_iter = result
    data, gap = objective.likelihood, relative_gap(value, bound)
    if not objective.lam and value < 1e-12 * data.total:
        gap = 1.0  # J has rounded to its infimum of zero, which no weights attain
    if gap > tol:
        message = (
            f"The solver stopped after {n_iter} iterations at a relative duality gap of "
            f"{gap:.2g}, above tol={tol:g}."
        )
        if value < 1e-4 * data.total:
            message += (
                " The outputs separate the classes, so only lam bounds the weights: raise it."
            )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    intercepts = x[objective.n_weights :] if objective.ridge else np.zeros(data.n_classes)
    return Solution(x[: objective.n_weights], value, gap, n_iter, intercepts - intercepts.mean())


def warn_if_zero(objective: Objective, weights: FloatArray) -> None:
    """Say so when the solution ignores every dichotomizer."""
    if weights.any():
        return
    limit = _largest_lam(objective.likelihood)
    cause = (
        f"lam={objective.lam:g} is too large for these data (one weight is positive below about "
        f"{limit:.3g}). Lower lam, or scale up the sample weights, which act as counts."
        if limit > 1e-9 * objective.likelihood.total
        else "No dichotomizer does better than chance. Check that positive log-odds favour the "
        "code's +1 side."
    )
    warnings.warn(
        f"Every aggregation weight is zero, so predictions ignore the input. {cause}", stacklevel=3
    )


def _largest_lam(data: Any) -> float:
    """Return λ_max, the least penalty at which every weight is zero (without intercepts)."""
    return max(0.0, -float(data.gradient(data.loss(np.zeros(data.size))[1]).min()))


# The size of a problem chooses between the plain solver and its accelerators.

_FEW_CLASSES = 26  # a working set would hold most of them
_MAX_VARIABLES, _MAX_VARIABLES_OF_FEW = 600, 4096  # beyond these the Hessian is too dear
_MAX_ENTRIES = 2**24  # in the log-odds, or in the Hessian's blocks
_CHEAP = 1e6  # multiplications in a Hessian that costs no more than the calls around it
_CHEAP_PER_CLASS = 32  # and for each sample and class, in one that costs about as much as J


def is_streamed(n_samples: int, n_classes: int, n_variables: int, n_slots: int) -> bool:
    """Say whether to use the working set. A class's score depends on ``n_slots`` variables."""
    if n_classes <= _FEW_CLASSES:
        return n_variables > _MAX_VARIABLES_OF_FEW
    entries = max(n_samples * max(n_variables, n_classes), 4 * n_classes * n_slots**2)
    return n_variables > _MAX_VARIABLES or entries > _MAX_ENTRIES


def make_likelihood(sides: Any, inputs: Any, y: ClassIndices, counts: FloatArray) -> Likelihood:
    """Return the log-loss, in the form that suits its size. ``sides`` makes a ``Design``."""
    blocked = _streamed.BlockedDesign.suits(sides[0])
    design = (_streamed.BlockedDesign if blocked else Design)(*sides)
    n_slots = max(map(len, design.own_features))
    streamed = is_streamed(len(y), design.n_classes, design.size, n_slots)
    return (_streamed.StreamedLikelihood if streamed else Likelihood)(design, inputs, y, counts)


def _descend(objective: Objective, tol: float, start: FloatArray | None = None) -> Result:
    """Minimise J by Newton's method, from equal weights unless there is a start."""
    data, x = objective.likelihood, equal_weights(objective) if start is None else start
    if isinstance(data, _streamed.StreamedLikelihood):
        result = _streamed.solve_by_passes(objective, tol, x)
    else:
        per_sample = len(data.design.cells) + data.size**2
        cheap = len(data.y) * per_sample < _CHEAP or per_sample <= _CHEAP_PER_CLASS * data.n_classes
        estimate = None if cheap else partial(_streamed.sampled_hessian, data)
        result = newton(objective, tol, x, estimate)
    # The gap can close on weights that are merely tiny, so try zero as well.
    at_zero = data.total * np.log(data.n_classes)
    if result.value < at_zero * (1 - ROUNDING):
        return result
    return result._replace(x=np.zeros(data.size), value=float(at_zero))


def solver_bytes(n_samples: int, n_classes: int, n_variables: int, n_slots: int) -> int:
    """Estimate the memory that the solver needs beside the log-odds."""
    if is_streamed(n_samples, n_classes, n_variables, n_slots):
        n_rivals = n_samples * _streamed.rivals_per_sample(n_samples, n_classes, n_slots)
        return n_rivals * (5 * n_slots + 100) + 8 * 6 * 64 * n_variables
    blocks = n_classes * n_slots * (3 * n_slots + 1024)
    return 8 * (n_variables * (3 * n_samples + 4 * n_variables) + blocks)


# Solutions along a decreasing sequence of penalties, and the choice of one among them.

_GRID = np.logspace(0, -5, 21)  # multiples of λ_max
_FOLDS = 5
_FOLD_TOL = 1e-4  # held-out losses differ by far more than this between neighbours on the grid


@dataclass(frozen=True)
class WeightPath:
    """One solution for each penalty, from the largest to the smallest."""

    lams: FloatArray
    weights: FloatArray
    objectives: FloatArray
    gaps: FloatArray
    n_iter: NDArray[np.int_]


def weight_path(
    logits: ArrayLike,
    y: ArrayLike,
    code: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    tol: float = 1e-6,
    sample_weight: ArrayLike | None = None,
) -> WeightPath:
    r"""Solve :func:`solve_weights`'s problem for many penalties, each from the last solution.

    Dichotomizers enter as the penalty falls from :math:`\lambda_\max`, the least value at which
    every weight is zero. See :doc:`/book/probabilities`.

    Parameters
    ----------
    logits, y, code, tol, sample_weight
        As in :func:`solve_weights`.
    lams : array-like of shape (n_lams,), default=None
        The penalties, which are sorted into decreasing order. By default, four in each of the
        five decades below :math:`\lambda_\max`, after that value itself.

    Returns
    -------
    WeightPath
        With ``lams``, ``weights`` of shape (n_lams, n_dichotomies), and ``objectives``, ``gaps``
        and ``n_iter`` for each penalty.

    References
    ----------
    S. Park and S. Choi, *Geometric Programming for Aggregation of Binary Classifiers*, slides,
    Pohang University of Science and Technology, 2011.

    Examples
    --------
    >>> from polychotomy import weight_path
    >>> path = weight_path([[2.0], [2.0], [2.0], [2.0]], [0, 0, 0, 1], [[1], [-1]], [2, 1, 0])
    >>> path.weights.ravel().round(3)
    array([0.   , 0.255, 0.549])
    """
    check_number("tol", tol, strict=True)
    logits, y, code, counts = _check_problem(logits, y, code, sample_weight)
    warn_if_probabilities(logits, "logits")
    data = make_likelihood(code_sides(code), logits, y, counts)
    if lams is None:
        grid = _largest_lam(data) * _GRID
    elif np.ndim(lams) != 1 or np.size(lams) == 0:
        raise ValueError(f"lams must be a non-empty sequence of penalties; got {lams!r}.")
    else:
        for lam in np.asarray(lams).tolist():
            check_number("Each of lams", lam)
        grid = np.sort(np.asarray(lams, dtype=float))[::-1]
    solutions = _follow(Objective(data, 0.0), grid, float(tol))
    rows = [(each.weights, each.objective, each.gap, each.n_iter) for each in solutions]
    return WeightPath(grid, *map(np.array, zip(*rows, strict=True)))


def cross_validated_lam(objective: Objective, code: Code) -> float:
    """Return the penalty on the default grid with the least held-out log-loss."""
    data = objective.likelihood
    if len(data.y) < _FOLDS:
        raise ValueError(f'lam="cv" needs at least {_FOLDS} samples; got {len(data.y)}.')
    grid = _largest_lam(data) * _GRID
    # Dealing the rows out class by class stratifies without randomness, however rare a class is.
    folds = np.empty(len(data.y), dtype=int)
    folds[np.argsort(data.y, kind="stable")] = np.arange(len(data.y)) % _FOLDS
    losses = np.zeros(len(grid))
    for fold in range(_FOLDS):
        train, test = (
            make_likelihood(code_sides(code), data.inputs[rows], data.y[rows], data.counts[rows])
            for rows in (folds != fold, folds == fold)
        )
        # The loss is a sum, so the same balance on fewer rows takes a smaller penalty.
        lams = grid * train.total / data.total
        solutions = _follow(replace(objective, likelihood=train), lams, _FOLD_TOL)
        losses += [test.loss(solution.weights)[0] for solution in solutions]
    return float(grid[losses.argmin()])


def _follow(objective: Objective, lams: FloatArray, tol: float) -> Iterator[Solution]:
    start = np.zeros(objective.likelihood.size)
    for lam in lams:
        solution = minimise(replace(objective, lam=float(lam)), tol, start)
        start = solution.weights
        yield solution
