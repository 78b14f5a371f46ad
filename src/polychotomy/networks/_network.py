"""The scikit-learn estimator: where training starts, how it is regularised, and what is kept."""

import math
import warnings
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from polychotomy._base import fitted_parts
from polychotomy._samples import FloatArray, fills_grid
from polychotomy._validation import check_count, check_number, check_option, encode_targets
from polychotomy.coded import CodedClassifier
from polychotomy.codes import align_rows, validate
from polychotomy.decoders._base import ScoringMixin
from polychotomy.dichotomizers._data import TrainingSet
from polychotomy.dichotomizers._learners import check_learner, learner_name
from polychotomy.dichotomizers._plan import choose_adapter
from polychotomy.incremental import IncrementalCodeClassifier
from polychotomy.networks._layers import (
    Layer,
    MixtureLayer,
    Perceptron,
    ScaledLayer,
    TanhLayer,
    score_chunks,
)
from polychotomy.networks._training import (
    MIN_EPOCHS,
    Adam,
    GradientDescent,
    Sample,
    Trainer,
    cross_entropy,
    train_ternary,
    weigh_columns,
)

OPTIMISERS = {"adam": Adam, "sgd": GradientDescent}
RATES = {"adam": 0.03, "sgd": 0.3}
FINE_TUNING_RATES = {"adam": 0.005, "sgd": 0.05}
Z_START = 1.5  # Alpaydın and Mayoraz's Eq. 8
# weight_decay="auto" starts from the least decay, and tries larger ones in short fits on folds.
LEAST_DECAY, DECAY_STEP, N_FOLDS, TRIAL_LENGTH = 0.5, 4, 3, 0.25
MOST_MEAN_DECAY = 200  # leaves little but the class shares
SLACK = 0.3  # over the root of the number of groups: about a standard error of the held-out loss
ROWS_PER_PARAMETER = 3  # with this many, the least decay is enough


