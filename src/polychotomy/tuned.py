"""A coded classifier that tries several learners, and averages the good ones."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NoReturn, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import validate_data

from polychotomy._base import Candidate, DecomposedClassifier, fit_candidate
from polychotomy._preparation import Preparation
from polychotomy._samples import Code, FloatArray, mean_by_sample, view_rows
from polychotomy._validation import ParameterError, find_route, warn_if_nothing_learned
from polychotomy.decoders._base import BaseDecoder, checked_scores
from polychotomy.dichotomizers._bank import Dichotomizers
from polychotomy.dichotomizers._kernel_svm import KernelSVM
from polychotomy.dichotomizers._learners import check_learner, learner_name, split_pipeline
from polychotomy.dichotomizers._plan import Plan, adapt

__all__ = ["CodedClassifierCV"]

_DEFAULT_GRID = [
    {"kernel": ["sharp"], "C": [50.0]},
    {"kernel": ["smooth"], "C": [1.0]},
    {"kernel": ["wide"], "C": [100.0]},
]
_MOST_SETTINGS = 1000
_LEAST_WEIGHT = 0.05  # so at most twenty candidates are held, however large the grid
_LEAST_GAIN = 1e-4  # in the slope of the log-loss; keeps out a copy of a candidate
_LEAST_LIKELIHOOD = 1e-15


@dataclass(eq=False, repr=False)
class CodedClassifierCV(DecomposedClassifier):
    """Average a few :class:`~polychotomy.CodedClassifier` models, weighted by held-out log-loss.

    With no arguments it takes a raw table, and averages three kernel machines. Each candidate is
    fitted once, and judged by its held-out probabilities. The result is the weighted average of
    their probabilities that has the least log-loss. A candidate whose weight would be under 0.05 is
    dropped. One that fails is left out with a warning, unless every setting fails. See
    :doc:`/book/tuning`.

    Parameters
    ----------
    estimator : classifier, optional
        The learner, which is given X as it is. The default is
        :class:`~polychotomy.dichotomizers.KernelSVM`, behind a :class:`~polychotomy.Preparation`,
        so that X may have text, categories and gaps.
    param_grid : dict or list of dicts, optional
        The learner's settings, as for ``ParameterGrid``; at most 1,000. The default learner has one
        for each of its three kernels, whose weights are drawn towards equal by one imaginary row
        each. Another learner without a grid is one candidate.
    extra_estimators : list of classifiers, optional
        Further candidates. With the default learner they get the prepared table, in its own units;
        a pipeline always gets X as it is. Here or as ``estimator``, a bagged model such as a forest
        is fitted to all the classes at once, and answers for every column.
    code, decoder, calibration, cv, class_weight, n_jobs, random_state, verbose, store_held_out
        As in :class:`~polychotomy.CodedClassifier`. All candidates share one code, and any folds.
    max_memory : float, optional
        As there, for each candidate. Only those that have a weight so far are held in memory.

    Attributes
    ----------
    cv_results_ : dict of lists
        An entry for each candidate, the grid's first: the ``estimator``'s name, its ``params``,
        its held-out ``log_loss`` and ``accuracy``, how samples were held out (``cv``), and its
        ``weight``. ``pandas.DataFrame`` makes a table of it.
    best_params_ : dict
        The setting of the grid that has the least held-out log-loss.
    best_score_ : float
        Minus that log-loss.
    candidate_weights_ : ndarray of shape (n_candidates,)
        The weights, in the order of ``cv_results_``. They sum to 1.
    code_ : ndarray of shape (n_classes, n_kept * n_dichotomies)
        The code, once for each candidate that is kept. ``estimators_`` and ``log_odds`` have
        these columns, and ``decoder_`` turns the log-odds into the averaged probabilities.
    preparation_ : Preparation or None
        Turns the default learner's features into numbers.
    scaler_ : transformer or None
        Then brings them to one scale.
    held_out_proba_ : ndarray of shape (n_samples, n_classes)
        With ``store_held_out``, the average of the held-out probabilities. It is slightly
        optimistic, because the same samples chose the weights.
    cv_ : str or int
        How the heaviest candidate's samples were held out.
    classes_ : ndarray of shape (n_classes,)
        As in :class:`~polychotomy.CodedClassifier`, like ``n_features_in_`` and
        ``feature_names_in_``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from polychotomy import CodedClassifierCV
    >>> X, y = load_iris(return_X_y=True)
    >>> CodedClassifierCV().fit(X, y).predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    estimator: BaseEstimator | None = None
    param_grid: dict | Sequence[dict] | None = None
    _: KW_ONLY
    extra_estimators: Sequence[BaseEstimator] | None = None
    code: Any = "all-pairs"
    decoder: BaseEstimator | None = None
    calibration: str | float | None = "robust"
    cv: Any = "auto"
    class_weight: dict | str | None = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    max_memory: float | None = None
    verbose: bool | int = False
    store_held_out: bool = False

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit each candidate, and offer it to the average of those kept so far.

        Parameters
        ----------
        X, y, sample_weight, groups
            As for :class:`~polychotomy.CodedClassifier`. The weights also weigh the log-loss.

        Returns
        -------
        self
        """
        named = self.estimator is not None
        default_grid = not named and self.param_grid is None
        grid = _checked_grid(self._learner(), _DEFAULT_GRID if default_grid else self.param_grid)
        raw = data = self._check_data(X, y, sample_weight)
        self.preparation_ = None if named else Preparation().fit(view_rows(raw.X, raw.rows))
        if self.preparation_ is not None:
            data = replace(raw, X=self.preparation_.transform(raw.X))

        # One code and one set of folds for all, and whatever can be refused before any training.
        learners = [_configure(self._learner(), params) for params in grid]
        # A plan without a learner scales X. Each candidate's is a copy, with its own learner.
        first = self._plan(learners[0] if named else None, data, groups, self.random_state)
        self.scaler_ = first.scaler
        plans = [self._with_learner(first, learner) for learner in learners]
        for extra in self._extras():
            # An extra shares the folds and the copies, but takes X unscaled.
            given = raw if isinstance(extra, Pipeline) else data
            given = replace(given, leaders=first.data.leaders, pooled=first.data.pooled)
            plans.append(self._with_learner(replace(first, data=given, scaler=None), extra))
        code = plans[0].make_code(self.code, y, self.random_state)
        for plan in plans:
            plan.check_memory(code)
            if plan.data.weighted:
                find_route(clone(plan.adapter.learner))

        search = _Search(code, self.calibration, prior=float(default_grid))
        for plan, params in zip(plans, grid + [{}] * len(self._extras()), strict=True):
            search.offer(plan, params)
        self._keep_mixture(search, len(grid), first)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan |= self.estimator is None
        for extra in self._extras():
            accepted = get_tags(extra).input_tags
            tags.input_tags.sparse &= accepted.sparse
            if self.estimator is not None or isinstance(extra, Pipeline):
                tags.input_tags.allow_nan &= accepted.allow_nan
            tags.input_tags.positive_only |= accepted.positive_only
        return tags

    def _check_samples(self, X: Any, reset: bool) -> Any:
        if self.estimator is not None or hasattr(X, "shape"):
            return super()._check_samples(X, reset)
        return validate_data(self, X, reset=reset, dtype=object, ensure_all_finite=False)

    def _learner(self) -> BaseEstimator:
        return KernelSVM() if self.estimator is None else check_learner(self.estimator)

    def _extras(self) -> list[BaseEstimator]:
        extras = [] if self.extra_estimators is None else self.extra_estimators
        if not isinstance(extras, list | tuple) or not all(hasattr(e, "fit") for e in extras):
            raise ParameterError(f"extra_estimators must be a list of classifiers; got {extras!r}.")
        return list(map(check_learner, extras))

    def _with_learner(self, plan: Plan, learner: BaseEstimator) -> Plan:
        """Return the same plan for another learner. A bagged one is fitted to all the classes."""
        bagged = hasattr(split_pipeline(learner)[1], "oob_score")
        adapter = adapt(learner, self.random_state, bagged and hasattr(learner, "predict_proba"))
        if (X := adapter.check_samples(plan.data.X)) is not plan.data.X:
            plan = replace(plan, data=replace(plan.data, X=X))
        return replace(plan, adapter=adapter)

    def _keep_mixture(self, search: "_Search", n_settings: int, plan: Plan) -> None:
        """Set the fitted attributes. The first ``n_settings`` candidates are the grid's."""
        results, kept = dict(search.results), search.kept
        if np.isnan(results["log_loss"][:n_settings]).all():
            raise search.errors[0]
        search.repeat_warnings()
        best = int(np.nanargmin(results["log_loss"][:n_settings]))
        self.best_params_, self.best_score_ = results["params"][best], -results["log_loss"][best]
        self.candidate_weights_ = weights = search.weights
        self.cv_results_ = results | {"weight": weights.tolist()}
        self.cv_ = results["cv"][weights.argmax()]

        # Settings that share their vectors are scored, and stored, as one set of dichotomizers.
        shared = {"C", "gamma"} | ({"kernel"} if isinstance(self._learner(), KernelSVM) else set())
        families, parts = defaultdict(list), []
        for number, candidate in kept.items():
            params = results["params"][number]
            others = {k: v for k, v in params.items() if k.split("__")[-1] not in shared}
            joins = number < n_settings and not candidate.dichotomizers.multiclass
            families[joblib.hash(others) if joins else number].append(number)
        for numbers in families.values():
            parts.append(part := Dichotomizers.join([kept[n].dichotomizers for n in numbers]))
            if self.preparation_ is not None and not isinstance(part.estimators[0], Pipeline):
                part.transformers = self.preparation_, *part.transformers
        order = [number for numbers in families.values() for number in numbers]
        mixture = MixtureDecoder([kept[number].decoder for number in order], weights[order])
        self._keep(parts, mixture)
        self.code_ = mixture.code_

        data, rows = plan.data, kept[order[0]].rows
        proba = np.sum([weights[number] * search.proba[number] for number in kept], axis=0)
        if self.store_held_out:
            self.held_out_proba_ = mean_by_sample(proba, rows, len(data.y))
        warn_if_nothing_learned(proba, data.y[rows], data.weight[rows])


