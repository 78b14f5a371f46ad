"""Training a perceptron: the rows it reads, the optimisers, the epochs, and rounding to a code."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from polychotomy._samples import ClassIndices, FloatArray, RowIndices, copy_groups, real_rows
from polychotomy._scaling import Standardizer
from polychotomy.aggregation._solve import solve_with_intercepts
from polychotomy.networks._layers import Perceptron, ScaledLayer, score_chunks

N_PROBES = 256  # rows on which the distance between the classes is measured
MEAN_MEMORY, SQUARE_MEMORY, EPSILON = 0.9, 0.99, 1e-8  # Adam's β₁, β₂ and ε
# Added to the gradient, so that Adam's averages never decay into slow subnormal numbers.
GRADIENT_FLOOR = 1e-15
WARM_UP = 0.02  # the share of a fit over which Adam's rate climbs
NOISE_OFFSETS = 2**15  # windows in the pool of noise
MIN_EPOCHS = 3  # one for each phase of a ternary fit
# No unit lowers the mean cross-entropy faster than this per unit of weight, so a larger penalty
# has the same optimum, and would only overflow in single precision.
MAX_MEAN_PENALTY = 2.0


@dataclass(frozen=True)
class Sample:
    """Distinct rows with their counts, centred and brought to a mean variance of one.

    Equal rows are merged and all are sorted, so a fit depends neither on the order of the rows
    nor on whether a count is given as a weight or by repetition.
    """

    inputs: FloatArray  # single precision, with a last column of ones
    labels: ClassIndices
    counts: FloatArray
    # The inputs are (X.clip(*bounds) − centre) / scale.
    bounds: FloatArray
    centre: FloatArray
    scale: FloatArray

    @classmethod
    def from_rows(
        cls, X: FloatArray, labels: ClassIndices, weights: FloatArray, standardize: bool
    ) -> Self:
        """Rescale, merge and sort the rows that have a positive weight."""
        low, high, shift, unit = np.tile([[-np.inf], [np.inf], [0], [1]], X.shape[1])
        if standardize:
            X = (scaler := Standardizer()).fit_transform(X, sample_weight=weights)
            present = np.flatnonzero(weights)
            X[present] = X[present[real_rows(X[present], labels[present])]]
            # Other units change the last bits, and the sign of a zero, and so the sorted order.
            X = X.round(8) + 0.0
            low, high, shift, unit = scaler.low_, scaler.high_, scaler.mean_, scaler.scale_
        rows = np.ascontiguousarray(np.column_stack([X, labels])[weights > 0])
        keys = rows.view(np.dtype((np.void, rows.strides[0]))).ravel()
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(inverse.ravel(), weights[weights > 0]).astype(float)
        X, labels = rows[first, :-1], rows[first, -1].astype(np.intp)

        varies = np.ptp(X, axis=0) > 0
        centre = np.where(varies, np.average(X, axis=0, weights=counts), X[0])
        X -= centre
        scale = 1.0
        if varies.any():
            largest = np.abs(X).max()  # divided out first, so that no square overflows
            variances = np.average((X / largest) ** 2, axis=0, weights=counts)
            scale = largest * np.sqrt(variances[varies].mean())
        inputs = np.ones((len(X), X.shape[1] + 1), np.float32)
        inputs[:, :-1] = X / scale
        bounds = np.array([low, high])
        return cls(inputs, labels, counts, bounds, shift + unit * centre, unit * scale)

    @cached_property
    def groups(self) -> RowIndices:
        """For each row, the first of its copies and near-copies."""
        return copy_groups(self.inputs)

    def to_inputs(self, slopes: FloatArray, offsets: FloatArray) -> FloatArray:
        """Express hyperplanes of the user's features as weights on ``inputs``."""
        return np.column_stack([slopes * self.scale, offsets + slopes @ self.centre])

    def to_features(self, hyperplanes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Express weights on ``inputs`` as slopes and offsets on the user's features."""
        slopes = hyperplanes[:, :-1].astype(float) / self.scale
        return slopes, hyperplanes[:, -1] - slopes @ self.centre

    def deal(self, rng: np.random.Generator) -> FloatArray:
        """Give each group a place in (0, 1), such that an interval holds its share of each class.

        One group of each class gets an infinite place, so that no class is held out whole.
        """
        places, leaders = np.full(len(self.labels), np.inf), np.unique(self.groups)
        for label in np.unique(self.labels):
            members = rng.permutation(leaders[self.labels[leaders] == label])[1:]
            places[members] = (np.arange(len(members)) + 0.5) / len(members)
        return places[self.groups]

    def select(self, rows: NDArray[np.bool_]) -> Self:
        """Return some of the rows, on the same scale."""
        return replace(
            self, inputs=self.inputs[rows], labels=self.labels[rows], counts=self.counts[rows]
        )

    def neighbour_margin(self, rng: np.random.Generator, skip_copies: bool) -> float:
        """Estimate how much nearer a typical row is to its own class than to any other.

        This is the median, over rows drawn evenly from the classes, of the distance to the nearest
        row of another class less that to the nearest of its own; or zero if that is negative.
        """
        norms = np.einsum("ij,ij->i", self.inputs, self.inputs)
        classes = np.unique(self.labels)
        margins = []
        for label in classes:
            own = self.labels == label
            for probe in rng.permutation(np.flatnonzero(own))[: -(-N_PROBES // len(classes))]:
                squares = norms - 2 * (self.inputs @ self.inputs[probe]) + norms[probe]
                itself = own & (self.groups == self.groups[probe]) if skip_copies else probe
                squares[itself] = np.inf
                friend, stranger = np.sqrt(np.abs([squares[own].min(), squares[~own].min()]))
                margins.append(max(stranger - friend, 0))
        return float(np.median(margins))


def cross_entropy(network: Perceptron, sample: Sample) -> float:
    """Return the weighted mean cross-entropy, without noise."""
    slopes, offsets = network.hyperplanes[:, :-1], network.hyperplanes[:, -1]
    X, total, done = sample.inputs[:, :-1], 0.0, 0
    for scores in score_chunks(X, slopes, offsets, network.layer.matrix(), network.biases):
        rows = slice(done, done + len(scores))
        picked = log_softmax(scores, axis=1)[np.arange(len(scores)), sample.labels[rows]]
        total, done = total - float(picked @ sample.counts[rows]), rows.stop
    return total / float(sample.counts.sum())


class GradientDescent:
    """The plain update, in place. ``movable`` is 1 for a free parameter and 0 for a frozen one."""

    # Whether the trainer varies the rate over a fit.
    scheduled = False

    def __init__(self, network: Perceptron) -> None:
        self.network = network
        self.movable = np.ones_like(network.parameters)

    def step(self, rate: float) -> None:
        """Move the parameters against the network's current gradient."""
        self._move(self.network.gradient, rate)

    def _move(self, direction: FloatArray, rate: float) -> None:
        self.network.parameters -= direction * self.movable * rate
        self.network.layer.project()


class Adam(GradientDescent):
    """Kingma and Ba's update: each parameter's mean gradient, over its root mean square."""

    scheduled = True

    def __init__(self, network: Perceptron) -> None:
        super().__init__(network)
        self._sum, self._sum_of_squares = np.zeros((2, len(self.movable)), self.movable.dtype)
        self._steps = 0

    def step(self, rate: float) -> None:
        gradient = self.network.gradient + GRADIENT_FLOOR
        self._steps += 1
        # Discounted sums stand for the averages: their normalisers are scalars, applied once.
        mean_factor = (1 - MEAN_MEMORY) / (1 - MEAN_MEMORY**self._steps)
        root_factor = math.sqrt((1 - SQUARE_MEMORY) / (1 - SQUARE_MEMORY**self._steps))
        self._sum = MEAN_MEMORY * self._sum + gradient
        self._sum_of_squares = SQUARE_MEMORY * self._sum_of_squares + gradient**2
        direction = self._sum / (np.sqrt(self._sum_of_squares) + EPSILON / root_factor)
        self._move(direction, rate * mean_factor / root_factor)


@dataclass
class Trainer:
    """Runs epochs of shuffled batches over one sample, and keeps the loss of each."""

    sample: Sample
    optimiser: type[GradientDescent]  # makes the optimiser of each phase of a fit
    rate: float
    batch_size: int
    noise: float  # the standard deviation of the Gaussian noise on every feature
    rng: np.random.Generator
    on_epoch: Callable[[Perceptron], None] = lambda network: None
    held_out: Sample | None = None
    patience: int = 0

    def __post_init__(self) -> None:
        sample = self.sample
        self.losses: list[float] = []
        self.held_out_losses: list[float] = []
        # The batches are equal. The few rows left over differ from epoch to epoch.
        self.n_batches = math.ceil(len(sample.labels) / self.batch_size)
        self.batch_size = len(sample.labels) // self.n_batches
        self._shares = (sample.counts / (sample.counts.mean() * self.batch_size)).astype(np.float32)
        np.maximum(self._shares, 1e-12, out=self._shares)  # or share × probability underflows
        # Drawing normal numbers costs as much as an epoch, so each epoch reads a random window
        # of one pool. Shuffling pairs the window's rows with new samples.
        if self.noise > 0:
            size = self.n_batches * self.batch_size * sample.inputs.shape[1] + NOISE_OFFSETS
            self._noise = self.noise * self.rng.standard_normal(size, np.float32)

    def epochs(
        self, optimiser: GradientDescent, n_epochs: int, schedule: Callable[[float], float]
    ) -> Iterator[int]:
        """Train at ``schedule(progress)`` times the rate; yield the count of finished epochs."""
        network = optimiser.network
        n_steps = n_epochs * self.n_batches
        hits = np.empty((self.n_batches, self.batch_size), np.float32)
        for epoch in range(n_epochs):
            inputs, labels, shares = self._shuffle()
            with np.errstate(all="ignore"):  # a divergence is reported below, once
                for batch in range(self.n_batches):
                    hits[batch] = network.backpropagate(inputs[batch], labels[batch], shares[batch])
                    progress = (epoch * self.n_batches + batch + 0.5) / n_steps
                    optimiser.step(self.rate * (schedule(progress) if optimiser.scheduled else 1))
                loss = -float(np.vdot(shares, np.log(hits / shares)) / shares.sum())
            self.losses.append(loss)
            if not (math.isfinite(loss) and np.isfinite(network.parameters).all()):
                raise self._divergence("the loss or a weight is no longer finite")
            self.on_epoch(network)
            yield epoch + 1

    def finish(self, network: Perceptron, n_epochs: int, frozen: bool, peak: float = 1.0) -> None:
        """Train, with Adam's rate falling to zero. With held-out rows, keep the best epoch.

        ``frozen`` keeps the entries of the output layer as they are.
        """

        def schedule(progress: float) -> float:
            return peak * min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))

        optimiser, curve = self.optimiser(network), self.held_out_losses
        optimiser.movable[network.z_slice] = not frozen
        best, best_epoch = network.parameters.copy(), 0
        for epoch in self.epochs(optimiser, n_epochs, schedule):
            if self.held_out is None:
                continue
            curve.append(cross_entropy(network, self.held_out))
            if best_epoch == 0 or curve[-1] < curve[best_epoch - 1]:
                best, best_epoch = network.parameters.copy(), epoch
            elif epoch - best_epoch >= self.patience:
                break
        if best_epoch:
            network.parameters[:] = best

    def check_loss(self, network: Perceptron, start_loss: float) -> None:
        """Report a divergence that stayed finite, as most do when the units saturate."""
        if not cross_entropy(network, self.sample) <= 2 * start_loss:
            raise self._divergence("the loss is over twice what it was at the start")

    def _divergence(self, symptom: str) -> FloatingPointError:
        return FloatingPointError(
            f"Training diverged at epoch {len(self.losses)}: {symptom}. "
            f"Lower learning_rate, which is {self.rate:g}."
        )

    def _shuffle(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        shape = (self.n_batches, self.batch_size)
        order = self.rng.permutation(len(self._shares))[: math.prod(shape)].reshape(shape)
        inputs = self.sample.inputs.take(order, axis=0)
        if self.noise > 0:
            offset = self.rng.integers(NOISE_OFFSETS)
            inputs += self._noise[offset : offset + inputs.size].reshape(inputs.shape)
            inputs[..., -1] = 1
        return inputs, self.sample.labels[order], self._shares[order]


def nearest_ternary(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the offset c and scale w that bring each column nearest to c + w·{−1, 0, +1}.

    Alternates between rounding and least squares, starting from the column's range.
    """
    offsets = (matrix.max(axis=0) + matrix.min(axis=0)) / 2
    scales = np.maximum(np.ptp(matrix, axis=0) / 2, 1e-6)
    for _ in range(10):
        code = np.clip(np.rint((matrix - offsets) / scales), -1, 1)
        centred = code - code.mean(axis=0)
        spread = np.maximum((centred**2).sum(axis=0), 1e-6)
        scales = np.maximum((centred * matrix).sum(axis=0) / spread, 1e-6)
        offsets = (matrix - scales * code).mean(axis=0)
    return offsets, scales


def round_gradually(free: Perceptron, trainer: Trainer, n_epochs: int, lam: float) -> Perceptron:
    """Return a network with a ternary matrix, whose entries were fixed one group after another.

    The entries nearest to −1, 0 or +1 go first, and those still free make up for the change.
    """
    matrix = free.layer.matrix()
    offsets, scales = nearest_ternary(matrix)
    # The softmax ignores what is added to every class, so the offsets are simply left out.
    layer = ScaledLayer(np.clip((matrix - offsets) / scales, -1, 1), scales, lam)
    network = Perceptron(free.hyperplanes, free.biases, layer, free.decay)
    optimiser = trainer.optimiser(network)
    z, movable = network.parameters[network.z_slice], optimiser.movable[network.z_slice]
    for epoch in trainer.epochs(optimiser, n_epochs, lambda progress: 1 - progress / 2):
        n_free = int(len(z) * (1 - epoch / n_epochs) ** 2)
        candidates = np.flatnonzero(movable)
        if len(candidates) > n_free:
            distances = np.abs(z[candidates] - np.rint(z[candidates]))
            fixed = candidates[np.argsort(distances)[: len(candidates) - n_free]]
            z[fixed], movable[fixed] = np.rint(z[fixed]), 0
    return network


def two_sided(z: FloatArray) -> NDArray[np.int64]:
    """Return the integer code, with each column of two values written as −1 and +1.

    Such a column differs from its ±1 form only by an offset and a scale. A constant column
    becomes zero.
    """
    code = np.rint(z).astype(np.int64)
    return np.sign(2 * code - code.max(axis=0) - code.min(axis=0))


def weigh_columns(network: Perceptron, sample: Sample, lam: float) -> tuple[Perceptron, float]:
    """Solve the convex ℓ1 problem for the weights and biases, and drop the units left at zero.

    ``lam`` stands beside the summed cross-entropy. The duality gap is returned too.
    """
    code = two_sided(network.layer.z)
    outputs = np.tanh(sample.inputs @ network.hyperplanes.T.astype(float))
    solution = solve_with_intercepts(outputs, sample.labels, code, lam, sample.counts)
    kept = (solution.weights > 0) & code.any(axis=0)
    layer = ScaledLayer(code[:, kept], solution.weights[kept], lam / sample.counts.sum())
    weighed = Perceptron(network.hyperplanes[kept], solution.intercepts, layer, network.decay)
    return weighed, solution.gap


def train_ternary(
    network: Perceptron, trainer: Trainer, n_epochs: int, lam: float, start_loss: float
) -> tuple[Perceptron, float]:
    """Train a free network, round its matrix, and train on with that code; also return the gap."""
    free = fixed = max(1, n_epochs // 4)
    rounding = n_epochs - free - fixed
    sample = trainer.sample
    list(trainer.epochs(trainer.optimiser(network), free, lambda progress: min(1, 10 * progress)))
    # Later the convex step would hide a divergence, by dropping every unit.
    trainer.check_loss(network, start_loss)
    penalty = min(lam / sample.counts.sum(), MAX_MEAN_PENALTY)
    network = round_gradually(network, trainer, rounding, penalty)
    network, gap = weigh_columns(network, sample, lam)
    if network.hyperplanes.size:
        trainer.finish(network, fixed, frozen=True, peak=0.5)
        # Solved again, so that the certificate is about the hyperplanes that are returned.
        network, gap = weigh_columns(network, sample, lam)
    return network, gap