@dataclass(eq=False, repr=False)
class CodeNetwork(ScoringMixin, BaseEstimator):
    """A network of tanh units and a softmax, whose output layer is a learned code.

    Each hidden unit is a linear dichotomizer, and the class scores are
    ``tanh(X @ coef_.T + intercept_) @ (code_ * weights_).T + biases_``. The model is derived in
    :doc:`/book/network`, its constraints in :doc:`/book/priors` and :doc:`/book/exact-codes`, and
    ``init`` in :doc:`/book/fine-tuning`. X must be dense and finite, and may be in any units.

    Parameters
    ----------
    n_dichotomies : int, default=64
        The number of hidden units. ``"ternary"`` may keep fewer.
    constraint : {"tanh", "mixture", "ternary", "none"}, default="tanh"
        What holds the output layer near a code: entries ``tanh(sharpness * z)`` (MLP-Soft); a
        prior of two Gaussians at −1 and +1; entries of exactly −1, 0 and +1, with one weight for
        each column; or nothing.
    init : CodedClassifier or IncrementalCodeClassifier, default=None
        A model with a linear learner, to fine-tune. It is cloned and fitted, unless it is wrapped
        in ``FrozenEstimator``. Its hyperplanes become the units, whatever ``n_dichotomies`` is,
        and its code the output layer: z starts at 1.5 times the code under ``"tanh"``.
    code : array-like of shape (n_classes, n_dichotomies), default=None
        A code to keep frozen, in place of learning one; row k is for ``classes_[k]``, unless a
        data frame's index names the classes. The units and the biases are trained for it, and so
        are the column weights under ``"ternary"``.
    standardize : bool, default=True
        Clip each feature's wild values, and give each its own scale, so that the fit does not
        depend on the features' units. With False nothing is clipped and all share one scale, which
        suits features of one unit, such as pixels.
    solver : {"adam", "sgd"}, default="adam"
        Adam with a falling rate, or plain gradient descent on each batch's mean loss, with a
        constant rate and no momentum. Alpaydın and Mayoraz describe the second, and use neither
        ``weight_decay`` nor ``input_noise``: set both to zero to train as they did.
    sharpness : float, default=1.0
        β, for ``"tanh"``.
    prior_strength : float, default=0.5
        ν, for ``"mixture"``: it multiplies minus the log prior, beside the *summed* cross-entropy.
    lam : float, default=1.0
        λ, for ``"ternary"``: it multiplies the sum of the column weights, beside the summed
        cross-entropy. A larger one drops more units.
    weight_decay : float or "auto", default="auto"
        Multiplies half the squared slopes of the units on the rescaled features, beside the summed
        cross-entropy; and half the squared output layer while that is unconstrained. "auto" starts
        at 0.5, counting a row and its copies once, and is multiplied by 4 until short fits on three
        folds get clearly worse. That takes several times as long as the fit itself, and is skipped
        if there are three rows for every parameter, or only a few distinct rows, each seen often.
    input_noise : float, default=0.2
        Gaussian noise is added to every feature in training. Its standard deviation is this
        multiple of how much nearer a typical row is to its own class than to another. With
        ``standardize``, a row's near-copies do not count as its neighbours.
    max_epochs : int or "auto", default="auto"
        Passes over the data. "auto" takes 200, but at least 1,000 updates and at most about
        20,000 (never under 3 epochs, which ``"ternary"`` needs).
    batch_size : int or "auto", default="auto"
        The most rows in an update. "auto" is 128, or 256 beyond 5,000 rows.
    learning_rate : float or "auto", default="auto"
        Adam's peak rate, which falls to zero at ``max_epochs``, or the constant rate of ``"sgd"``.
        "auto" is 0.03 for Adam and 0.3 for ``"sgd"``, and a sixth of that with ``init``.
    early_stopping : bool, default=False
        Hold out some rows, stop when their cross-entropy no longer falls, and keep the best
        epoch. For ``"ternary"`` this applies once the code is fixed.
    validation_fraction : float, default=0.1
        The share of each class to hold out. Copies and near-copies are held out together.
    n_iter_no_change : int, default=20
        The epochs to wait for a lower held-out loss.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights of each class.
    random_state : int, RandomState or None, default=None
        Seeds the start, the batches, the noise, and an ``init`` that has no seed of its own.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the rows of ``code_``.
    code_ : ndarray of shape (n_classes, n_units)
        The output layer. Integers for ``"ternary"``, where each column has both a −1 and a +1.
    weights_ : ndarray of shape (n_units,)
        Positive column weights for ``"ternary"``, otherwise ones.
    biases_ : ndarray of shape (n_classes,)
        The class intercepts.
    coef_ : ndarray of shape (n_units, n_features)
        The units' slopes, in the units of X. A unit's log-odds are twice its hyperplane.
    intercept_ : ndarray of shape (n_units,)
        The units' offsets.
    bounds_ : ndarray of shape (2, n_features)
        The values between which X is clipped first; infinite with ``standardize=False``.
    weight_decay_ : float
        The weight decay that was used.
    loss_curve_ : list of float
        The mean cross-entropy of each epoch's noisy batches, without any penalty.
    validation_curve_ : list of float
        The held-out cross-entropy after each epoch that ``early_stopping`` watched.
    n_iter_ : int
        The epochs run.
    mixture_priors_ : ndarray of shape (2,)
        For ``"mixture"``: the shares α of the components at −1 and +1.
    mixture_variances_ : ndarray of shape (2,)
        For ``"mixture"``: their variances s², each at least 0.01.
    gap_ : float
        For ``"ternary"``: the relative duality gap of ``weights_`` and ``biases_``, given the
        code and the hyperplanes, on the rows that ``early_stopping`` did not hold out. Solving for
        them holds the units' outputs on all those rows at once.

    References
    ----------
    - E. Alpaydın and E. Mayoraz (1998). Combining linear dichotomizers to construct nonlinear
      polychotomizers. IDIAP-RR 98-05. The network, ``"tanh"``, ``"mixture"`` and ``init``.
    - S. J. Nowlan and G. E. Hinton (1992). Simplifying neural networks by soft weight-sharing.
      Neural Computation 4, 473-493.
    - D. P. Kingma and J. Ba (2015). Adam: a method for stochastic optimization. ICLR.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from polychotomy import CodeNetwork
    >>> X, y = load_iris(return_X_y=True)
    >>> network = CodeNetwork(2, constraint="ternary", random_state=0).fit(X, y)
    >>> network.code_.shape
    (3, 2)
    """

    n_dichotomies: int = 64
    constraint: str = "tanh"
    init: BaseEstimator | None = None
    _: KW_ONLY
    code: ArrayLike | None = None
    standardize: bool = True
    solver: str = "adam"
    sharpness: float = 1.0
    prior_strength: float = 0.5
    lam: float = 1.0
    weight_decay: float | str = "auto"
    input_noise: float = 0.2
    max_epochs: int | str = "auto"
    batch_size: int | str = "auto"
    learning_rate: float | str = "auto"
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 20
    class_weight: dict | str | None = None
    random_state: int | np.random.RandomState | None = None

    def _check_parameters(self) -> None:
        check_count("n_dichotomies", self.n_dichotomies)
        check_option("constraint", self.constraint, ("tanh", "mixture", "ternary", "none"))
        check_option("standardize", self.standardize)
        check_option("solver", self.solver, OPTIMISERS)
        check_number("sharpness", self.sharpness, strict=True)
        check_number("prior_strength", self.prior_strength)
        check_number("lam", self.lam, strict=True)
        check_number("weight_decay", self.weight_decay, "auto")
        check_number("input_noise", self.input_noise)
        check_count("max_epochs", self.max_epochs, "auto")
        check_count("batch_size", self.batch_size, "auto")
        check_number("learning_rate", self.learning_rate, "auto", strict=True)
        check_option("early_stopping", self.early_stopping)
        check_number("validation_fraction", self.validation_fraction, high=1, strict=True)
        check_count("n_iter_no_change", self.n_iter_no_change)
        if self.constraint == "ternary" and self.max_epochs in range(MIN_EPOCHS):
            raise ValueError("max_epochs must be at least 3 for the three phases of a ternary fit.")
        if self.code is not None and self.init is not None:
            raise ValueError("code and init both give the output layer; pass only one of them.")

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        monitor: Callable[[int, Self], object] | None = None,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts: a weight of 2 is the same as a repeated row.
        monitor : callable, default=None
            Called as ``monitor(epoch, self)`` at the start, with epoch 0, and after each epoch.
            The network can predict at that point.

        Returns
        -------
        self

        Raises
        ------
        FloatingPointError
            If training diverges.

        Warns
        -----
        UserWarning
            If ``"ternary"`` keeps no unit, or gives two classes the same codeword.
        """
        self._check_parameters()
        self._forget()
        try:
            self._fit(X, y, sample_weight, monitor)
        except BaseException:
            self._forget()  # or a monitored fit that failed would look finished
            raise
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, monitor: Callable | None) -> None:
        self.classes_, labels, weights = encode_targets(y, sample_weight, self.class_weight)
        X = validate_data(self, X, dtype=np.float64)
        check_consistent_length(X, labels)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        rng = np.random.default_rng(seed)

        counts = np.ones(len(X)) if weights is None else weights
        sample = Sample.from_rows(X, labels, counts, self.standardize)
        self._counts = np.bincount(sample.labels, sample.counts).astype(float)
        held_out = None
        if self.early_stopping:
            held = sample.deal(rng) <= self.validation_fraction
            if not held.any():
                raise ValueError(
                    f"validation_fraction={self.validation_fraction} holds out none of the "
                    f"{len(held)} distinct rows. Raise it, or set early_stopping=False."
                )
            sample, held_out = sample.select(~held), sample.select(held)
        if self.init is None:
            start = self._random_start(self.n_dichotomies, rng)
        else:
            y = self.classes_[labels]
            slopes, offsets, code = coded_start(self.init, X, y, weights, self.classes_, seed)
            start = sample.to_inputs(slopes, offsets), code

        def report(network: Perceptron) -> None:
            if monitor is not None:
                self._publish(network, trainer)
                monitor(len(trainer.losses), self)

        batch_size, n_epochs, rate = self._schedule(len(sample.labels))
        margin = sample.neighbour_margin(rng, self.standardize) if self.input_noise else 0
        noise, optimiser = self.input_noise * margin, OPTIMISERS[self.solver]
        trainer = Trainer(sample, optimiser, rate, batch_size, noise, rng, report)
        trainer.held_out, trainer.patience = held_out, self.n_iter_no_change
        if isinstance(self.weight_decay, str):
            self.weight_decay_ = self._choose_decay(sample, len(X), len(start[0]), noise, seed + 1)
        else:
            self.weight_decay_ = float(self.weight_decay)
        network = self._assemble(*start, self.weight_decay_, sample.counts.sum())
        report(network)
        self._publish(self._train(network, trainer, n_epochs), trainer)
        if self.constraint == "ternary":
            self.code_: NDArray = self.code_.astype(np.int64)
            warn_if_degenerate(self.code_, self.classes_, self.lam)

    def _random_start(
        self, n_units: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return hyperplanes that leave tanh unsaturated, and a small matrix or the given code."""
        n_classes, n_inputs = len(self.classes_), self.n_features_in_ + 1
        given = align_rows(self.code, self.classes_)
        code = None if given is None else validate(given, n_classes).astype(float)
        n_units = n_units if code is None else code.shape[1]
        hyperplanes = rng.standard_normal((n_units, n_inputs)) / np.sqrt(n_inputs)
        matrix = rng.standard_normal((n_classes, n_units)) / np.sqrt(n_classes + n_units)
        return hyperplanes, matrix if code is None else code

    def _choose_decay(
        self, sample: Sample, n_given: int, n_units: int, noise: float, seed: int
    ) -> float:
        """Raise the weight decay until the loss on held-out rows is clearly above its lowest.

        Too little decay costs far more than too much, so the doubt goes to the larger one.
        """
        data = TrainingSet.of(sample.inputs, sample.labels, np.ceil(sample.counts))
        data, cells = replace(data, leaders=sample.groups), sample.inputs[np.unique(sample.groups)]
        if data.is_contingency_table or fills_grid(cells, n_given):
            return LEAST_DECAY  # new rows will repeat these, so every count is evidence
        n_rows, n_inputs = sample.inputs.shape
        total, n_groups = float(sample.counts.sum()), len(cells)
        decay = LEAST_DECAY * total / n_groups
        if n_groups >= ROWS_PER_PARAMETER * n_units * (n_inputs + len(self.classes_)):
            return decay
        folds = np.floor(N_FOLDS * sample.deal(np.random.default_rng(seed)))
        # Trials start at random, because an init has seen the rows that they hold out.
        trial = copy(self).set_params(init=None)
        batch_size, n_epochs, rate = trial._schedule(n_rows)
        n_epochs = max(round(TRIAL_LENGTH * n_epochs), MIN_EPOCHS)

        def held_out_loss(decay: float) -> float:
            loss, rng = 0.0, np.random.default_rng(seed)
            for fold in np.unique(folds[folds < N_FOLDS]):
                kept, held = sample.select(folds != fold), sample.select(folds == fold)
                trainer = Trainer(kept, OPTIMISERS[self.solver], rate, batch_size, noise, rng)
                start = trial._random_start(n_units, rng)
                network = trial._assemble(*start, decay, kept.counts.sum())
                network = trial._train(network, trainer, n_epochs)
                loss += held.counts.sum() * cross_entropy(network, held)
            return loss / total

        best = held_out_loss(decay)
        # Under more decay, a step of plain descent would carry the slopes past zero.
        most = total * (MOST_MEAN_DECAY if self.solver == "adam" else 0.5 / rate)
        while DECAY_STEP * decay < most:
            loss = held_out_loss(DECAY_STEP * decay)
            if loss > best + SLACK / math.sqrt(n_groups):
                break
            decay, best = DECAY_STEP * decay, min(best, loss)
        return decay

    def _train(self, network: Perceptron, trainer: Trainer, n_epochs: int) -> Perceptron:
        start_loss = max(cross_entropy(network, trainer.sample), math.log(len(self.classes_)))
        if self.constraint == "ternary" and self.code is None:
            network, self.gap_ = train_ternary(network, trainer, n_epochs, self.lam, start_loss)
            return network
        trainer.finish(network, n_epochs, frozen=self.code is not None)
        trainer.check_loss(network, start_loss)
        if self.constraint == "ternary":
            network, self.gap_ = weigh_columns(network, trainer.sample, self.lam)
        return network

    def _assemble(
        self, hyperplanes: FloatArray, matrix: FloatArray, decay: float, total: float
    ) -> Perceptron:
        """Build the network. Its loss is a mean, so each penalty is divided by the total count."""
        decay = float(decay / total)
        layer = Layer(matrix, decay)
        if self.code is not None:
            if self.constraint == "ternary":
                layer = ScaledLayer(matrix, np.ones(matrix.shape[1]), float(self.lam / total))
        elif self.constraint == "tanh":
            z = matrix / self.sharpness if self.init is None else Z_START * matrix
            layer = TanhLayer(z, float(self.sharpness))
        elif self.constraint == "mixture":
            layer = MixtureLayer(matrix, float(self.prior_strength / total))
        return Perceptron(hyperplanes, np.zeros(len(matrix)), layer, decay)

    def _schedule(self, n_rows: int) -> tuple[int, int, float]:
        """Return the batch size, the number of epochs and the peak rate."""
        batch_size, n_epochs, rate = self.batch_size, self.max_epochs, self.learning_rate
        if isinstance(batch_size, str):
            batch_size = 128 if n_rows <= 5000 else 256
        if isinstance(n_epochs, str):
            n_batches = math.ceil(n_rows / batch_size)
            n_epochs = math.ceil(min(max(200 * n_batches, 1000), 20_000) / n_batches)
            n_epochs = max(n_epochs, MIN_EPOCHS)
        if isinstance(rate, str):
            rate = (RATES if self.init is None else FINE_TUNING_RATES)[self.solver]
        return batch_size, n_epochs, float(rate)

    def _publish(self, network: Perceptron, trainer: Trainer) -> None:
        """Copy the network into the fitted attributes, in double precision."""
        layer = network.layer
        self.coef_, self.intercept_ = trainer.sample.to_features(network.hyperplanes)
        self.bounds_, self.biases_ = trainer.sample.bounds, network.biases.astype(float)
        if isinstance(layer, ScaledLayer):
            self.code_, self.weights_ = layer.z.astype(float), layer.weights().astype(float)
        else:
            self.code_, self.weights_ = layer.matrix().astype(float), np.ones(layer.shape[1])
        if isinstance(layer, MixtureLayer):
            self.mixture_priors_ = layer.priors().astype(float)
            self.mixture_variances_ = layer.variances().astype(float)
        self.loss_curve_, self.validation_curve_ = trainer.losses, trainer.held_out_losses
        self.n_iter_ = len(trainer.losses)

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)

    def tie_breakers(self) -> FloatArray:
        return self._counts

    def _score_chunks(self, X: Any) -> Iterator[FloatArray]:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
        if hasattr(self, "bounds_"):  # which a network stored by release 0.3 or earlier lacks
            X = X.clip(*self.bounds_)
        matrix = self.code_ * self.weights_
        return score_chunks(X, self.coef_, self.intercept_, matrix, self.biases_)


