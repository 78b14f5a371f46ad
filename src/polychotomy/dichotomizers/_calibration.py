"""From margins to log-odds, for all columns at once. See :doc:`/book/dichotomizers`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from polychotomy._samples import Code, FloatArray
from polychotomy._validation import (
    LOGIT_BOUND,
    PRIOR_LOG_ODDS,
    as_counts,
    check_number,
    check_weights,
)
from polychotomy.codes import check_entries

_BLOCK_ENTRIES = 2**15  # margins fitted together; few enough to stay in the cache

_TAIL = 0.1  # the share of a column's margins that exceed its scale, the 90th percentile
_WINSORISING_LIMIT = 3.0  # times that scale
_ENOUGH = 10.0  # samples on each side, below which a column gets pseudo-observations

_MAX_STEPS, _STEEPEST_START = 100, 4
_MAX_HALVINGS = 50
_TOLERANCE = 1e-13  # on the Newton decrement, per unit of weight


class Segments:
    """Sums and broadcasts over columns of unequal length that are laid end to end."""

    def __init__(self, sizes: NDArray[np.intp]) -> None:
        self.sizes = sizes
        self.starts = np.cumsum(sizes) - sizes

    def sum(self, values: FloatArray) -> FloatArray:
        return np.add.reduceat(values, self.starts)

    def spread(self, values: NDArray) -> NDArray:
        return np.repeat(values, self.sizes)


@dataclass(frozen=True)
class Sigmoids:
    """Each column's map from margins to log-odds, and the range of its held-out log-odds."""

    slopes: FloatArray
    offsets: FloatArray
    lowest: FloatArray
    highest: FloatArray

    def apply(self, margins: Any) -> Any:
        """Return held-out margins as log-odds. A lazy matrix stays lazy."""
        if not isinstance(margins, np.ndarray):
            return margins.affine(self.slopes, self.offsets, (self.lowest, self.highest))
        logits = margins * self.slopes
        logits += self.offsets
        return np.clip(logits, self.lowest, self.highest, out=logits)


@dataclass(frozen=True)
class _Block:
    """Some columns, each with the margins of the samples that it does not ignore, end to end."""

    columns: NDArray[np.intp]
    segments: Segments
    margins: FloatArray
    positive: NDArray[np.bool_]
    weight: FloatArray

    def targets(self) -> FloatArray:
        """Platt's targets: the labels, drawn towards ½ by one imaginary sample of each side."""
        n_positive = self.segments.sum(self.weight * self.positive)
        n_negative = self.segments.sum(self.weight * ~self.positive)
        high, low = (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2)
        return np.where(self.positive, self.segments.spread(high), self.segments.spread(low))

    def scales(self) -> FloatArray:
        """The 90th percentile of |margin|; with few samples, the second largest."""
        segments, sizes = self.segments, np.abs(self.margins)
        # Each column's keys lie between two whole numbers, so one sort orders them all.
        largest = segments.spread(np.maximum.reduceat(sizes, segments.starts))
        relative = np.log(np.maximum(sizes / np.maximum(largest, 1e-300), 1e-300)) / 700
        order = np.argsort(segments.spread(np.arange(len(self.columns))) - relative)
        totals = segments.sum(self.weight)
        skipped = np.minimum(np.maximum(_TAIL * totals, 1), totals / 2)
        before = np.cumsum(totals) - totals
        places = np.searchsorted(np.cumsum(self.weight[order]), before + skipped * (1 + 1e-9))
        return sizes[order[np.clip(places, segments.starts, segments.starts + segments.sizes - 1)]]

    def biases(self) -> FloatArray:
        """How far a learner with two short, unequal sides is drawn towards the larger one."""
        sides = [self.weight * side for side in (self.positive, ~self.positive)]
        above, below = counts = np.maximum([self.segments.sum(side) for side in sides], 1e-300)
        middle = np.mean([self.segments.sum(side * self.margins) for side in sides] / counts, 0)
        return middle * np.abs(above - below) / (above + below) * (counts.max(axis=0) < _ENOUGH)

    def fit(self, with_offset: bool = True) -> tuple[FloatArray, FloatArray]:
        """Return each column's slope and offset."""
        return fit_segments(self.segments, self.margins, self.targets(), self.weight, with_offset)

    def winsorised(self, limits: FloatArray) -> "_Block":
        limit = self.segments.spread(limits[self.columns])
        return replace(self, margins=np.clip(self.margins, -limit, limit))


