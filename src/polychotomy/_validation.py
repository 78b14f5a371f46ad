"""Checks of parameters, labels, weights, log-odds and the fit; and how weights reach a learner."""

import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from inspect import Parameter, signature
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import assert_all_finite, check_random_state, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import has_fit_parameter

from polychotomy._samples import ClassIndices, FloatArray

# The log-odds of the largest double below 1 is 36.7, so every probability that can be told from
# certainty passes unchanged, and one mistaken certainty costs a finite loss.
LOGIT_BOUND = 40.0
# What a dichotomizer is taken to say of a typical sample, when there is no evidence.
PRIOR_LOG_ODDS = 3.0
_ENOUGH_ROWS = 30  # with fewer, a good model can also look like chance


class ParameterError(ValueError, TypeError):
    """Either kind of handler catches it, as with scikit-learn's own."""


def check_number(
    name: str,
    value: Any,
    *others: Any,
    low: float = 0,
    high: float = inf,
    strict: bool = False,
    kind: type = Real,
) -> None:
    """Refuse all but ``others`` and finite numbers from ``low`` to ``high``, or strictly inside."""
    if isinstance(value, str | float | None) and value in others:
        return
    ends: Literal["neither", "both"] = "neither" if strict else "both"
    also = f" It may also be {' or '.join(map(repr, others))}." if others else ""
    try:
        check_scalar(value, name, kind, min_val=low, max_val=high, include_boundaries=ends)
    except (TypeError, ValueError) as error:
        raise ParameterError(f"{error}{also}") from None
    if not isfinite(value):
        raise ParameterError(f"{name} must be finite; got {value}.{also}")


def check_count(name: str, value: Any, *others: Any, low: int = 1) -> None:
    """Refuse all but ``others`` and whole numbers of at least ``low``."""
    check_number(name, value, *others, low=low, kind=Integral)


def check_option(name: str, value: Any, options: Collection = (True, False)) -> None:
    """Refuse a value that is not among the options."""
    if not isinstance(value, str | Integral | np.bool_ | None) or value not in options:
        listed = ", ".join(map(repr, options))
        raise ParameterError(f"{name} must be one of {listed}; got {value!r}.")


def nested_values(estimator: BaseEstimator, parameter: str) -> list[tuple[str, Any]]:
    """Return the full name and the value of a parameter, wherever it occurs in an estimator."""
    return [item for item in estimator.get_params().items() if item[0].split("__")[-1] == parameter]


def seeded_clone(estimator: BaseEstimator, random_state: Any) -> BaseEstimator:
    """Clone an estimator, and seed whatever in it is not seeded."""
    copy = clone(estimator)
    seed = int(check_random_state(random_state).randint(np.iinfo(np.int32).max))
    unseeded = [name for name, value in nested_values(copy, "random_state") if value is None]
    copy.set_params(**dict.fromkeys(unseeded, seed))
    return copy


def check_labels(y: ArrayLike) -> NDArray:
    """Return class labels as a vector, refusing missing values and continuous targets."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    # scikit-learn would turn pandas' nullable integers and booleans into floats.
    labels = column_or_1d(np.asarray(y) if hasattr(y, "to_numpy") else y, warn=True)
    # In a list of strings, NumPy would turn NaN into the label "nan".
    if labels.dtype == object or (labels.dtype.kind == "U" and isinstance(y, list | tuple)):
        for row, label in enumerate(np.asarray(y, dtype=object).ravel()):
            # NaN differs from itself, and pandas' NA answers neither True nor False.
            if label is None or str(label == label) != "True":
                raise ValueError(f"Input y contains NaN: the label in row {row} is {label}.")
    else:
        assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return labels


def check_weights(sample_weight: ArrayLike | None, n_samples: int) -> NDArray[np.float64]:
    """Return a fresh vector of finite, non-negative weights; ones by default."""
    if sample_weight is None:
        return np.ones(n_samples)
    weight = np.asarray(sample_weight, dtype=float).copy()
    if weight.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weight.shape}; expected ({n_samples},).")
    if not np.isfinite(weight).all() or (weight < 0).any():
        raise ValueError("sample_weight must be finite and not negative.")
    if not weight.any():
        raise ValueError("sample_weight is zero for every sample.")
    return weight


def as_counts(weight: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scale up weights that are shares: they sum to less than their effective number of samples.

    That number is (Σ w)² / Σ w², which whole counts never fall short of.
    """
    relative = weight / weight.max()
    largest = relative.sum() / (relative @ relative)
    return weight if weight.max() >= largest * (1 - 1e-12) else largest * relative