class _Search:
    """Fits candidates one at a time, and holds only those that have a weight in the mixture.

    ``results`` and ``weights`` cover all so far. ``kept`` and ``proba`` hold some, by number.
    Each candidate is credited with ``prior`` imaginary rows that it alone gets right.
    """

    def __init__(self, code: Code, calibration: str | float | None, prior: float) -> None:
        self.code, self.calibration, self.prior = code, calibration, prior
        self.results: dict[str, list] = defaultdict(list)
        self.kept: dict[int, Candidate] = {}
        self.proba: dict[int, FloatArray] = {}
        self.weights: FloatArray = np.empty(0)
        self.errors: dict[int, Exception] = {}
        self.warnings: list[list[warnings.WarningMessage]] = []

    def offer(self, plan: Plan, params: dict[str, Any]) -> None:
        """Fit a candidate, weigh it against those that are kept, and drop any without weight."""
        name, number = learner_name(plan.adapter.learner), len(self.weights)
        row = dict(estimator=name, params=params, log_loss=np.nan, accuracy=np.nan, cv=None)
        self.weights = np.append(self.weights, 0.0)
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                new = fit_candidate(plan, self.code, self.calibration)
            except Exception as error:  # whatever a stranger's learner raises, as in GridSearchCV
                error.add_note(f"This was the candidate {name} {params}.")
                self.errors[number] = error
            else:
                row |= self._weigh(number, new, plan)
        self.warnings.append(caught)
        for column, value in row.items():
            self.results[column].append(value)
        if plan.workers.verbose:
            loss = row["log_loss"]
            print(f"Candidate {number + 1}, {name} {params}: held-out log-loss {loss:.4f}")

    def _weigh(self, number: int, new: Candidate, plan: Plan) -> dict[str, Any]:
        """Find the weights with a new candidate, and return its entries in ``cv_results_``."""
        truth, counts = plan.data.y[new.rows], plan.data.held_out_weights(new.rows)
        proba, shares = new.held_out_proba(), counts / counts.sum()
        rivals, before = self.proba | {number: proba}, self.weights[list(self.kept)]
        own = np.column_stack([each[np.arange(len(truth)), truth] for each in rivals.values()])
        # Below the samples come the imaginary rows, one for each candidate.
        likelihoods = np.maximum(np.vstack([own, np.eye(len(rivals))]), _LEAST_LIKELIHOOD)
        evidence = np.append(counts, [self.prior] * len(rivals))
        self.weights[list(rivals)] = admit(likelihoods, evidence / evidence.sum(), before)
        self.proba = {key: each for key, each in rivals.items() if self.weights[key]}
        self.kept[number] = new._replace(logits=None)
        self.kept = {key: self.kept[key] for key in self.proba}
        loss, right = -shares @ np.log(likelihoods[: len(own), -1]), proba.argmax(axis=1) == truth
        return {"log_loss": float(loss), "accuracy": float(shares @ right), "cv": new.cv}

    def repeat_warnings(self) -> None:
        """Tell of the candidates that failed, and pass on the warnings of those that are kept."""
        for number, error in self.errors.items():
            candidate = f"{self.results['estimator'][number]} {self.results['params'][number]}"
            warnings.warn(f"{candidate} failed, and is left out: {error}", FitFailedWarning, 4)
        for number in self.kept:
            for each in self.warnings[number]:
                warnings.warn(each.message, stacklevel=4)


