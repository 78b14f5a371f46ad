"""What all decoders share, and how a classifier fits the one that it was given."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from polychotomy._samples import ClassIndices, Code, FloatArray, batches
from polychotomy._validation import (
    ParameterError,
    check_labels,
    check_logits,
    check_weights,
    find_route,
    seeded_clone,
    warn_if_probabilities,
    weight_obstacle,
)
from polychotomy.codes import align_rows, check_code, check_entries, describe_equal_rows

# Equal codewords can get scores that differ by the rounding of a matrix product.
_TIE = 1e-12
# A score of minus infinity becomes this much below the best: its probability is still exactly 0.
_IMPOSSIBLE = 750.0


class ScoringMixin(ClassifierMixin):
    """The prediction methods of a classifier whose probabilities are a softmax of scores."""

    classes_: NDArray

    def _score_chunks(self, X: Any) -> Iterable[NDArray[np.float64]]:
        """Check the model and X, then yield the class scores, some rows at a time."""
        raise NotImplementedError

    def tie_breakers(self) -> NDArray[np.float64]:
        """Return a number for each class, such as its training weight. The largest wins a tie."""
        raise NotImplementedError

    def predict(self, X: Any) -> NDArray:
        """Predict the class with the highest score; a tie goes to the more frequent class.

        Parameters
        ----------
        X : array-like
            Samples, in the form that ``fit`` took.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        winners = np.concatenate(list(map(self._winners, self._score_chunks(X))))
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Estimate class probabilities, as the softmax of the class scores.

        Parameters
        ----------
        X : array-like
            Samples, in the form that ``fit`` took.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns in the order of ``classes_``. The argmax is what ``predict`` returns.
        """
        return np.concatenate([self._probabilities(scores) for scores in self._score_chunks(X)])

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the logarithms of ``predict_proba``, finite even where those underflow.

        Parameters
        ----------
        X : array-like
            Samples, in the form that ``fit`` took.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        chunks = self._score_chunks(X)
        return np.concatenate([_break_ties(log_softmax(s, 1), self._winners(s)) for s in chunks])

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Compute the class scores.

        Parameters
        ----------
        X : array-like
            Samples, in the form that ``fit`` took.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The argmax is what ``predict`` returns. With two classes, a vector: the score of
            ``classes_[1]`` less that of ``classes_[0]``.
        """
        scores = np.concatenate([_break_ties(s, self._winners(s)) for s in self._score_chunks(X)])
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _winners(self, scores: NDArray[np.float64]) -> NDArray[np.intp]:
        top = scores.max(axis=1, keepdims=True)
        tied = scores >= top - _TIE * (1 + np.abs(top))
        return np.where(tied, self.tie_breakers(), -1.0).argmax(axis=1)

    def _probabilities(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return _break_ties(odds, self._winners(scores))


def _break_ties(values: NDArray[np.float64], winners: NDArray[np.intp]) -> NDArray[np.float64]:
    """Raise the winner of a tie by a rounding error, in place, so that argmax finds it too."""
    rows = np.flatnonzero(values.argmax(axis=1) != winners)
    top = values[rows].max(axis=1)
    values[rows, winners[rows]] = top + np.spacing(np.maximum(np.abs(top), 1.0))
    return values


class BaseDecoder(ScoringMixin, BaseEstimator):
    """The base of a decoder of your own: a classifier whose input is the log-odds.

    Define :meth:`scores` and, if there is something to learn, :meth:`learn`. The base class checks
    the input, works in chunks and supplies ``fit``, ``predict``, ``predict_proba`` and
    ``decision_function``. Store any parameters of your own in ``__init__``, as scikit-learn asks;
    add ``code`` and ``classes`` to them if the decoder is to be fitted outside a classifier. See
    :doc:`/book/your-method`.

    A decoder can also save a classifier work, through ``lazy_learn``, ``lazy_scores`` and
    :meth:`needed_columns`. A subclass inherits each of these until it overrides the method that it
    describes. The classifier then hands over whole arrays, unless the subclass declares it again.

    Parameters
    ----------
    code : array-like of shape (n_classes, n_dichotomies), optional
        Entries −1, 0 and +1. Needed unless a classifier of this package sets it.
    classes : array-like of shape (n_classes,), optional
        The label of each row of ``code``. The default is the sorted labels of ``y``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    code_ : ndarray of shape (n_classes, n_dichotomies)
        The code; row k belongs to ``classes_[k]``.
    class_count_ : ndarray of shape (n_classes,)
        The training weight of each class, which breaks ties.
    lazy_learn : bool
        Set it on the class if :meth:`learn` reads only ``len(log_odds)``, ``log_odds.shape`` and
        ``log_odds[rows]``. It may then be given a matrix that computes its rows on demand.
    lazy_scores : bool
        Set it on the class if :meth:`scores` reads only ``len(log_odds)``, ``log_odds.shape`` and
        ``log_odds[rows, columns]``, with two index arrays that broadcast. A classifier may then
        evaluate only the entries that are read.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from polychotomy import BaseDecoder, CodedClassifier
    >>> class Agreement(BaseDecoder):
    ...     def scores(self, log_odds):
    ...         return log_odds.clip(-1, 1) @ self.code_.T
    >>> X, y = load_iris(return_X_y=True)
    >>> CodedClassifier(decoder=Agreement()).fit(X, y).predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    code: ArrayLike | None = None
    classes: ArrayLike | None = None
    lazy_learn: bool = True
    lazy_scores: bool = False

    # Log-odds scored at a time: few enough for the temporaries to stay in the cache.
    _chunk_entries = 2**16

    def __init__(self, code: ArrayLike | None = None, classes: ArrayLike | None = None) -> None:
        self.code = code
        self.classes = classes

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Drop what a parent declares about a method that this class has replaced."""
        super().__init_subclass__(**kwargs)
        for member, method, default in (
            ("lazy_learn", "learn", False),
            ("lazy_scores", "scores", False),
            ("needed_columns", "scores", BaseDecoder.needed_columns),
        ):
            nearest = next(vars(c) for c in cls.__mro__ if {member, method} & vars(c).keys())
            if member not in nearest:
                setattr(cls, member, default)

    def learn(self, log_odds: FloatArray, y: ClassIndices, weight: FloatArray) -> None:
        """Set fitted attributes. ``fit`` calls this, with ``code_`` and ``classes_`` in place.

        Parameters
        ----------
        log_odds : ndarray of shape (n_samples, n_dichotomies)
            Within ±40, and read-only.
        y : ndarray of shape (n_samples,)
            The row of ``code_`` that each sample belongs to.
        weight : ndarray of shape (n_samples,)
            How many times each sample counts; positive.
        """

    def scores(self, log_odds: FloatArray) -> FloatArray:
        """Score the classes. The highest wins, and the softmax gives the probabilities.

        Parameters
        ----------
        log_odds : ndarray of shape (n_samples, n_dichotomies)
            Some of the samples; within ±40, and read-only.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Minus infinity rules a class out.
        """
        raise NotImplementedError(f"{type(self).__name__} must define scores(log_odds).")

    def needed_columns(self) -> NDArray[np.intp]:
        """Name the columns that :meth:`scores` reads. A classifier evaluates no others.

        Returns
        -------
        ndarray of shape (n_needed,)
            In increasing order; by default, all. The other columns reach ``scores`` as zeros.
        """
        return np.arange(self.code_.shape[1])

    def working_memory(
        self, n_samples: int, n_classes: int, n_dichotomies: int, n_slots: int
    ) -> int:
        """Estimate the memory that :meth:`learn` needs beside its input, for ``max_memory``.

        Parameters
        ----------
        n_samples, n_classes, n_dichotomies : int
            The size of the problem. The decoder is not fitted yet.
        n_slots : int
            The most dichotomies on which one class's score depends: ``n_classes - 1`` for
            all-pairs, and 1 for one-vs-all.

        Returns
        -------
        int
            Bytes. The default allows for two copies of the log-odds and three of the code.
        """
        return 8 * n_dichotomies * (2 * n_samples + 3 * n_classes)

    def _check_parameters(self) -> None:
        """Refuse bad parameters without data, so that no learner is trained in vain."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the decoder.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_dichotomies)
            Each dichotomizer's log-odds for its +1 side, on every sample, and preferably on
            samples that it was not trained on. They are clipped at ±40; NaN is refused.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), optional
            How many times each sample counts.

        Returns
        -------
        self
        """
        if self.code is None:
            raise ValueError(
                f"{type(self).__name__} needs code, the matrix (classes × dichotomies) that says "
                "what each column of log-odds opposes; for example code=codes.all_pairs(k)."
            )
        self.__dict__.pop("class_count_", None)  # if this fit fails, the decoder is not fitted
        self._check_parameters()
        matrix, labels = self._as_matrix(X, reset=True), check_labels(y)
        classes, order = self._sorted_classes(labels)
        given = align_rows(self.code, classes) if self.classes is None else self.code
        code = check_code(given, len(classes))
        if problem := describe_equal_rows(code):
            warnings.warn(f"{problem} Their ties go to the more frequent class.", stacklevel=2)
        self.classes_, self.code_ = classes, code[order]
        logits = check_logits(matrix, code.shape[1])
        check_consistent_length(logits, labels)
        weight = check_weights(sample_weight, len(labels))
        warn_if_probabilities(logits, "X")
        return self._fit_rows(logits, np.searchsorted(classes, labels), weight)

    def _fit_rows(self, logits: Any, y: ClassIndices, weight: FloatArray) -> Self:
        if not weight.all():
            present = np.flatnonzero(weight)
            logits, y, weight = logits.take(present, axis=0), y[present], weight[present]
        self.class_count_: NDArray = np.bincount(y, weight, len(self.classes_))
        try:
            self.learn(_read_only(logits), _read_only(y), _read_only(weight))
        except BaseException:
            del self.class_count_  # or it would look fitted
            raise
        return self

    def _sorted_classes(self, labels: NDArray) -> tuple[NDArray, NDArray[np.intp]]:
        """Return the classes in scikit-learn's order, and the row of ``code`` for each."""
        seen = np.unique(labels)
        if self.classes is None:
            n_rows = len(check_entries(self.code))  # type: ignore[arg-type]
            if len(seen) < n_rows:
                found = "only one class" if len(seen) == 1 else f"{len(seen)} classes"
                raise ValueError(
                    f"y has {found}, but code has {n_rows} rows. If y lacks some classes, name "
                    "every row with classes=[...]. If code is transposed, pass code.T."
                )
            return seen, np.arange(len(seen))
        named = column_or_1d(self.classes)
        classes, order = np.unique(named, return_index=True)
        if len(classes) < len(named):
            raise ValueError(f"classes names a class twice: {named.tolist()}.")
        if strangers := set(seen.tolist()) - set(classes.tolist()):
            raise ValueError(f"y has labels that are not in classes: {sorted(strangers)}.")
        return classes, order

    def _as_matrix(self, X: ArrayLike, reset: bool) -> NDArray[np.floating]:
        return validate_data(
            self, X, reset=reset, dtype=(np.float64, np.float32), ensure_all_finite=False
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "class_count_")

    def tie_breakers(self) -> FloatArray:
        return self.class_count_

    def _score_chunks(self, X: Any) -> Iterator[FloatArray]:
        check_is_fitted(self)
        logits = self._as_matrix(X, reset=False)
        if np.isnan(logits.min()):
            check_logits(logits)  # names the entry by its place in the whole matrix
        for rows in batches(len(logits), self.rows_per_chunk()):
            yield checked_scores(self, check_logits(logits[rows]))

    def rows_per_chunk(self) -> int:
        """Return how many rows to score at a time."""
        # A matrix product on fewer rows would spend its time reading the code.
        return max(64, self._chunk_entries // max(self.code_.shape))


def checked_scores(decoder: BaseDecoder, log_odds: Any) -> FloatArray:
    """Return finite scores of trusted log-odds."""
    scores = np.array(decoder.scores(_read_only(log_odds)), dtype=float)
    expected = (len(log_odds), len(decoder.classes_))
    if scores.shape != expected:
        raise ValueError(
            f"{type(decoder).__name__}.scores gave the shape {scores.shape}, not samples × "
            f"classes, {expected}."
        )
    if np.isfinite(scores).all():
        return scores
    best = scores.max(axis=1, keepdims=True)
    if not np.isfinite(best).all():
        raise ValueError(
            f"{type(decoder).__name__}.scores gave NaN or +inf, or ruled out every class."
        )
    return np.where(np.isfinite(scores), scores, best - _IMPOSSIBLE)


def _read_only(array: Any) -> Any:
    """Other decoders share these arrays, so a change in place must fail loudly."""
    if not isinstance(array, np.ndarray):
        return array
    view = array.view()
    view.flags.writeable = False
    return view


class StackedDecoder(BaseDecoder):
    """Trains ``classifier``, in place, on the log-odds and the original labels."""

    def __init__(self, classifier: BaseEstimator) -> None:
        self.classifier = classifier

    def learn(self, log_odds: FloatArray, y: ClassIndices, weight: FloatArray) -> None:
        # A user's own weights were checked before training. Others only undo a splitter's repeats.
        weighted = (weight != 1).any() and not weight_obstacle(self.classifier)
        route = find_route(self.classifier, weighted)
        route.fit(self.classifier, log_odds.copy(), self.classes_[y], weight)

    def scores(self, log_odds: FloatArray) -> FloatArray:
        scores = np.full((len(log_odds), len(self.classes_)), -np.inf)
        known = np.searchsorted(self.classes_, self.classifier.classes_)
        own = _class_scores(self.classifier, log_odds.copy())
        if own.shape != (len(log_odds), len(known)):
            raise ValueError(
                f"As a decoder, {type(self.classifier).__name__} must score each class once, "
                f"but it gave {own.shape[1]} scores for {len(known)} classes."
            )
        scores[:, known] = own
        return scores

    def tie_breakers(self) -> FloatArray:
        return np.zeros(len(self.classes_))  # a tie goes to the first class, as in scikit-learn


def _class_scores(classifier: Any, log_odds: FloatArray) -> FloatArray:
    if hasattr(classifier, "predict_proba"):
        with np.errstate(divide="ignore"):
            return np.log(classifier.predict_proba(log_odds))
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(log_odds)
        return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
    return np.where(classifier.predict(log_odds)[:, None] == classifier.classes_, 0.0, -np.inf)


def check_decoder(decoder: Any, weighted: bool = False, random_state: Any = 0) -> BaseDecoder:
    """Return a decoder to clone; refuse what cannot decode, or has bad parameters."""
    if isinstance(decoder, BaseDecoder):
        decoder._check_parameters()
        return decoder
    if not isinstance(decoder, BaseEstimator) or not is_classifier(decoder):
        raise ParameterError(
            "decoder must be a decoder, such as GPAggregator(), or a classifier, such as "
            f"LogisticRegression(); got {decoder!r}."
        )
    classifier = seeded_clone(decoder, random_state)
    if weighted:
        find_route(clone(classifier))  # refuses one that cannot take the weights
    return StackedDecoder(classifier)


def fit_decoder(
    decoder: BaseDecoder,
    code: Code,
    classes: NDArray,
    logits: Any,
    y: ClassIndices,
    weight: FloatArray | None = None,
) -> BaseDecoder:
    """Fit a clone of a decoder to a code that an estimator made, and that may still be growing.

    The code is trusted, ``classes`` is sorted, and ``y`` holds row indices. Log-odds that are not
    an array are clipped already, and are read in slices by a decoder that can.
    """
    fitted = clone(check_decoder(decoder))
    if fitted.code is not None and not np.array_equal(fitted.code, code):
        warnings.warn(
            "The decoder's own code is ignored: the classifier gives it the code that it trains.",
            stacklevel=2,
        )
    fitted.code, fitted.classes = code, classes
    fitted.code_, fitted.classes_, fitted.n_features_in_ = code, classes, code.shape[1]
    if isinstance(logits, np.ndarray) or not fitted.lazy_learn:
        logits = check_logits(np.asarray(logits), code.shape[1])
    return fitted._fit_rows(logits, y, check_weights(weight, len(y)))


def as_given(decoder: BaseDecoder) -> BaseEstimator:
    """Return a fitted decoder as its user knows it: a classifier without our wrapping."""
    return decoder.classifier if isinstance(decoder, StackedDecoder) else decoder