def _class_factors(
    class_weight: dict | str, labels: NDArray, weight: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return each sample's class weight. scikit-learn's function misses a key such as "1"."""
    classes, index = np.unique(labels, return_inverse=True)
    if isinstance(class_weight, dict):
        names = classes.tolist()
        # A fold may lack a class, so a spare key is a mistake only beside a class without one.
        spare = [key for key in class_weight if key not in names]
        if spare and any(name not in class_weight for name in names):
            raise ValueError(f"class_weight names {spare}, but the classes are {names}.")
        return np.array([class_weight.get(name, 1) for name in names], dtype=float)[index]
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise ValueError(f"class_weight must be a dict or 'balanced'; got {class_weight!r}.")
    totals = np.bincount(index, weight)
    return (totals.sum() / (len(classes) * totals))[index]


def encode_targets(
    y: ArrayLike, sample_weight: ArrayLike | None = None, class_weight: dict | str | None = None
) -> tuple[NDArray, NDArray[np.intp], NDArray[np.float64] | None]:
    """Return the sorted classes, each sample's class index, and its weight.

    The weights include ``class_weight``, and are None if neither kind was given. A sample of
    weight zero counts as absent: its index is −1, and it alone does not make a class.
    """
    labels = check_labels(y)
    weight = check_weights(sample_weight, len(labels))
    if class_weight is not None:
        present = weight > 0
        weight[present] *= _class_factors(class_weight, labels[present], weight[present])
        if not np.isfinite(weight).all() or (weight < 0).any():
            raise ValueError("class_weight must be finite and not negative.")
    present = weight > 0
    index = np.full(len(labels), -1, dtype=np.intp)
    classes, index[present] = np.unique(labels[present], return_inverse=True)
    if len(classes) < 2:
        where = "y" if present.all() else "y, among the samples of positive weight,"
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "0 samples"
        raise ValueError(f"At least two classes are needed, but {where} has {found}.")
    return classes, index, None if sample_weight is None and class_weight is None else weight


def check_logits(logits: ArrayLike, n_dichotomies: int | None = None) -> NDArray[np.float64]:
    """Return log-odds as a float64 matrix within ``±LOGIT_BOUND``, refusing NaN.

    The input is never modified. It is returned as it is when it needs no change, so the caller
    must not write to the result.
    """
    if np.iscomplexobj(logits):
        raise ValueError("Complex data not supported: log-odds are real numbers.")
    matrix = np.asarray(logits, dtype=np.float64)
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(
            "The log-odds must be a non-empty matrix of samples × dichotomies; "
            f"got shape {matrix.shape}."
        )
    if n_dichotomies is not None and matrix.shape[1] != n_dichotomies:
        raise ValueError(
            f"The log-odds have {matrix.shape[1]} columns, but the code has {n_dichotomies} "
            "dichotomies (a code is classes × dichotomies)."
        )
    if matrix.min() >= -LOGIT_BOUND and matrix.max() <= LOGIT_BOUND:  # False if any is NaN
        return matrix
    missing = np.isnan(matrix)
    if missing.any():
        row, column = np.argwhere(missing)[0]
        raise ValueError(f"The log-odds contain NaN, first in row {row}, column {column}.")
    return np.clip(matrix, -LOGIT_BOUND, LOGIT_BOUND)


def bound_logits(logits: NDArray[np.float64], n_classes: int) -> NDArray[np.float64]:
    """Bring the log-odds of new samples within the bound, as a classifier's decoder gets them."""
    if n_classes == 2:
        # Clipping would tie the most confident samples, which the learner ranks. So the last
        # stretch before the bound is made to hold all that lie beyond it, in order.
        knee = LOGIT_BOUND - 4
        excess = np.maximum(np.abs(logits) - knee, 0)
        logits = np.clip(logits, -knee, knee) + np.sign(logits) * (4 - 16 / (4 + excess))
    return check_logits(logits)


def warn_if_probabilities(logits: NDArray[np.float64], name: str) -> None:
    """Point out the commonest mistake of those who bring their own dichotomizers."""
    if 0 <= logits.min() < logits.max() <= 1:
        warnings.warn(
            f"Every entry of {name} lies between 0 and 1, but log-odds are expected. If these are "
            f"probabilities, pass scipy.special.logit({name}).",
            stacklevel=3,
        )


def warn_if_nothing_learned(proba: FloatArray, y: ClassIndices, weight: FloatArray) -> None:
    """Warn if neither the labels nor the probabilities of some rows beat the class shares."""
    weight = weight / weight.sum()
    shares, own = np.bincount(y, weight), proba[np.arange(len(y)), y]
    accuracy, loss = weight @ (proba.argmax(axis=1) == y), -weight @ np.log(own + 1e-15)
    guess, baseline = shares.max(), -weight @ np.log(shares[y] + 1e-15)
    chance = guess + 2 * np.sqrt(guess * (1 - guess) * (weight @ weight))
    if len(y) >= _ENOUGH_ROWS and accuracy <= chance and loss > 0.995 * baseline:
        warnings.warn(
            "The model learned nothing: it does no better than the class shares. Either the "
            "features say nothing of the classes, or the learner does not suit them.",
            stacklevel=4,
        )


@dataclass(frozen=True)
class WeightRoute:
    """The arguments of ``fit`` that take the weights, and whether they need metadata routing."""

    arguments: tuple[str, ...] = ()
    routed: bool = False

    def fit(self, estimator: BaseEstimator, X: Any, y: NDArray, weight: NDArray | None) -> None:
        """Fit the estimator for which the route was found, or a clone of it."""
        options = {} if weight is None else dict.fromkeys(self.arguments, weight)
        try:
            with config_context(enable_metadata_routing=(self.routed and bool(options)) or None):
                estimator.fit(X, y, **options)
        except UnsetMetadataPassedError as error:
            raise UnsetMetadataPassedError(
                message="Both class_weight and sample_weight reach the learner as sample_weight, "
                f"and metadata routing is on. {error}",
                unrequested_params=error.unrequested_params,
                routed_params=error.routed_params,
            ) from error


def find_route(estimator: BaseEstimator, weighted: bool = True) -> WeightRoute:
    """Prepare, in place, an estimator that is ours to change; refuse one that takes no weights.

    A transformer without weights is skipped. A classifier without them would silently learn
    another problem, so it is refused.
    """
    if not weighted:
        return WeightRoute()
    if reason := weight_obstacle(estimator):
        raise ValueError(f"{reason}, so it cannot be used with sample_weight or class_weight.")
    if get_config()["enable_metadata_routing"]:
        return WeightRoute(("sample_weight",))  # the user's own requests decide
    steps = _members(estimator) if isinstance(estimator, Pipeline) else [estimator]
    if any(map(_delegates, steps)) and _request_weights(estimator):
        return WeightRoute(("sample_weight",), routed=True)
    return WeightRoute(tuple(_arguments(estimator)))


def weight_obstacle(estimator: Any) -> str | None:
    """Name the part of a classifier that keeps it from taking weights, if there is one."""
    if isinstance(estimator, Pipeline):
        *transformers, last = _members(estimator)
        for step in transformers:
            if hasattr(step, "fit_resample"):
                return f"{type(step).__name__} changes the rows, but not their sample_weight"
        return weight_obstacle(last)
    if isinstance(estimator, FrozenEstimator) or has_fit_parameter(estimator, "sample_weight"):
        return None
    if not _delegates(estimator):
        return f"{type(estimator).__name__} does not accept sample_weight"
    return next(filter(None, map(weight_obstacle, _members(estimator))), None)


def _members(estimator: Any) -> list[Any]:
    """The estimators directly inside another, alone or in a list of named ones."""
    if not hasattr(estimator, "get_params") or isinstance(estimator, FrozenEstimator):
        return []
    found = []
    for value in estimator.get_params(deep=False).values():
        named = isinstance(value, list | tuple) and all(isinstance(v, tuple) for v in value)
        found += [pair[1] for pair in value if len(pair) > 1] if named else [value]
    return [part for part in found if hasattr(part, "fit") and not isinstance(part, type)]


def _delegates(estimator: Any) -> bool:
    """Whether ``fit`` hands its keyword arguments on to estimators inside."""
    if has_fit_parameter(estimator, "sample_weight") or not _members(estimator):
        return False
    parameters = signature(estimator.fit).parameters.values()
    return any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)


