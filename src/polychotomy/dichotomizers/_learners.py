"""How any learner is checked, trained for the columns of a code, and scored."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import call
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from scipy.special import expit
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import check_array, get_tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from polychotomy._samples import (
    Code,
    FloatArray,
    RowIndices,
    dense,
    take_columns,
    take_rows,
    view_rows,
)
from polychotomy._scaling import as_floats
from polychotomy._validation import LOGIT_BOUND, ParameterError, find_route, nested_values
from polychotomy.dichotomizers._data import Fold, TrainingSet
from polychotomy.dichotomizers._leave_one_out import (
    first_slots,
    has_converged,
    judges,
    ridge_shifts,
    ridge_terms,
    squared_hinge_shifts,
)
from polychotomy.dichotomizers._linear import (
    LinearSVM,
    NewtonLogistic,
    dense_if_small,
    is_factorised,
    make_design,
    solve_directly,
)

# Trees and neighbours answer exactly 0 and 1. As log-odds those would dwarf every other answer
# and flatten Platt's sigmoid, so this much is first added to both probabilities.
_PROBABILITY_FLOOR = 0.01
_AUTOMATIC = ("__", "_abc", "set_")  # names that Python and scikit-learn write into every subclass


def check_learner(estimator: Any) -> BaseEstimator:
    """Return the learner, a linear SVM by default; refuse what cannot be trained."""
    if estimator is None:
        return LinearSVM()
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise ParameterError(
            f"estimator must be a binary classifier, such as SVC(); got {estimator!r}."
        )
    last = estimator
    while isinstance(last, Pipeline):
        last = last.steps[-1][1]
    if isinstance(last, FrozenEstimator):
        raise ParameterError(
            "A FrozenEstimator cannot be the learner, which is trained anew for each dichotomy. "
            "Pass the estimator inside it."
        )
    return estimator


def check_no_class_weights(learner: BaseEstimator) -> None:
    """Refuse weights by label inside the learner, which never sees the user's labels."""
    for name, value in nested_values(learner, "class_weight"):
        if isinstance(value, dict):
            raise ParameterError(
                f"The learner has {name}={value}, but it never sees your labels: they are "
                "recoded for each dichotomy. Give the weights to the classifier instead, as "
                "in CodedClassifier(class_weight=...), or as sample_weight."
            )


def behaves_as(estimator: Any, *parents: type) -> bool:
    """Say whether an estimator is of such a class, or of a subclass that overrides nothing."""
    for parent in parents:
        if isinstance(estimator, parent):
            added = [cls for cls in type(estimator).__mro__ if cls not in parent.__mro__]
            own = {name for cls in added for name in vars(cls)}
            return not any(hasattr(parent, name) for name in own if not name.startswith(_AUTOMATIC))
    return False


def split_pipeline(learner: BaseEstimator) -> tuple[list[Any], Any]:
    """Return a pipeline's transformers and its last step, or none and the learner itself."""
    if not behaves_as(learner, Pipeline):
        return [], learner
    *transformers, last = (step for _, step in learner.steps if step not in (None, "passthrough"))
    return transformers, last


def only_scalers(transformers: list[Any]) -> bool:
    """Say whether these steps do nothing but standardise."""
    return all(behaves_as(step, StandardScaler) for step in transformers)


def last_step_and_input(learner: BaseEstimator, X: Any) -> tuple[Any, Any]:
    """Return the last step of a fitted learner, and X as that step sees it."""
    transformers, last = split_pipeline(learner)
    return last, learner[:-1].transform(X) if transformers else X


def learner_name(learner: BaseEstimator) -> str:
    """Name a learner in a message."""
    transformers, last = split_pipeline(learner)
    if transformers:
        return f"Pipeline({', '.join(map(learner_name, [*transformers, last]))})"
    kernel = getattr(last, "kernel", None)
    return type(last).__name__ + (f"(kernel={kernel!r})" if isinstance(kernel, str) else "")


def gives_only_probabilities(learner: BaseEstimator) -> bool:
    """Say whether a fitted learner's margins are the log-odds of its ``predict_proba``."""
    return not hasattr(learner, "decision_function") and hasattr(learner, "predict_proba")


