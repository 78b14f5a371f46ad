"""The book's colours and plots: codes, the plane, small panels and comparisons of methods."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import (
    LinearSegmentedColormap,
    ListedColormap,
    hsv_to_rgb,
    to_hex,
    to_rgba_array,
)
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from polychotomy import evaluation, results, stats

# Okabe and Ito's palette, with a few of Tol's: safe for colour-blind readers.
CLASS_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7")
COLOURS = {
    "published": "#000000",
    "baseline": "#888888",
    "loss-based": "#E69F00",
    "Bradley-Terry": "#56B4E9",
    "WMAP": "#009E73",
    "learned weights": "#0072B2",
    "recommended": "#332288",
    "one-vs-all": "#DDCC77",
    "all-pairs": "#44AA99",
    "ECOC": "#AA4499",
    "incremental": "#999933",
    "vanilla MLP": "#661100",
    "mixture": "#CC79A7",
    "MLP-Soft": "#D55E00",
    "ternary": "#117733",
}
CODE_COLOURS = ListedColormap(["#F4C7A1", "#FFFFFF", "#9CC7E4"])

_SIGNED_COLOUR_MAP = LinearSegmentedColormap.from_list("code", CODE_COLOURS(np.arange(3)))
_SAFE_COLOURS = (*CLASS_COLOURS, "#D55E00", "#56B4E9", "#332288", "#999933", "#661100", "#888888")
_MARKERS = "os^DvPX"
_GOLDEN = (5**0.5 - 1) / 2


Look = dict[str, Any]  # a class's color and marker, as scatter takes them


def class_looks(labels: ArrayLike) -> dict[object, Look]:
    """A look for each distinct label, in sorted order.

    Small whole numbers index the palette, so that a class looks the same when others are left out.
    """
    classes = np.unique(labels)
    indices = classes.dtype.kind in "iu" and np.isin(classes, range(len(_SAFE_COLOURS))).all()
    return {label: _look(label if indices else rank) for rank, label in enumerate(classes.tolist())}


def _look(k: int) -> Look:
    # Steps of the golden ratio keep any number of hues apart.
    hue = to_hex(tuple(hsv_to_rgb((k * _GOLDEN % 1, 0.75, 0.55 + 0.15 * (k % 3)))))
    colour = _SAFE_COLOURS[k] if k < len(_SAFE_COLOURS) else hue
    return {"color": colour, "marker": _MARKERS[k % len(_MARKERS)]}


def literal(label: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    parts = label if isinstance(label, tuple) else (label,)
    return ", ".join(map(str, parts)).replace("$", r"\$")


def plot_code(ax: Axes, code: ArrayLike, classes: Sequence[object] | None = None) -> None:
    """Draw a code as a grid of +, − and blank cells. A large code gets their colours alone.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    code : array-like of shape (n_classes, n_dichotomies)
        Entries in {−1, 0, +1}.
    classes : sequence, optional
        The rows' labels. By default, a DataFrame's index or the rows' numbers.

    See Also
    --------
    plot_real_code : For entries of any size.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from polychotomy import codes
    >>> from polychotomy.display import plot_code
    >>> plot_code(Figure().subplots(), codes.all_pairs(3), ["ash", "elm", "oak"])
    """
    if not np.isin(np.asarray(code, dtype=float), (-1, 0, 1)).all():
        raise ValueError("plot_code draws entries of -1, 0 and +1; for others use plot_real_code.")
    entries = _draw_cells(ax, code, classes, "dichotomy")
    if max(entries.shape) <= 60:
        size = 9 if max(entries.shape) <= 16 else 6
        for row, column in np.argwhere(entries):
            sign = "+" if entries[row, column] > 0 else "−"
            ax.text(column + 0.5, row + 0.5, sign, ha="center", va="center", fontsize=size)


def plot_real_code(ax: Axes, code: ArrayLike, classes: Sequence[object] | None = None) -> None:
    """Draw a network's output weights as a heat map, with their values.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    code : array-like of shape (n_classes, n_units)
        With more than 16 rows or columns, the values are left out.
    classes : sequence, optional
        As in :func:`plot_code`.
    """
    entries = _draw_cells(ax, code, classes, "unit")
    if max(entries.shape) <= 16:
        for (row, column), entry in np.ndenumerate(entries):
            text = f"{entry:+z.1f}".replace("-", "−")
            ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=9)


def _draw_cells(
    ax: Axes, code: ArrayLike, classes: Sequence[object] | None, xlabel: str
) -> np.ndarray:
    """Draw a code's coloured cells and its axes, and return its entries."""
    entries = np.asarray(code, dtype=float)
    if entries.ndim != 2:
        raise ValueError(f"A code is a matrix with a row per class; got shape {entries.shape}.")
    if classes is None:
        classes = code.index if isinstance(code, pd.DataFrame) else range(len(entries))
    if len(classes) != len(entries):
        raise ValueError(f"The code has {len(entries)} rows, but there are {len(classes)} classes.")
    labels = [literal(label) for label in classes]
    n_rows, n_columns = entries.shape
    limit = np.abs(entries).max(initial=1)
    edges = "#BBBBBB" if max(entries.shape) <= 120 else "none"
    ax.pcolormesh(
        entries, cmap=_SIGNED_COLOUR_MAP, vmin=-limit, vmax=limit, edgecolors=edges, linewidth=0.4
    )
    columns, rows = _tick_positions(n_columns, most=12), _tick_positions(n_rows, most=30)
    ax.set_xticks(columns + 0.5, [str(column) for column in columns])
    ax.set_yticks(rows + 0.5, [labels[row] for row in rows])
    aspect = "equal" if max(entries.shape) <= 60 else "auto"
    ax.set(xlabel=xlabel, ylabel="class", aspect=aspect, ylim=(n_rows, 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return entries


def _tick_positions(count: int, most: int) -> np.ndarray:
    return np.arange(0, count, 1 if count <= most else 5 * -(-count // (5 * most)))


def plot_points(ax: Axes, X: ArrayLike, y: ArrayLike, size: float = 10) -> None:
    """Scatter samples, with a colour and a marker for each class.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    X : array-like of shape (n_samples, 2)
        A DataFrame gives the axes their names and ticks.
    y : array-like of shape (n_samples,)
        Class labels, which ``ax.legend()`` will list.
    size : float, default=10
        The markers' area, in points squared.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from polychotomy.display import plot_points
    >>> ax = Figure().subplots()
    >>> plot_points(ax, [[0, 0], [1, 2], [2, 1]], ["oak", "ash", "oak"])
    >>> ax.get_legend_handles_labels()[1]
    ['class ash', 'class oak']
    """
    _scatter(ax, X, y, class_looks(y), size)


def plane_grid(X: ArrayLike, steps: int = 200) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A regular grid that covers the samples, with a margin of a twentieth on every side.

    Parameters
    ----------
    X : array-like of shape (n_samples, 2)
    steps : int, default=200
        The number of points along each side.

    Returns
    -------
    first, second : ndarray of shape (steps, steps)
        The two coordinates, as ``ax.contour`` takes them.
    points : ndarray of shape (steps * steps, 2)
        The same points as rows, as a classifier takes them.
    """
    points = _coordinates(X)
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, (high - low) / 20, 0.5)
    first, second = np.meshgrid(*np.linspace(low - margin, high + margin, steps).T)
    return first, second, np.column_stack([first.ravel(), second.ravel()])


def plot_regions(ax: Axes, predict: Callable[[Any], ArrayLike], X: ArrayLike, y: ArrayLike) -> None:
    """Shade the plane by the predicted class, under the samples.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    predict : callable
        Takes rows like those of ``X`` and returns labels like those of ``y``. Where it
        returns NaN or None, the plane stays white.
    X : array-like of shape (n_samples, 2)
    y : array-like of shape (n_samples,)

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from polychotomy.display import plot_regions
    >>> X, y = [[0, 0], [1, 2], [2, 1]], ["oak", "ash", "elm"]
    >>> plot_regions(Figure().subplots(), KNeighborsClassifier(1).fit(X, y).predict, X, y)
    """
    first, second, points = plane_grid(X, steps=300)
    where, winners = pd.factorize(np.asarray(predict(rows_like(X, points))))
    classes = np.unique(y)
    if unseen := set(winners.tolist()) - set(classes.tolist()):
        classes = np.append(classes, list(unseen))
    looks = class_looks(classes)
    # A missing label has the index -1.
    colours = [looks[label]["color"] for label in winners.tolist()] + ["white"]
    ax.imshow(
        to_rgba_array(colours, alpha=0.22)[where.reshape(first.shape)],
        extent=(first.min(), first.max(), second.min(), second.max()),
        origin="lower",
        aspect="auto",
    )
    _scatter(ax, X, y, looks, size=10)


def plot_units(
    ax: Axes,
    predict: Callable[[Any], ArrayLike],
    slopes: ArrayLike,
    offsets: ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
) -> None:
    """Decision regions, and each linear unit's zero line with an arrow to its positive side.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    predict : callable
        As in :func:`plot_regions`.
    slopes : array-like of shape (n_units, 2)
    offsets : array-like of shape (n_units,)
        Unit ``l`` is positive where ``slopes[l] @ x + offsets[l]`` is. It is numbered ``l``.
    X : array-like of shape (n_samples, 2)
    y : array-like of shape (n_samples,)
    """
    plot_regions(ax, predict, X, y)
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    centre, diagonal, arrow = (low + high) / 2, np.linalg.norm(high - low), min(high - low) / 14
    box = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "linewidth": 0.6}
    units = zip(np.asarray(slopes), np.asarray(offsets), strict=True)
    for unit, (slope, offset) in enumerate(units):
        length = np.linalg.norm(slope)
        if length == 0:  # A constant unit has no line.
            continue
        normal = slope / length
        foot = centre - normal * (slope @ centre + offset) / length
        line = foot + np.outer(np.linspace(-diagonal, diagonal, 500), [normal[1], -normal[0]])
        ax.plot(*line.T, color="black", linewidth=0.9)
        inside = line[np.all((line > low + 1.2 * arrow) & (line < high - 1.2 * arrow), axis=1)]
        if len(inside):
            size = {"width": arrow / 400, "head_width": arrow / 4}
            ax.arrow(*inside[0], *(arrow * normal), color="black", zorder=2, **size)
            ax.annotate(str(unit), inside[0], ha="center", va="center", fontsize=8, bbox=box)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")


def rows_like(X: ArrayLike, points: np.ndarray) -> Any:
    """``points`` with the column names of ``X``, which a model fitted on ``X`` may select by."""
    return pd.DataFrame(points, columns=X.columns) if isinstance(X, pd.DataFrame) else points


def _coordinates(X: ArrayLike) -> np.ndarray:
    points = np.asarray(X, dtype=float)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"A picture of the plane needs two features; X has shape {points.shape}.")
    return points


def _scatter(ax: Axes, X: ArrayLike, y: ArrayLike, looks: dict[object, Look], size: float) -> None:
    points, labels = _coordinates(X), np.asarray(y)
    if labels.shape != (len(points),):
        raise ValueError(f"y needs one label for each of {len(points)} rows; got {labels.shape}.")
    for label in np.unique(labels).tolist():
        style: Look = {"s": size, "edgecolors": "white", "linewidths": 0.3, **looks[label]}
        first, second = points[labels == label].T
        ax.scatter(first, second, label=f"class {literal(label)}", **style)
    if isinstance(X, pd.DataFrame):
        ax.set(xlabel=literal(X.columns[0]), ylabel=literal(X.columns[1]))
    else:
        ax.set(xlabel="$x_1$", ylabel="$x_2$", xticks=[], yticks=[])


def panel_grid(names: Sequence[str], xlabel: str, ylabel: str) -> tuple[Figure, dict[str, Axes]]:
    """Start a figure of small panels, three across, with a spare cell for the legend.

    Parameters
    ----------
    names : sequence of str
        The panels' titles, such as data sets.
    xlabel, ylabel : str
        The labels that all panels share.

    Returns
    -------
    fig : matplotlib.figure.Figure
    panels : dict
        The axes of each name. Draw on them, then call :func:`finish_grid`.
    """
    n_rows = len(names) // 3 + 1
    fig = plt.figure(figsize=(7, 1.9 * n_rows + 0.3))
    panels = {
        name: fig.add_subplot(n_rows, 3, i + 1, title=literal(name)) for i, name in enumerate(names)
    }
    fig.supxlabel(xlabel, fontsize="medium")
    fig.supylabel(ylabel, fontsize="medium")
    return fig, panels


def finish_grid(fig: Figure, panels: dict[str, Axes]) -> None:
    """Write logarithmic ticks as plain numbers, and put one legend for all in the spare cell.

    Parameters
    ----------
    fig, panels
        What :func:`panel_grid` returned.
    """
    keys: dict[str, Artist] = {}
    for ax in panels.values():
        handles, labels = ax.get_legend_handles_labels()
        keys.update(zip(labels, handles, strict=True))
        ax.tick_params(labelsize=9)
        for axis in (ax.xaxis, ax.yaxis):
            if axis.get_scale() != "linear":
                low, high = axis.get_view_interval()
                if axis.get_scale() == "log" and high < 40 * low:
                    axis.set_major_locator(LogLocator(subs=(1, 3)))
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(NullFormatter())
    spare = fig.add_subplot(len(panels) // 3 + 1, 3, len(panels) + 1)
    spare.set_axis_off()
    spare.legend(keys.values(), keys, loc="center").set_in_layout(False)


def plot_forest(
    ax: Axes,
    labels: Sequence[object],
    difference: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    *,
    colour: str = COLOURS["learned weights"],
    marker: str = "o",
    label: str | None = None,
    shift: float = 0.0,
) -> None:
    """One difference and its interval to a row. A marker is filled if its interval excludes zero.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    labels : sequence
        The rows' names, from the top down.
    difference, low, high : array-like of shape (n_rows,)
        The estimates and the ends of their intervals, in the units to be shown.
    colour, marker : str, optional
    label : str, optional
        This series' name in the legend.
    shift : float, default=0
        Moves the series down by this share of a row, so that several calls can share the rows.

    See Also
    --------
    polychotomy.stats.paired_interval : Gives the three numbers of a row.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from polychotomy.display import plot_forest
    >>> plot_forest(Figure().subplots(), ["glass", "vowel"], [1, 4], [-2, 3], [4, 5])
    """
    middle, left, right = (np.asarray(part, dtype=float) for part in (difference, low, high))
    if not middle.shape == left.shape == right.shape == (len(labels),):
        raise ValueError(f"difference, low and high need a value for each of {len(labels)} labels.")
    if np.any(left > right):
        raise ValueError("low exceeds high: they are the ends of each interval, in that order.")
    rows = np.arange(len(labels))
    faces = [colour if filled else "white" for filled in (left > 0) | (right < 0)]
    ax.axvline(0, color="black", linewidth=0.8, zorder=1)
    ax.hlines(rows + shift, left, right, color=colour, linewidth=1.2)
    ax.scatter(middle, rows + shift, 22, faces, marker=marker, edgecolors=colour, zorder=3)
    if label is not None:
        ax.plot([], [], color=colour, marker=marker, markersize=4.5, label=literal(label))
    ax.set_yticks(rows, [literal(name) for name in labels])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def plot_critical_difference(
    ax: Axes, scores: pd.DataFrame, *, alpha: float = 0.05, higher_is_better: bool = True
) -> list[list[object]]:
    """Demšar's diagram: mean ranks, with a bar under each group of methods that no test separates.

    A bar joins neighbours in rank among which no pair differs by Wilcoxon's signed-rank test with
    Holm's correction. Unlike a single critical difference of ranks, the test of a pair does not
    depend on how the other methods scored.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    scores : DataFrame
        A row for each data set and a column for each method, with no value missing.
    alpha : float, default=0.05
        The level, for all pairs together.
    higher_is_better : bool, default=True
        False for a loss or a time.

    Returns
    -------
    list of list
        The methods under each bar, best first.

    See Also
    --------
    polychotomy.stats.wilcoxon_holm, polychotomy.stats.friedman

    References
    ----------
    J. Demšar (2006). Statistical comparisons of classifiers over multiple data sets. Journal of
    Machine Learning Research 7, 1–30.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from matplotlib.figure import Figure
    >>> from polychotomy.display import plot_critical_difference
    >>> noise = np.random.default_rng(0).normal(size=(12, 3))
    >>> scores = pd.DataFrame(noise + [0, 0, 9], columns=["a", "b", "c"])
    >>> [sorted(bar) for bar in plot_critical_difference(Figure().subplots(), scores)]
    [['a', 'b']]
    """
    frame = pd.DataFrame(scores).astype(float)
    if frame.isna().any(axis=None):
        lacking = frame.columns[frame.isna().any()].tolist()
        raise ValueError(f"Scores are missing for {lacking}: drop those methods or data sets.")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha!r}.")
    ranks = frame.rank(axis=1, ascending=not higher_is_better).mean().to_numpy()
    order = np.argsort(ranks, kind="stable")
    ranks, names = ranks[order], frame.columns[order].tolist()
    groups = _tied_groups(np.asarray(stats.wilcoxon_holm(frame.to_numpy()[:, order])) < alpha)

    count, top = len(names), 0.4 * len(groups) + 0.8
    for bar, (first, last) in enumerate(groups):
        ends = ranks[[first, last]] + np.array([-0.01, 0.01]) * count
        ax.plot(ends, [0.4 * bar + 0.5] * 2, color="black", linewidth=3, solid_capstyle="butt")
    for place, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        on_left = place < count / 2
        edge, depth = (0.8, top + place) if on_left else (count + 0.2, top + count - 1 - place)
        colour = COLOURS.get(name, COLOURS["baseline"])
        ax.plot([rank, rank, edge], [0, depth, depth], color=colour, linewidth=1.2, zorder=1)
        text, side = f" {literal(name)} ({rank:.1f}) ", "right" if on_left else "left"
        ax.text(edge, depth, text, ha=side, va="center", fontsize=9)
    ax.set(xlim=(0.8, count + 0.2), ylim=(top + (count - 1) // 2 + 0.5, 0), yticks=[])
    ax.set_xlabel("mean rank (1 is best)")
    ax.xaxis.set(major_locator=MaxNLocator(integer=True), ticks_position="top")
    ax.xaxis.set_label_position("top")
    ax.spines[:].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, count))
    return [names[first : last + 1] for first, last in groups]


def _tied_groups(differ: np.ndarray) -> list[tuple[int, int]]:
    """The first and last rank of each maximal group of neighbours in which no pair differs."""
    spans = combinations(range(len(differ)), 2)
    tied = {(i, j) for i, j in spans if not differ[i : j + 1, i : j + 1].any()}
    return sorted((i, j) for i, j in tied if (i - 1, j) not in tied and (i, j + 1) not in tied)


def rank_in_arena(
    scores: pd.DataFrame | None = None,
    *,
    learner: str | None = None,
    measure: str = "log_loss",
    methods: Sequence[str] | None = None,
    datasets: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> pd.DataFrame:
    """Rank your method among those of :doc:`/book/arena`, test it against each, and draw that.

    Parameters
    ----------
    scores : DataFrame, optional
        What ``evaluation.evaluate(..., protocol="arena")`` returns, with the default seed, for two
        or more of the arena's tables. All its methods are ranked, and the first is tested. Without
        it, the stored methods are ranked alone, and the best of them is tested.
    learner : {"rbf", "linear", "boosting", "forest"}, optional
        Meet only the stored methods with this learner. By default yours meets all, and their names
        are written ``"learner: method"``.
    measure : str, default="log_loss"
        Or ``"accuracy"``, ``"balanced_accuracy"``, ``"brier"`` or ``"calibration_error"``.
    methods : list of str, optional
        Meet only these stored methods, named without their learner.
    datasets : list of str, optional
        The tables to rank on. By default, those in ``scores``, or else the test tables. A stored
        method takes part only if it ran on all of them.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    DataFrame
        A row for each method, best first: its ``mean rank``, its ``mean`` score, and the number of
        tables on which it is ``first``, alone or in a tie. ``change`` is the median change from
        it to the tested one: relative for the log-loss, and otherwise a difference. ``low`` and
        ``high`` are the sign test's interval for it, which needs six tables. ``p`` is from
        Wilcoxon's signed-rank test, with Holm's correction for these comparisons alone.

    See Also
    --------
    polychotomy.evaluation.evaluate, plot_critical_difference

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.dummy import DummyClassifier
    >>> from polychotomy import display, evaluation
    >>> mine = evaluation.evaluate({"guess": DummyClassifier()}, ["glass", "vowel"], "arena")
    >>> display.rank_in_arena(mine, measure="accuracy", ax=Figure().subplots()).index[-1]
    'guess'
    """
    measures = ["log_loss", "accuracy", "balanced_accuracy", "brier", "calibration_error"]
    higher = results.choose("measure", measure, measures).endswith("accuracy")
    table = evaluation.arena_means(scores, measure, learner, methods, datasets)
    ranks = table.rank(axis=1, ascending=not higher)
    tested = ranks.mean().idxmin() if scores is None else scores["method"].iloc[0]
    # Log-losses are comparable across tables only as ratios.
    relative = measure == "log_loss"
    values = np.log(table.clip(lower=1e-7)) if relative else table
    gaps = values.drop(columns=tested).rsub(values[tested], axis=0)
    found = (np.expm1(gaps) if relative else gaps).apply(evaluation.median_change).apply(pd.Series)
    found["p"] = stats.holm([stats.wilcoxon_holm(values[[tested, other]])[0, 1] for other in gaps])
    first = ranks.eq(ranks.min(axis=1), axis=0).sum()
    summary = pd.DataFrame({"mean rank": ranks.mean(), "mean": table.mean(), "first": first})
    summary = summary.join(found).sort_values("mean rank", kind="stable")

    ax = ax or plt.subplots(figsize=(6.5, 1 + 0.22 * len(summary)), layout="constrained")[1]
    labels = [f"{name} ({rank:.1f})" for name, rank in summary["mean rank"].items()]
    plot_forest(ax, labels, *100 * summary[["change", "low", "high"]].to_numpy().T)
    unit, side = "%" if relative else "points", "right" if higher else "left"
    ax.set_xlabel(f"change in {measure}, {unit}\n({side}: {literal(tested)} is better)")
    ax.set_ylabel("method (mean rank)")
    return summary