def check_calibration(calibration: object) -> None:
    """Refuse an unknown calibration."""
    check_number("calibration", calibration, "robust", "platt", "scale", None, strict=True)


def fit_sigmoids(
    margins: ArrayLike,
    y: ArrayLike,
    code: ArrayLike,
    sample_weight: ArrayLike | None = None,
    calibration: str | float | None = "platt",
) -> tuple[FloatArray, FloatArray]:
    """Calibrate margins of your own, so that log-odds are slope · margin + offset.

    Parameters
    ----------
    margins : array-like of shape (n_samples, n_dichotomies)
        Preferably held out. A column is fitted on the samples whose class it does not ignore.
    y : array-like of shape (n_samples,)
        The row of ``code`` that each sample belongs to.
    code : array-like of shape (n_classes, n_dichotomies)
        Entries −1, 0 and +1.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each sample counts.
    calibration : {"platt", "robust", "scale"}, float or None, default="platt"
        As in :class:`~polychotomy.CodedClassifier`.

    Returns
    -------
    slopes, offsets : ndarray of shape (n_dichotomies,)
        No slope is negative.

    References
    ----------
    Platt (1999). Probabilistic outputs for support vector machines and comparisons to regularized
    likelihood methods. *Advances in Large Margin Classifiers*, 61–74.

    Examples
    --------
    >>> from polychotomy.dichotomizers import fit_sigmoids
    >>> slopes, offsets = fit_sigmoids([[1.0], [1.0], [-1.0], [-1.0]], [0, 0, 1, 1], [[1], [-1]])
    >>> slopes.round(3)  # log 3, since two of two suggest odds of three to one
    array([1.099])
    """
    matrix, rows, entries = np.asarray(margins, dtype=float), np.asarray(y), check_entries(code)
    if rows.ndim != 1 or matrix.shape != (len(rows), entries.shape[1]):
        raise ValueError(
            f"margins must be samples × dichotomies, {(len(rows), entries.shape[1])}; "
            f"got shape {matrix.shape}."
        )
    if not np.isin(rows, np.arange(len(entries))).all():
        raise ValueError(f"y must hold row indices of code, from 0 to {len(entries) - 1}.")
    rows = rows.astype(np.intp)
    if not np.isfinite(matrix[entries[rows] != 0]).all():
        raise ValueError("margins holds NaN or infinity.")
    fitted = calibrate(matrix, rows, entries, check_weights(sample_weight, len(rows)), calibration)
    return fitted.slopes, fitted.offsets


def calibrate(
    margins: Any, y: NDArray[np.intp], code: Code, weight: FloatArray, method: Any
) -> Sigmoids:
    """Fit every column. Of ``margins`` only ``margins[rows, columns]`` is asked."""
    check_calibration(method)
    if method == "robust":
        return _robust(margins, y, code, weight)
    width = code.shape[1]
    slopes, offsets, bound = np.zeros(width), np.zeros(width), np.full(width, LOGIT_BOUND)
    if not isinstance(method, str):
        return Sigmoids(slopes + (method or 1), offsets, -bound, bound)
    for block in _blocks(margins, y, code, weight):
        slopes[block.columns], offsets[block.columns] = block.fit(method == "platt")
    return Sigmoids(slopes, offsets, -bound, bound)