def learner_margins(learner: BaseEstimator, X: Any) -> FloatArray:
    """Return a fitted learner's confidence in label 1, from the best method that it has."""
    # A learner may change its input, as copy=False allows and as sorting a sparse matrix does.
    X = X.copy() if hasattr(X, "copy") else X
    if hasattr(learner, "decision_function"):
        margins = _one_margin(learner, np.asarray(learner.decision_function(X), dtype=float))
    elif hasattr(learner, "predict_proba"):
        probabilities = np.asarray(learner.predict_proba(X), dtype=float)
        logs = np.log(np.maximum(probabilities, np.exp(-LOGIT_BOUND)))
        margins = logs[:, 1] - logs[:, 0]
    else:
        margins = 2 * np.asarray(learner.predict(X), dtype=float) - 1
    if not np.isfinite(margins).all():
        raise ValueError(f"{learner_name(learner)} gave a margin that is NaN or infinite.")
    return margins


def _one_margin(learner: BaseEstimator, scores: FloatArray) -> FloatArray:
    if scores.shape[1:] == (2,):
        return scores[:, 1] - scores[:, 0]
    if scores.ndim == 0 or scores.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{learner_name(learner)}.decision_function gave the shape {scores.shape} for two "
            "classes. It must give one score for each sample, or one for each sample and class."
        )
    return scores.ravel()


def soften(margins: FloatArray) -> FloatArray:
    """Bound log-odds that came from probabilities, keeping their order."""
    return np.log((expit(margins) + _PROBABILITY_FLOOR) / (expit(-margins) + _PROBABILITY_FLOOR))


def multiclass_margins(model: Any, code: Code, X: Any) -> FloatArray:
    """Return a multiclass model's bounded log-odds of each column's +1 against its −1 classes."""
    proba, code = model.predict_proba(X), code[model.classes_]  # a fold may lack a class
    plus, minus = (proba @ side + _PROBABILITY_FLOOR for side in (code > 0, code < 0))
    return np.log(plus / minus)


@contextmanager
def explain_failure() -> Iterator[None]:
    """A learner that fits all the data may still fail on a part of it. Say that this may be why."""
    try:
        yield
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise ValueError(
            f"{error}\nIf the learner works alone on this data, note that each dichotomizer is "
            "trained on some of the classes and folds only, and then scores every sample. Put "
            "encoders before the classifier, in a pipeline, or give them handle_unknown='ignore', "
            "and keep counts such as n_neighbors below the size of the smallest classes."
        ) from error


Scorer = Callable[[Any], FloatArray]
# A sample's shift is its held-out margin less its training margin. For each column, these are the
# rows that have one, and their shifts; None if one fit cannot tell.
Shifts = list[tuple[RowIndices, FloatArray] | None]
Trained = tuple[list[Any], Shifts]  # the columns' fitted learners, and their shifts

_MIN_CURVATURE = 1e-8