def coded_start(
    init: Any, X: FloatArray, y: NDArray, weights: FloatArray | None, classes: NDArray, seed: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fit ``init`` unless it is frozen; return the units' slopes and offsets, and the code."""
    frozen = isinstance(init, FrozenEstimator)
    model = init.estimator if frozen else init
    if not isinstance(model, CodedClassifier | IncrementalCodeClassifier):
        raise TypeError(
            "init must be a CodedClassifier or an IncrementalCodeClassifier, alone or in a "
            f"FrozenEstimator; got {type(model).__name__}."
        )
    if not choose_adapter(learner := check_learner(model.estimator)).is_linear:
        raise ValueError(
            f"init's learner, {learner_name(learner)}, is not linear, so it has no hyperplanes to "
            "fine-tune. Use LinearSVC, LogisticRegression or another linear one."
        )
    if not frozen:
        model = clone(model)
        if model.random_state is None:
            model.set_params(random_state=seed)
        model.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    (dichotomizers,), _ = fitted_parts(model)
    if not np.array_equal(model.classes_, classes):
        raise ValueError(
            f"init has the classes {model.classes_.tolist()}, but y has {classes.tolist()}."
        )
    slopes, offsets = dichotomizers.scorer.coef.T.copy(), dichotomizers.scorer.intercept
    if slopes.shape[1] != X.shape[1]:
        raise ValueError(f"init has {slopes.shape[1]} features, but X has {X.shape[1]}.")
    # A unit's output is tanh(log-odds / 2).
    return slopes / 2, offsets / 2, model.code_.astype(float)


def warn_if_degenerate(code: NDArray[np.int64], classes: NDArray, lam: float) -> None:
    """Say so when the code has equal rows, since the biases alone then choose between them."""
    if not code.size:
        warnings.warn(
            f"Every column weight is zero at lam={lam:g}, so predictions ignore the input. "
            "Lower lam, or scale up the sample weights, which act as counts.",
            stacklevel=4,
        )
        return
    _, words, counts = np.unique(code, axis=0, return_inverse=True, return_counts=True)
    if counts.max() > 1:
        warnings.warn(
            f"The classes {classes[words == counts.argmax()].tolist()} share a codeword, so at "
            f"most one of them is ever predicted ({len(counts)} codewords for {len(classes)} "
            "classes). Raise n_dichotomies, or lower lam.",
            stacklevel=4,
        )