def _blocks(margins: Any, y: NDArray[np.intp], code: Code, weight: FloatArray) -> Iterator[_Block]:
    """Gather what each column involves, at a cost that follows the code's non-zero entries."""
    present = np.flatnonzero(weight > 0)
    by_class = present[np.argsort(y[present], kind="stable")]
    counts = np.bincount(y[present], minlength=len(code))
    firsts = np.cumsum(counts) - counts
    column_of, class_of = np.nonzero(code.T)
    sizes = np.bincount(column_of, counts[class_of], code.shape[1]).astype(np.intp)
    filled = np.flatnonzero(sizes)
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes[filled]) // _BLOCK_ENTRIES)) + 1
    for columns in np.split(filled, cuts) if len(filled) else ():
        entries = slice(*np.searchsorted(column_of, [columns[0], columns[-1] + 1]))
        k, column = class_of[entries], column_of[entries]
        members = Segments(counts[k])
        rows = by_class[members.spread(firsts[k] - members.starts) + np.arange(counts[k].sum())]
        values = np.asarray(margins[rows, members.spread(column)], dtype=float)
        positive = members.spread(code[k, column] > 0)
        yield _Block(columns, Segments(sizes[columns]), values, positive, weight[rows])


def _robust(margins: Any, y: NDArray[np.intp], code: Code, weight: FloatArray) -> Sigmoids:
    """Winsorise the margins, and shrink a column with few samples towards the slope of all."""
    weight = as_counts(weight)
    width = code.shape[1]
    lacking = np.maximum(_ENOUGH - _smaller_sides(code, np.bincount(y, weight, len(code))), 0)
    scales, limits = np.zeros(width), np.full(width, np.inf)
    slopes, offsets = np.zeros(width), np.zeros(width)
    short = []
    for block in _blocks(margins, y, code, weight):
        scales[block.columns] = scale = block.scales()
        limits[block.columns] = np.where(scale > 0, _WINSORISING_LIMIT * scale, np.inf)
        block = block.winsorised(limits)
        if lacking[block.columns].any():
            short.append(block)
        else:
            slopes[block.columns], offsets[block.columns] = block.fit()
    if lacking.any():
        typical = float(np.median(scales[scales > 0])) if scales.any() else 1.0
        blocks = (block.winsorised(limits) for block in _blocks(margins, y, code, weight))
        slopes[lacking > 0] = shared = _shared_slope(blocks, typical, 2 * lacking.sum())
        for block in short:
            own = block.columns
            slopes[own], offsets[own] = _fit_shrunk(block, lacking[own], typical, shared)
    swing = slopes * np.where(slopes > 0, limits, 0)
    lowest, highest = np.clip([offsets - swing, offsets + swing], -LOGIT_BOUND, LOGIT_BOUND)
    return Sigmoids(slopes, offsets, lowest, highest)


def _smaller_sides(code: Code, counts: NDArray) -> FloatArray:
    k, column = np.nonzero(code)
    above = code[k, column] > 0
    sides = [np.bincount(column, counts[k] * side, code.shape[1]) for side in (above, ~above)]
    return np.minimum(*sides)


def _shared_slope(blocks: Iterator[_Block], typical: float, n_pseudo: float) -> float:
    """One slope, without an offset, for all columns and for typical pseudo-observations."""
    parts = [(block.margins, block.targets(), block.weight) for block in blocks]
    parts.append((np.array([typical]), expit([PRIOR_LOG_ODDS]), np.array([n_pseudo])))
    margins, targets, weight = map(np.concatenate, zip(*parts, strict=True))
    slope = fit_segments(Segments(np.array([len(margins)])), margins, targets, weight, False)[0]
    return float(slope[0])


def _fit_shrunk(
    block: _Block, lacking: FloatArray, typical: float, shared: float
) -> tuple[FloatArray, FloatArray]:
    """Give each column two pseudo-observations, at plus and minus a typical scale, and fit it."""
    places = np.repeat(block.segments.starts, 2)
    pseudo = np.tile([typical, -typical], len(lacking))
    return fit_segments(
        Segments(block.segments.sizes + 2),
        np.insert(block.margins, places, pseudo + np.repeat(block.biases(), 2)),
        np.insert(block.targets(), places, expit(shared * pseudo)),
        np.insert(block.weight, places, np.repeat(lacking, 2)),
        True,
    )