class Workers(NamedTuple):
    """Runs tasks through joblib, with a progress bar if ``verbose``."""

    n_jobs: int | None = None
    verbose: bool = False

    def blocks(self, width: int) -> list[slice]:
        """Split the columns: a few blocks for each worker, and enough to show progress."""
        workers = effective_n_jobs(self.n_jobs)
        count = min(width, 20 if self.verbose and workers < 5 else 4 * workers - 3)
        return [slice(a, b) for a, b in pairwise(width * k // count for k in range(count + 1))]

    def run(
        self, tasks: Iterable[Callable[[], Any]], total: int, label: str, **options: Any
    ) -> Iterator[Any]:
        """Yield the tasks' results in order."""
        results: Iterator[Any] = map(call, tasks)
        if total > 1 and effective_n_jobs(self.n_jobs) > 1:
            parallel = Parallel(self.n_jobs, return_as="generator", **options)
            results = parallel(delayed(call)(task) for task in tasks)
        return iter(tqdm(results, label, total, file=sys.stdout)) if self.verbose else results


class Adapter:
    """Trains a learner for some columns of a code, and scores the fitted learners on new rows.

    This class serves any learner, one column at a time. Its subclasses know more of theirs.
    """

    is_linear = False
    splits_by_column = True  # whether columns trained apart repeat no work
    has_exact_shifts = False  # if not, they are checked against refits
    chunk_entries = 2**21  # margins to ask for at a time: enough to hide the cost of the calls

    def __init__(self, learner: BaseEstimator) -> None:
        self.learner = learner
        self.transformers, self.last = split_pipeline(learner)
        self.pairwise = get_tags(learner).input_tags.pairwise  # X is a precomputed kernel

    def check_samples(self, X: Any) -> Any:
        """Make a list an array where we compute on it; otherwise X is the learner's business."""
        numeric = self.is_linear or self.pairwise
        return check_array(X, input_name="X") if numeric and not hasattr(X, "shape") else X

    def train(self, data: TrainingSet, code: Code, one_fit: bool, workers: Workers) -> Trained:
        """Fit a clone for each column, with the label 1 for its +1 side and 0 for its −1 side.

        With ``one_fit``, also find the shifts from its training margins to its held-out ones.
        """
        template, estimators, shifts = clone(self.learner), list[Any](), Shifts()
        route = find_route(template, data.weighted)
        for column in code.T:
            rows, estimator = data.rows_of(column), clone(template)
            labels = (column[data.y[rows]] > 0).astype(int)
            # The parameters need validating only once.
            with explain_failure(), config_context(skip_parameter_validation=bool(estimators)):
                route.fit(estimator, self.samples(data, rows), labels, data.weight[rows])
            estimators.append(self.completed(estimator, data, rows))
            found = self.shifts(data, column, rows, estimator) if one_fit else None
            one_fit = found is not None
            shifts.append(None if found is None else (rows[found != 0], found[found != 0]))
        return estimators, shifts

    def completed(self, estimator: Any, data: TrainingSet, rows: RowIndices) -> Any:
        """Return a fitted learner, with anything that scoring it will need."""
        return estimator

    def samples(self, data: TrainingSet, rows: RowIndices) -> Any:
        """Return a fresh copy of some training samples, since a learner may change its input."""
        samples = take_rows(data.X, rows)
        return take_columns(samples, rows) if self.pairwise else samples

    @property
    def has_leave_one_out(self) -> bool:
        """Whether one fit may give held-out margins. Scalers, which see no labels, stay fixed."""
        return only_scalers(self.transformers) and hasattr(self.last, "leave_one_out_margins")

    def shifts(
        self, data: TrainingSet, column: Code, rows: RowIndices, estimator: BaseEstimator
    ) -> FloatArray | None:
        """Return one learner's shifts on its training rows, or None for folds. Here it is asked."""
        last, X = last_step_and_input(estimator, self.samples(data, rows))
        labels, training = (column[data.y[rows]] > 0).astype(int), learner_margins(last, X)
        answer = last.leave_one_out_margins(X, labels, data.weight[rows] if data.weighted else None)
        copied = np.bincount(data.leaders[rows])[data.leaders[rows]] > 1
        if answer is None or copied.mean() > 0.2:
            return None
        margins = np.array(answer, dtype=float)
        if margins.shape != labels.shape or not np.isfinite(margins).all():
            raise ValueError(
                f"{type(last).__name__}.leave_one_out_margins must give None, or a finite margin "
                f"for each of its {len(labels)} samples; got an array of shape {margins.shape}."
            )
        if copied.any():  # it left them out one at a time, so they get a fold of their own
            fold = rows[~copied], rows[copied]
            margins[copied] = self.fold_margins(data, column[:, None], fold)[:, 0]
        return margins - training

    def inputs(self, data: TrainingSet, code: Code) -> list[Any]:
        """Return what the scorer must know of each column: here a precomputed kernel's rows."""
        return [data.rows_of(column) if self.pairwise else None for column in code.T]

    def prepare(self, X: Any) -> Any:
        """Return new samples in the form that the scorer takes."""
        return X

    def scorer(self, estimators: list[Any], inputs: list[Any]) -> Scorer:
        """Return the function from X to the margins, samples × learners."""

        def score(X: Any) -> FloatArray:
            samples = (X if rows is None else take_columns(X, rows) for rows in inputs)
            return np.column_stack(list(map(self.margins, estimators, samples)))

        return score

    def fold_margins(self, data: TrainingSet, code: Code, fold: Fold) -> FloatArray:
        """Train the columns without a fold's held-out samples, and return the margins of those."""
        rest = replace(data, rows=fold[0])
        scorer = self.scorer(self.train(rest, code, False, Workers())[0], self.inputs(rest, code))
        with explain_failure():
            return scorer(self.prepare(view_rows(data.X, fold[1])))

    def training_margins(
        self, estimators: list[Any], data: TrainingSet, code: Code, shifts: Any
    ) -> Any:
        """Return the learners' margins on their own training set, plus the sparse shifts."""
        X, entries = self.prepare(view_rows(data.X, data.rows)), shifts.tocoo()
        with explain_failure():
            margins = self.scorer(estimators, self.inputs(data, code))(X)
        margins[entries.row, entries.col] += entries.data
        return margins

    def margins(self, estimator: BaseEstimator, X: Any) -> FloatArray:
        """Return one fitted learner's margins."""
        return learner_margins(estimator, X)

    @property
    def scores_together(self) -> bool:
        """Whether the scorer gives all the columns sooner than the learners would give a few."""
        return self.is_linear

    # The accelerators replace what follows. It changes no answer.

    def is_lazy(self, X: Any, n_margins: int) -> bool:
        """Say whether so many margins would be computed when they are read, and never stored."""
        return False

    def pack(self, estimators: list[BaseEstimator]) -> Any:
        """Return the learners in the form in which they are pickled."""
        return estimators


class MulticlassAdapter(Adapter):
    """Trains one model, such as a forest, on all the classes. It answers for every column."""

    splits_by_column, has_leave_one_out, scores_together = False, False, True

    def train(self, data: TrainingSet, code: Code, one_fit: bool, workers: Workers) -> Trained:
        model, rows = clone(self.learner), data.rows
        route = find_route(model, data.weighted)
        route.fit(model, self.samples(data, rows), data.y[rows], data.weight[rows])
        return [model] * code.shape[1], []

    def inputs(self, data: TrainingSet, code: Code) -> list[Any]:
        return list(code.T)

    def scorer(self, estimators: list[Any], inputs: list[Any]) -> Scorer:
        return partial(multiclass_margins, estimators[0], np.column_stack(inputs))


@dataclass(frozen=True)
class Hyperplanes:
    """Scores all the learners by one matrix product. ``coef`` is features × learners."""

    coef: FloatArray
    intercept: FloatArray

    def __call__(self, X: Any) -> FloatArray:
        scores = X @ self.coef
        scores += self.intercept
        return scores


class LinearAdapter(Adapter):
    """Reads a learner's hyperplane, from which a Newton step gives its leave-one-out margins."""

    is_linear = True
    chunk_entries = 2**16  # few enough to stay in the cache

    def prepare(self, X: Any) -> Any:
        return check_array(X, accept_sparse="csr", input_name="X")

    def scorer(
        self, estimators: list[Any], inputs: list[Any], slopes: Any = 1.0, offsets: Any = 0.0
    ) -> Hyperplanes:
        """Hyperplanes can absorb slope · margin + offset, which saves a pass over the margins."""
        coefs, intercepts = self.hyperplanes(estimators)
        return Hyperplanes(np.multiply(coefs.T, slopes, order="C"), slopes * intercepts + offsets)

    def hyperplanes(self, estimators: list[Any]) -> tuple[FloatArray, FloatArray]:
        """Return the learners' coefficients and intercepts, with their scalers folded in."""
        coefs, intercepts = zip(*map(_hyperplane, estimators), strict=True)
        return np.array(coefs), np.array(intercepts)

    @property
    def has_leave_one_out(self) -> bool:
        return super().has_leave_one_out or self._has_known_objective

    @property
    def _has_known_objective(self) -> bool:
        """Whether the loss is one of ours, with a quadratic penalty."""
        last = self.last
        if behaves_as(last, LinearSVC):
            return (last.penalty, last.loss, last.multi_class) == ("l2", "squared_hinge", "ovr")
        if behaves_as(last, LogisticRegression):
            penalty = getattr(last, "penalty", "deprecated")
            quadratic = not last.l1_ratio if penalty == "deprecated" else penalty == "l2"
            return quadratic and np.inf != last.C
        if behaves_as(last, RidgeClassifier):
            return not last.positive and np.ndim(last.alpha) == 0 and last.alpha != 0
        return behaves_as(last, LinearSVM, NewtonLogistic)

    def shifts(
        self, data: TrainingSet, column: Code, rows: RowIndices, estimator: BaseEstimator
    ) -> FloatArray | None:
        if super().has_leave_one_out:
            return super().shifts(data, column, rows, estimator)
        last, X = last_step_and_input(estimator, self.samples(data, rows))
        X, slots = as_floats(X), first_slots(data.leaders[rows])
        is_ridge, hinge = isinstance(last, RidgeClassifier), isinstance(last, LinearSVC | LinearSVM)
        has_intercept = getattr(last, "fit_intercept", True)
        free = has_intercept and not hinge and getattr(last, "solver", None) != "liblinear"
        if not free and any(s.with_mean for s in self.transformers) and 2 * X.shape[1] > len(rows):
            return None  # centred rows sum to zero, so wide ones tell each other's labels
        signs, weight = signs_and_weights(data, column, rows, last, not is_ridge)
        coef, intercept = _hyperplane(last)
        margins = X @ coef + intercept
        bias = last.intercept_scaling if has_intercept and not free else 0

        if hinge:
            X, roots = dense_if_small(X), np.sqrt(2 * last.C * weight)
            design, targets = make_design(X, bias, roots), signs * roots
            coef = np.append(coef, intercept / bias) if bias else coef
            if is_factorised(design):  # LIBLINEAR's small slacks are mostly its tolerance
                coef = solve_directly(design, targets, coef)
            if not has_converged(margins, exact := design @ coef / roots, weight):
                return None
            return squared_hinge_shifts(make_design(X[slots], bias, roots), targets, exact, slots)

        # A Newton step is a ridge regression of these responses, weighted by the curvatures.
        if is_ridge:
            responses, curvatures = signs, weight / last.alpha
        else:
            misses = expit(-signs * margins)
            second = np.maximum(misses * (1 - misses), _MIN_CURVATURE)
            responses, curvatures = margins + signs * misses / second, last.C * weight * second
        roots = np.sqrt(curvatures)
        terms = ridge_terms(make_design(X[slots], bias, roots), responses, roots, free)
        say = curvatures * judges(X, slots)
        if terms is None or not has_converged(margins, responses - terms[0] / roots, say):
            return None
        return ridge_shifts(margins, signs, slots, np.arange(len(rows)), roots, terms)


def signs_and_weights(
    data: TrainingSet, column: Code, rows: RowIndices, learner: Any, balance_weights: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the rows' signs, and their weights in the learner's loss.

    ``balance_weights`` says whether its ``class_weight="balanced"`` counts weights or samples.
    """
    signs, weight = column[data.y[rows]].astype(float), data.weight[rows]
    if getattr(learner, "class_weight", None) != "balanced":
        return signs, weight
    labels, counts = (signs > 0).astype(int), weight if balance_weights else None
    factors = compute_class_weight("balanced", classes=np.arange(2), y=labels, sample_weight=counts)
    return signs, weight * factors[labels]


def _hyperplane(learner: BaseEstimator) -> tuple[FloatArray, float]:
    scalers, last = split_pipeline(learner)
    coef = np.asarray(dense(last.coef_), dtype=float).ravel()
    intercept = float(np.ravel(last.intercept_)[0])
    for scaler in reversed(scalers):
        if scaler.with_std:
            coef = coef / scaler.scale_
        if scaler.with_mean:
            intercept -= coef @ scaler.mean_
    return coef, intercept