def _checked_grid(learner: BaseEstimator, param_grid: Any) -> list[dict[str, Any]]:
    """Return a user's settings; refuse too many, and names that the learner lacks."""
    try:
        grid = ParameterGrid({} if param_grid is None else param_grid)
    except (TypeError, ValueError) as error:
        raise ParameterError(f"param_grid is not a grid: {error}") from error
    if not 1 <= (count := grid.__len__()) <= _MOST_SETTINGS:  # len() overflows on a huge grid
        sizes = [{name: len(values) for name, values in part.items()} for part in grid.param_grid]
        raise ParameterError(
            f"param_grid must have from 1 to {_MOST_SETTINGS:,} settings, but has {count:,}. "
            f"Its numbers of values are {sizes}."
        )
    for params in grid:
        try:
            _configure(learner, params)
        except ValueError as error:
            raise ParameterError(f"param_grid has the bad setting {params}: {error}") from error
    return list(grid)


def _configure(learner: BaseEstimator, params: dict[str, Any]) -> BaseEstimator:
    """Return a clone with these parameters, which shares no estimator with the grid."""
    return clone(learner).set_params(**clone(params, safe=False))


def mixture_weights(likelihoods: FloatArray, shares: FloatArray) -> FloatArray:
    """Return the weights, non-negative and summing to 1, that minimise the mixture's log-loss.

    ``likelihoods`` is samples × candidates: the probability given to the sample's own class.
    ``shares`` weighs the samples, and sums to 1.
    """
    relative = likelihoods / likelihoods.max(axis=1, keepdims=True)

    def objective(weights: FloatArray) -> tuple[float, FloatArray]:
        # Adding the sum of the weights replaces the constraint: at the minimum, that sum is 1.
        mixed = relative @ weights + 1e-12
        return weights.sum() - shares @ np.log(mixed), 1 - (shares / mixed) @ relative

    count = likelihoods.shape[1]
    start, bounds = np.full(count, 1 / count), [(1e-9, 1)] * count
    with warnings.catch_warnings():
        # Older SciPy reports each step that it clips back to the bounds, which does no harm.
        warnings.filterwarnings("ignore", "Values in x were outside bounds")
        weights = minimize(objective, start, jac=True, method="SLSQP", bounds=bounds, tol=1e-12).x
    return weights / weights.sum()


