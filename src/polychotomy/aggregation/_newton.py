"""Projected Newton's method, which stops on the duality gap. See :doc:`/book/newton`."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dposv, dpotrf
from scipy.optimize import nnls

from polychotomy._samples import FloatArray
from polychotomy.aggregation._objective import Objective, relative_gap

MAX_ITER = 200
ROUNDING = 1e-14  # relative error of J
_START_SAMPLES = 400  # enough to scale the starting weights
_MAX_INTERCEPT_FALL = 5.0  # in one step
_MAX_EXCHANGES, _MAX_HALVINGS = 20, 60
_PROGRESS = 0.1  # an estimate is kept while each step shrinks the squared gradient by this factor
_MAX_IDLE = 9  # steps in a row that lower J by no more than its rounding error
_MAX_ESTIMATED, _MAX_IDLE_ESTIMATED = 30, 4  # steps, after which an estimated Hessian has failed


class Point(NamedTuple):
    """An iterate, with J, the probabilities and the gradient of J there."""

    x: FloatArray
    value: float
    p: Any
    gradient: FloatArray


class Result(NamedTuple):
    """The last iterate, J there, a lower bound on its minimum, and the number of Newton steps."""

    x: FloatArray
    value: float
    bound: float
    n_iter: int


def newton(objective: Objective, tol: float, x: FloatArray, estimate: Any = None) -> Result:
    """Minimise J from x. ``estimate(p, n_before)`` may stand in for the Hessian of the loss."""
    data, (value, p) = objective.likelihood, objective.value(x)
    point, fall, hessian = Point(x, value, p, objective.gradient(x, p)), np.inf, None
    del p  # as large as the scores, so only the latest is kept
    n_iter, n_idle, n_hessians, small = 0, 0, 0, tol
    while True:
        last = n_iter == MAX_ITER or n_idle == _MAX_IDLE
        if last or fall <= small * point.value:  # until then, the bound is not worth its cost
            bound = objective.bound(point.x, point.p, point.gradient)
            if (gap := relative_gap(point.value, bound)) <= tol or last:
                return Result(point.x, point.value, bound, n_iter)
            small = max(fall / point.value * tol / gap, ROUNDING)  # falls shrink faster than gaps
        if n_iter == _MAX_ESTIMATED or n_idle == _MAX_IDLE_ESTIMATED:
            estimate = None
        if hessian is None:
            hessian = estimate(point.p, n_hessians) if estimate else data.hessian(point.p)
            hessian, n_hessians = objective.add_curvature(hessian), n_hessians + 1
        step = _newton_step(objective, point, hessian)
        before, point = point._replace(p=None), line_search(objective, point, step)
        hessian = _corrected(hessian, before, point) if estimate else None
        fall, n_iter = before.value - point.value, n_iter + 1
        n_idle = n_idle + 1 if fall <= ROUNDING * (before.value + data.total) else 0


def _corrected(hessian: FloatArray, before: Point, now: Point) -> FloatArray | None:
    """Correct an estimate by the BFGS formula, if the step that it gave was a good one."""
    old, new = (((x != 0) | (g < 0)) * g @ (g / hessian.diagonal()) for x, _, _, g in (before, now))
    step, change = now.x - before.x, now.gradient - before.gradient
    expected = hessian @ step
    if new > _PROGRESS * old or min(change @ step, expected @ step) <= 0:
        return None
    both = np.array([change, expected])
    return np.add(hessian, both.T / (both @ step * [1, -1]) @ both, out=hessian)


def line_search(objective: Objective, point: Point, step: FloatArray) -> Point:
    """Halve the step until J falls enough (Armijo's rule). If it never does, stay."""
    rounding = ROUNDING * (point.value + objective.likelihood.total)
    for halvings in range(_MAX_HALVINGS):
        x = np.maximum(point.x + step / 2**halvings, np.where(objective.is_weight, 0.0, -np.inf))
        value, p = objective.value(x)
        slope = min(float(point.gradient @ (x - point.x)), 0.0)
        if value <= point.value + 1e-4 * slope + rounding:
            return Point(x, value, p, objective.gradient(x, p))
    return point


def _newton_step(objective: Objective, point: Point, hessian: FloatArray) -> FloatArray:
    """Return the feasible step that minimises the quadratic model. Damps the Hessian in place."""
    lower = np.where(objective.is_weight, -point.x, -_MAX_INTERCEPT_FALL)
    # The Hessian may be singular, so a diagonal covers its rounding errors.
    diagonal = np.abs(hessian.diagonal())
    damping = 1e-11 * (diagonal + (1e-3 * diagonal.max() + 1e-6 * objective.likelihood.total))
    while True:
        hessian.flat[:: len(hessian) + 1] += damping
        if (step := bounded_step(hessian, point.gradient, lower)) is not None:
            return step
        damping *= 30


def bounded_step(hessian: FloatArray, gradient: FloatArray, lower: FloatArray) -> FloatArray | None:
    """Minimise ``gradient·d + d·hessian·d / 2`` over ``d ≥ lower``; None unless positive definite.

    Guess which bounds hold, solve for the rest, and exchange every wrong guess at once.
    """
    held = (lower == 0) & (gradient > 0)
    for _ in range(_MAX_EXCHANGES):
        step, free = lower * held, (~held).nonzero()[0]
        if len(free):
            system = hessian.take(free, axis=0).take(free, axis=1)
            target = -(gradient + hessian.dot(step))[free]
            _, step[free], failed = dposv(system.T, target, lower=True, overwrite_a=True)
            if failed:
                return None
        wrong = np.where(held, hessian.dot(step) < -gradient, step < lower)
        if not np.count_nonzero(wrong):
            return step
        held ^= wrong

    # Exchanging in blocks can cycle. Lawson and Hanson's method is slower, but cannot.
    factor, failed = dpotrf(hessian)
    if failed:
        return None
    target = -solve_triangular(factor, gradient, trans="T") - factor @ lower
    return lower + nnls(factor, target, maxiter=30 * len(lower))[0]


def equal_weights(objective: Objective) -> FloatArray:
    """Return roughly the best point at which all weights are equal, from a few of the samples."""
    data, x = objective.likelihood, 1.0 * objective.is_weight
    samples = slice(None, None, 1 + len(data.y) // _START_SAMPLES)
    y, counts, scores = data.y[samples], data.counts[samples], data.scores(x, samples)
    scores -= scores.max(axis=0)
    offset = objective.lam * x.sum() * counts.sum() / data.total
    offset -= scores[y, np.arange(len(y))] @ counts
    for _ in range(12):  # Newton's method on the logarithm of the common weight
        p = np.exp(np.maximum(x[0] * scores, -200.0))
        weighted = p / p.sum(axis=0) * scores
        mean = weighted.sum(axis=0)
        curvature = (np.einsum("ki,ki->i", weighted, scores) - mean**2) @ counts
        change = min(max(-(offset + mean @ counts) / max(x[0] * curvature, 1e-100), -1.0), 1.0)
        x *= np.exp(change)
        if abs(change) < 0.2:
            break
    return x