def fit_segments(
    columns: Segments,
    margins: FloatArray,
    targets: FloatArray,
    weight: FloatArray,
    with_offset: bool,
) -> tuple[FloatArray, FloatArray]:
    """Return the slope ≥ 0 and the offset with the least cross-entropy, for each column."""
    share = weight / columns.spread(columns.sum(weight))

    # Standardising makes the fit independent of the learner's scale. Dividing by the largest
    # margin first keeps the squares from overflowing.
    largest = np.maximum.reduceat(np.abs(margins), columns.starts)
    largest[largest == 0] = 1
    x = margins / columns.spread(largest)
    centre = columns.sum(share * x) * with_offset
    x -= columns.spread(centre)
    spread = np.sqrt(columns.sum(share * x * x))
    spread[spread < 1e-12] = np.inf  # a constant margin says nothing
    x /= columns.spread(spread)

    # The loss is convex, so if it rises with the slope at the best flat sigmoid, the best
    # non-negative slope is zero; and if it falls, the constraint can be ignored.
    level = columns.sum(share * targets) if with_offset else np.full(len(spread), 0.5)
    rise = np.maximum(columns.sum(share * x * (targets - columns.spread(level))), 0)
    x *= columns.spread(rise > 0)
    # Start from the sigmoid of two Gaussians with one variance, which saves a third of the steps.
    variance = level * (1 - level)
    slope = np.minimum(rise / np.maximum(variance - rise**2, 1e-12), _STEEPEST_START)
    offset = np.log(level / (1 - level)) + slope * rise * (level - 0.5) / variance
    slope, offset = _newton(columns, x, targets, share, slope, offset, with_offset)
    slope = np.maximum(slope, 0) / spread
    return slope / largest, offset - slope * centre


def _newton(
    columns: Segments,
    x: FloatArray,
    targets: FloatArray,
    share: FloatArray,
    slope: FloatArray,
    offset: FloatArray,
    with_offset: bool,
) -> tuple[FloatArray, FloatArray]:
    """Minimise every column's cross-entropy by damped Newton steps."""

    def evaluate(slope: FloatArray, offset: FloatArray) -> tuple[FloatArray, FloatArray]:
        logits = np.clip(columns.spread(slope) * x + columns.spread(offset), -700, 700)
        inverse = 1 + np.exp(-logits)
        return columns.sum(share * (np.log(inverse) + (1 - targets) * logits)), 1 / inverse

    loss, q = evaluate(slope, offset)
    active = np.ones(len(slope), dtype=bool)
    for _ in range(_MAX_STEPS):
        residual, curvature = share * (q - targets), share * q * (1 - q)
        g_slope, g_offset = columns.sum(residual * x), columns.sum(residual) * with_offset
        h_offset = columns.sum(curvature) + 1e-14
        curvature *= x
        h_slope, h_cross = columns.sum(curvature * x) + 1e-14, columns.sum(curvature) * with_offset
        determinant = np.maximum(h_slope * h_offset - h_cross**2, 1e-15 * h_slope * h_offset)
        d_slope = (h_cross * g_offset - h_offset * g_slope) / determinant
        d_offset = (h_cross * g_slope - h_slope * g_offset) / determinant
        decrement = -(g_slope * d_slope + g_offset * d_offset)
        # The last step is too small for the loss to judge, so it is taken on trust.
        done = active & (decrement < _TOLERANCE)
        slope, offset = slope + done * d_slope, offset + done * d_offset
        active &= ~done
        if not active.any():
            break
        step = active.astype(float)
        for _ in range(_MAX_HALVINGS):
            trial = slope + step * d_slope, offset + step * d_offset
            trial_loss, q = evaluate(*trial)
            worse = active & (trial_loss > loss - 1e-4 * step * decrement)
            if not worse.any():
                break
            step[worse] /= 2
        (slope, offset), loss = trial, trial_loss
        active &= ~worse
    return slope, offset