def admit(likelihoods: FloatArray, shares: FloatArray, weights: FloatArray) -> FloatArray:
    """Offer the last candidate to the others' mixture. Return new weights, 0 for any to drop."""
    if len(weights):
        ratios = likelihoods[:, -1] / (likelihoods[:, :-1] @ weights)
        if shares @ ratios <= 1 + _LEAST_GAIN:
            return np.append(weights, 0.0)
    kept = np.arange(likelihoods.shape[1])
    while (found := mixture_weights(likelihoods[:, kept], shares)).min() < _LEAST_WEIGHT:
        kept = np.delete(kept, found.argmin())
    weights = np.zeros(likelihoods.shape[1])
    weights[kept] = found
    return weights


class MixtureDecoder(BaseDecoder):
    """Averages the probabilities of fitted decoders, whose log-odds stand side by side."""

    def __init__(self, decoders: Sequence[BaseDecoder], weights: FloatArray) -> None:
        self.decoders, self.weights = decoders, weights
        self.classes_, self.class_count_ = decoders[0].classes_, decoders[0].class_count_
        self.code_ = np.hstack([decoder.code_ for decoder in decoders])
        self.n_features_in_ = self.code_.shape[1]

    def __sklearn_clone__(self) -> NoReturn:
        raise ParameterError(
            "The decoder_ of a CodedClassifierCV averages fitted decoders, and cannot be fitted "
            "again. Clone one of its decoders, or use GPAggregator.recommended()."
        )

    def scores(self, log_odds: FloatArray) -> FloatArray:
        """Return the logarithms of the averaged probabilities."""
        blocks = np.hsplit(log_odds, len(self.decoders))
        scores = np.array(list(map(checked_scores, self.decoders, blocks)))
        # SciPy's functions for this would take longer than the rest of a one-row prediction.
        scores -= scores.max(axis=2, keepdims=True)
        scores -= np.log(np.exp(scores).sum(axis=2, keepdims=True) / self.weights[:, None, None])
        top = scores.max(axis=0)
        return top + np.log(np.exp(scores - top).sum(axis=0))
