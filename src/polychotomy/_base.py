"""What classifiers made of dichotomizers and a decoder share: fitting a candidate, predicting."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from polychotomy._samples import Code, FloatArray, RowIndices, batches, count_rows, view_rows
from polychotomy._validation import bound_logits, check_count, check_option, warn_if_nothing_learned
from polychotomy.decoders._base import (
    BaseDecoder,
    ScoringMixin,
    as_given,
    check_decoder,
    checked_scores,
    fit_decoder,
)
from polychotomy.decoders._gp import GPAggregator
from polychotomy.dichotomizers._bank import Dichotomizers, LogitsOnDemand, fit_bank
from polychotomy.dichotomizers._calibration import check_calibration
from polychotomy.dichotomizers._data import TrainingSet
from polychotomy.dichotomizers._learners import Workers, check_learner
from polychotomy.dichotomizers._plan import Plan, choose_adapter

_ON_DEMAND_ROWS = 2**12  # a learner is called once for all of a chunk's rows that need it
_PROBES = 1000  # held-out rows that are enough to tell whether anything was learned


class Candidate(NamedTuple):
    """Fitted dichotomizers and their decoder, with the log-odds of the held-out ``rows``."""

    dichotomizers: Dichotomizers
    decoder: BaseDecoder
    logits: Any
    rows: RowIndices
    cv: str | int

    def held_out_proba(self, chosen: Any = slice(None)) -> FloatArray:
        """Decode some of the held-out rows, a chunk at a time since they may be lazy."""
        places, decoder = np.arange(len(self.rows))[chosen], self.decoder
        chunks = (self.logits[places[c]] for c in batches(len(places), decoder.rows_per_chunk()))
        return np.concatenate([softmax(checked_scores(decoder, chunk), 1) for chunk in chunks])

    def check_learning(self, data: TrainingSet) -> None:
        """Warn if the held-out rows are classified no better than by the class shares."""
        chosen = np.random.default_rng(0).permutation(len(self.rows))[:_PROBES]
        rows = self.rows[chosen]
        warn_if_nothing_learned(self.held_out_proba(chosen), data.y[rows], data.weight[rows])


def fit_candidate(plan: Plan, code: Code, calibration: str | float | None) -> Candidate:
    """Fit the bank of dichotomizers, and then the decoder to its held-out log-odds."""
    bank = fit_bank(plan, code, calibration)
    dichotomizers, logits = bank.dichotomizers, bank.logits
    held = bank.held_out._replace(margins=None)
    del bank  # frees the uncalibrated margins
    decoder = fit_decoder(plan.decoder, code, plan.data.classes, logits, held.y, held.weight)
    return Candidate(dichotomizers, decoder, logits, held.rows, held.cv)


class DecomposedClassifier(ScoringMixin, MetaEstimatorMixin, BaseEstimator):
    """A subclass's ``fit`` begins with ``_check_data`` and ``_plan``, and ends with ``_keep``."""

    estimator: BaseEstimator | None
    decoder: BaseEstimator | None
    calibration: str | float | None
    cv: Any
    class_weight: dict | str | None
    n_jobs: int | None
    max_memory: float | None = None
    verbose: bool | int = False
    store_held_out: bool = False

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """The fitted learner of each column."""
        check_is_fitted(self)
        return [estimator for part in self._parts for estimator in part.estimators]

    def log_odds(self, X: Any) -> FloatArray:
        """Compute the dichotomizers' calibrated outputs: exactly what ``decoder_`` is given.

        Parameters
        ----------
        X : array-like
            Samples, in the form that ``fit`` took.

        Returns
        -------
        ndarray of shape (n_samples, n_dichotomies)
            The log-odds of each column's +1 side, within ±40.
        """
        check_is_fitted(self)
        return np.concatenate(list(self._log_odds_chunks(X, self._parts)))

    def set_params(self, **params: Any) -> Self:
        """Set parameters, with the learner's as ``estimator__*``, the decoder's as ``decoder__*``.

        Parameters
        ----------
        **params : dict
            The new values.

        Returns
        -------
        self
        """
        examples = {"estimator": "LinearSVC()", "decoder": "GPAggregator.recommended()"}
        for part, example in examples.items():
            nested = [name for name in params if name.startswith(f"{part}__")]
            if nested and params.get(part, getattr(self, part)) is None:
                raise ValueError(
                    f"{nested[0]} cannot be set while {part} is None. Name one, for example "
                    f"{part}={example}."
                )
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        accepted = get_tags(self._learner()).input_tags
        for name in ("sparse", "allow_nan", "pairwise", "positive_only"):
            setattr(tags.input_tags, name, getattr(accepted, name))
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "decoder_")

    def _learner(self) -> BaseEstimator:
        return check_learner(self.estimator)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_dichotomizers" in state:  # up to version 0.3.0
            state["_parts"] = [state.pop("_dichotomizers")]
        elif "_parts" in state and isinstance(state["_parts"][0], tuple):
            pairs = state["_parts"]  # each with its scaler, or None
            state["_parts"] = [replace(p, transformers=(s,) if s else ()) for p, s in pairs]
        super().__setstate__(state)

    def _check_parameters(self) -> None:
        check_count("verbose", self.verbose, low=0)
        check_option("store_held_out", self.store_held_out)

    def _check_data(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> TrainingSet:
        """Check the parameters, forget any earlier fit, and note the classes and the features."""
        self._check_parameters()
        for stale in ("decoder_", "held_out_proba_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        check_calibration(self.calibration)
        X = self._check_samples(X, reset=True)
        data = TrainingSet.of(X, y, sample_weight, self.class_weight)
        self.classes_ = data.classes
        return data

    def _check_samples(self, X: Any, reset: bool) -> Any:
        if not hasattr(X, "shape"):
            X = choose_adapter(self._learner()).check_samples(indexable(X)[0])
        if len(getattr(X, "shape", ())) >= 2:  # texts and other lists have no columns to count
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X if type(X) is np.ndarray else indexable(X)[0]

    def _plan(
        self, learner: Any, data: TrainingSet, groups: ArrayLike | None, random_state: Any
    ) -> Plan:
        given = GPAggregator.recommended() if self.decoder is None else self.decoder
        return Plan.of(
            learner,
            data,
            decoder=check_decoder(given, data.weighted, random_state),
            cv=self.cv,
            groups=groups,
            random_state=random_state,
            workers=Workers(self.n_jobs, bool(self.verbose)),
            max_memory=self.max_memory,
        )

    def _keep(self, parts: list[Dichotomizers], decoder: BaseDecoder) -> None:
        """Keep sets of dichotomizers, whose log-odds side by side are the decoder's input."""
        self._parts, self._wrapped_decoder, self.decoder_ = parts, decoder, as_given(decoder)
        for part in self._needed_parts(decoder.needed_columns()):
            if part.estimators and part.adapter.is_linear:
                _ = part.scorer  # stacked now, or a wide model's first prediction is slow

    def _needed_parts(self, columns: RowIndices) -> list[Dichotomizers]:
        """A mixture, which alone has several parts, needs all the columns."""
        whole = len(columns) == self._decoder.code_.shape[1]
        return self._parts if whole else [self._parts[0].select(columns)]

    @property
    def _decoder(self) -> BaseDecoder:
        return self.decoder_ if isinstance(self.decoder_, BaseDecoder) else self._wrapped_decoder

    def tie_breakers(self) -> FloatArray:
        return self._decoder.tie_breakers()

    def _score_chunks(self, X: Any) -> Iterator[FloatArray]:
        """Yield the class scores, some rows at a time, evaluating only what the decoder reads."""
        check_is_fitted(self)
        decoder, parts = self._decoder, self._parts
        n_classes, width = decoder.code_.shape
        if decoder.lazy_scores and n_classes > 2 and not parts[0].adapter.scores_together:
            for (samples,) in self._sample_chunks(X, _ON_DEMAND_ROWS):
                yield checked_scores(decoder, LogitsOnDemand(parts[0], samples))
            return
        columns = decoder.needed_columns()
        for logits in self._log_odds_chunks(X, self._needed_parts(columns)):
            if len(columns) < width:
                known, logits = logits, np.zeros((len(logits), width))
                logits[:, columns] = known
            yield checked_scores(decoder, logits)

    def _log_odds_chunks(self, X: Any, parts: list[Dichotomizers]) -> Iterator[FloatArray]:
        """Yield the log-odds of some dichotomizers, as many rows at a time as suits the decoder."""
        step, width = self._decoder.rows_per_chunk(), sum(len(part.slopes) for part in parts)
        wanted = self._parts[0].adapter.chunk_entries // max(1, width)
        # Whole steps, since a short one costs as many calls.
        for samples in self._sample_chunks(X, step * max(1, wanted // step)):
            if not width:
                yield np.empty((count_rows(samples[0]), 0))
                continue
            blocks = list(map(Dichotomizers.logits, parts, samples))
            logits = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
            for rows in batches(len(logits), step):
                yield bound_logits(logits[rows], len(self.classes_))

    def _sample_chunks(self, X: Any, size: int) -> Iterator[list[Any]]:
        """Check new samples once, and yield them so many at a time, as each part takes them."""
        X = self._check_samples(X, reset=False)
        inputs = [part.prepare(X) for part in self._parts]
        if (n_samples := count_rows(inputs[0])) == 0:
            raise ValueError("X has 0 samples; at least one is needed.")
        for start in range(0, n_samples, size):
            rows = np.arange(start, min(start + size, n_samples))
            yield [view_rows(samples, rows) for samples in inputs]


def fitted_parts(model: DecomposedClassifier) -> tuple[list[Dichotomizers], BaseDecoder]:
    """Return all that a fitted classifier predicts with."""
    check_is_fitted(model)
    return model._parts, model._decoder