def _parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    for member in _members(estimator):
        yield from _parts(member)


def _request_weights(estimator: BaseEstimator) -> bool:
    """Have every part ask for the weights. Return whether routing then delivers them."""
    parts = [part for part in _parts(estimator) if not isinstance(part, FrozenEstimator)]
    with config_context(enable_metadata_routing=True):
        try:
            for part in parts:
                part.get_metadata_routing()
        except (NotImplementedError, AttributeError):
            return False
        for part in parts:
            for method in ("fit", "score"):
                request = getattr(part, f"set_{method}_request", None)
                if request and "sample_weight" in signature(request).parameters:
                    request(sample_weight=True)
            if isinstance(getattr(part, "scoring", None), str) and _members(part):
                part.scoring = get_scorer(part.scoring).set_score_request(sample_weight=True)
        return bool(estimator.get_metadata_routing().consumes("fit", ["sample_weight"]))


def _arguments(estimator: Any) -> list[str]:
    """The arguments that take weights without routing."""
    if isinstance(estimator, Pipeline):
        steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
        return [f"{name}__{key}" for name, step in steps for key in _arguments(step)]
    if has_fit_parameter(estimator, "sample_weight"):
        return ["sample_weight"]
    return _arguments(_members(estimator)[0]) if _delegates(estimator) else []
