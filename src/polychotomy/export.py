"""A fitted classifier as an ONNX graph."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, partialmethod, reduce
from importlib import import_module
from itertools import count, groupby
from operator import add
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from polychotomy._base import DecomposedClassifier, fitted_parts
from polychotomy._preparation import Preparation
from polychotomy._samples import Code, FloatArray, RowIndices, dense, first_copies
from polychotomy._scaling import Standardizer
from polychotomy._validation import LOGIT_BOUND
from polychotomy.decoders._base import as_given
from polychotomy.decoders._fixed import LossDecoder, NestedDecoder
from polychotomy.decoders._gp import KNEE, GPAggregator
from polychotomy.dichotomizers._bank import Dichotomizers
from polychotomy.dichotomizers._kernel import LIMIT, SOFTENING, Views
from polychotomy.dichotomizers._kernel_svm import KernelSVM
from polychotomy.dichotomizers._learners import learner_name, split_pipeline
from polychotomy.dichotomizers._plan import choose_adapter
from polychotomy.dichotomizers._svc import SharedSVCAdapter, dual_coefficients, known_gamma
from polychotomy.tuned import MixtureDecoder

__all__ = ["to_onnx"]

_FLOAT, _INTEGER, _STRING, _BOOL, _DOUBLE = 1, 6, 8, 9, 11  # ONNX's numbers for these types
# The operators whose result is computed with, and has another type than their first input.
_RESULTS = {"Equal": _BOOL, "GreaterOrEqual": _BOOL, "IsNaN": _BOOL, "Where": _DOUBLE}
_SINGLE_NORM = 1500  # at which probabilities move by some 3e-5
_SPARSE_CODE = 0.25  # the share of non-zero entries below which a product is taken in blocks
_STACKS = 4  # of blocks, for each doubling of their width
_CHUNK_ENTRIES, _LEAST_ROWS = 2**16, 64  # so that a chunk's tensors stay in the cache
_MOST_CHUNKS = 4000  # a sequence costs the square of its length
_LEAST_EXPONENT = -60  # keeps out subnormal numbers, which are very slow
_SCALERS = StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler


def to_onnx(model: Any) -> Any:
    """Export a fitted classifier, with its preparation, averaging and labels.

    It needs the ``onnx`` extra. See :ref:`sec-after-the-fit-onnx`.

    Parameters
    ----------
    model : CodedClassifier, CodedClassifierCV or IncrementalCodeClassifier
        It may end a pipeline of :class:`Preparation` and scikit-learn's scalers. Its learners may
        be ``KernelSVM``, linear ones, or linear or RBF ``SVC``; the last two kinds also behind
        scalers. Its decoder may be :class:`GPAggregator`, :class:`NestedDecoder`, or
        :class:`LossDecoder` with any named loss but ``"max-win"``.

    Returns
    -------
    onnx.ModelProto
        Its input ``X`` is a float32 matrix, with NaN for a gap. If the table had text, each column
        is an input of shape (n_samples, 1) under its own name: float32 for numbers and booleans,
        and otherwise strings, with ``""`` for a gap. The outputs are ``label`` and
        ``probabilities``, whose columns follow ``classes_``. Like the model, it needs at least one
        row.

    Raises
    ------
    ValueError
        Naming the part that cannot be exported.

    Examples
    --------
    >>> from polychotomy import CodedClassifier, datasets, to_onnx
    >>> model = CodedClassifier().fit(*datasets.running_example())
    >>> [output.name for output in to_onnx(model).graph.output]
    ['label', 'probabilities']
    """
    before, classifier = split_pipeline(model)
    if not isinstance(classifier, DecomposedClassifier):
        _refuse("classifier", classifier)
    parts, decoder = fitted_parts(classifier)
    graph, first = _Graph(), (*before, *parts[0].transformers, parts[0].estimators[0])[0]
    if not hasattr(first, "n_features_in_"):
        _refuse("learner", first)
    raw = first if type(first) is Preparation else None
    table = _prepared(graph, raw) if raw else graph.input("X", _FLOAT, first.n_features_in_)
    steps = [[step for step in (*before, *part.transformers) if step is not raw] for part in parts]
    probabilities = graph.in_chunks(
        lambda rows: _probabilities(_log_odds(rows, steps, parts, decoder), decoder), table
    )
    order = np.argsort(-decoder.class_count_, kind="stable")  # a tie goes to the commoner class
    winner = probabilities.pick(order).op("ArgMax", keepdims=0)
    labels = np.array(classifier.classes_[order].tolist())
    return graph.finish(graph.constant(labels).op("Gather", winner), labels, probabilities.T)


def _refuse(role: str, part: Any) -> NoReturn:
    name = learner_name(part) if role == "learner" else repr(part)
    raise ValueError(f"The {role} {name} cannot be exported: help(to_onnx) lists what can.")


@dataclass(frozen=True)
class _Tensor:
    """A value in a graph. Arithmetic on it adds nodes."""

    graph: "_Graph"
    name: str
    kind: int = _DOUBLE

    def op(self, operator: str, *others: Any, **attributes: Any) -> "_Tensor":
        """Apply an ONNX operator to this and other tensors, arrays or numbers."""
        names = (x.name if isinstance(x, _Tensor) else self._operand(x) for x in others)
        output = self.graph.node(operator, [self.name, *names], **attributes)
        return _Tensor(self.graph, output, _RESULTS.get(operator, self.kind))

    def _operand(self, value: Any) -> str:
        """Store an array or a number in this tensor's precision. A matrix is quickest."""
        array = np.full((1, 1), float(value)) if isinstance(value, int | float) else value
        return self.graph.constant(array.astype(np.float32) if self.kind == _FLOAT else array).name

    def cast(self, kind: int) -> "_Tensor":
        """Change the type."""
        return self if kind == self.kind else replace(self.op("Cast", to=kind), kind=kind)

    def clip(self, bound: float) -> "_Tensor":
        """Keep within ±bound."""
        return self.op("Clip", np.array(-bound), np.array(bound))

    def pick(self, places: Any, axis: int = 0) -> "_Tensor":
        """Take some rows, or columns. A matrix of places gives a stack."""
        self.graph.widest = max(self.graph.widest, np.size(places))
        places = self.graph.constant(np.asarray(places, np.int32)).name
        return replace(self, name=self.graph.node("Gather", [self.name, places], axis=axis))

    @property
    def T(self) -> "_Tensor":
        return self.op("Transpose")

    def __rmatmul__(self, matrix: FloatArray) -> "_Tensor":
        """The result is in double precision, though the sums are not if that costs little."""
        partial_sums = matrix.cumsum(axis=-1) * (matrix != 0)  # each adds an error
        kind = _precision(2 * partial_sums) if self.kind == _FLOAT else _DOUBLE
        return (self.graph.constant(matrix).cast(kind) @ self.cast(kind)).cast(_DOUBLE)

    __array_ufunc__ = None  # so that an array leaves that product to us
    __add__, __sub__ = partialmethod(op, "Add"), partialmethod(op, "Sub")
    __mul__, __truediv__ = partialmethod(op, "Mul"), partialmethod(op, "Div")
    __matmul__, __neg__ = partialmethod(op, "MatMul"), partialmethod(op, "Neg")


class _Graph:
    """Collects nodes. A runtime evaluates those that need no input once, when it loads them."""

    def __init__(self) -> None:
        self.onnx = import_module("onnx")
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.arrays: list[Any] = []
        self.names = (f"~{number:x}" for number in count())
        self.constants: dict[Any, _Tensor] = {}
        self.widest = 1  # about the most numbers that a sample takes in one tensor

    def input(self, name: str, kind: int, width: int) -> _Tensor:
        """Declare an input. Numbers come back in double precision."""
        if name in ("label", "probabilities"):
            raise ValueError(f"The column {name!r} has the name of an output: rename it.")
        self.inputs.append(self.onnx.helper.make_tensor_value_info(name, kind, ["N", width]))
        return _Tensor(self, name, kind).cast(_DOUBLE if kind == _FLOAT else kind)

    def node(self, operator: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        output = output or next(self.names)
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, array: Any) -> _Tensor:
        """Store an array once, however often it is used."""
        key = array.dtype, array.shape, array.tobytes()
        self.widest = max([self.widest, *array.shape])
        if key not in self.constants:
            self.constants[key] = self._stored(array)
        return self.constants[key]

    def _stored(self, array: np.ndarray) -> _Tensor:
        """Doubles take as little room as loses nothing."""
        stored, many = self.onnx.numpy_helper.from_array, array.dtype == float and array.size > 64
        if many and np.array_equal(array, small := array.clip(-99, 99).astype(np.int8)):
            return self.constant(small).cast(_DOUBLE)
        if many and len(places := np.flatnonzero(array)) < array.size / 2:
            parts = stored(array.flat[places], "~"), stored(places), array.shape
            value = self.onnx.helper.make_sparse_tensor(*parts)
            return _Tensor(self, self.node("Constant", [], sparse_value=value))
        self.arrays.append(tensor := stored(array, next(self.names)))
        return _Tensor(self, tensor.name, tensor.data_type)

    def in_chunks(self, function: Callable[[_Tensor], _Tensor], X: _Tensor) -> _Tensor:
        """Apply a function, which gives a column for each row, to a few rows at a time."""
        outer, self.nodes, self.constants = (self.nodes, self.constants), [], {}
        names = "~rows", function(_Tensor(self, "~rows")).name
        rows, result = ([self.onnx.helper.make_tensor_value_info(n, _DOUBLE, None)] for n in names)
        body = self.onnx.helper.make_graph(self.nodes, "chunk", rows, result)
        self.nodes, self.constants = outer
        size = np.int64(max(_LEAST_ROWS, _CHUNK_ENTRIES // self.widest))
        least = X.pick([0], 1).op("Size") / np.int64(_MOST_CHUNKS)
        chunks = X.op("SplitToSequence", least.op("Max", size))
        return chunks.op("SequenceMap", body=body).op("ConcatFromSequence", axis=1)

    def finish(self, label: _Tensor, labels: np.ndarray, probabilities: _Tensor) -> Any:
        """Name the outputs, and return the model."""
        make, kind = self.onnx.helper, self.onnx.numpy_helper.from_array(labels).data_type
        self.node("Identity", [label.name], "label")
        self.node("Cast", [probabilities.name], "probabilities", to=_FLOAT)
        outputs = [
            make.make_tensor_value_info("label", kind, ["N"]),
            make.make_tensor_value_info("probabilities", _FLOAT, ["N", len(labels)]),
        ]
        graph = make.make_graph(self.nodes, "polychotomy", self.inputs, outputs, self.arrays)
        return make.make_model(graph, ir_version=10, opset_imports=[make.make_opsetid("", 21)])


def _precision(weights: Any) -> int:
    """Choose the type of some values of size 1, by the rows of weights that will multiply them.

    Single precision is several times as fast. Its errors, of about 5e-8 each, add up like the
    weights' norm.
    """
    return _FLOAT if (weights**2).sum(axis=-1).max() < _SINGLE_NORM**2 else _DOUBLE


def _beside(blocks: Sequence[_Tensor], axis: int = -1) -> _Tensor:
    return blocks[0].op("Concat", *blocks[1:], axis=axis) if len(blocks) > 1 else blocks[0]


def _sparse_product(matrix: Any, rows_of: Callable[[RowIndices], _Tensor], groups: Any) -> _Tensor:
    """Multiply by a sparse matrix, which ONNX cannot: each group of its rows is a dense block.

    Blocks of about one size are padded and stacked. ``rows_of`` gives those rows of the other
    factor that a stack needs.
    """
    matrix, stacks, products, order = sparse.csr_array(matrix), defaultdict(list), [], []
    for group in np.unique(groups):
        used = np.unique(matrix[rows := np.flatnonzero(groups == group)].indices)
        used = np.random.default_rng(0).permutation(used)  # mixed signs keep partial sums small
        stacks[int(_STACKS * np.log2(len(used) + 8)), len(rows).bit_length()].append((rows, used))
    for stack in stacks.values():
        height, width = np.max([(len(rows), len(used) or 1) for rows, used in stack], axis=0)
        blocks, terms = np.zeros((len(stack), height, width)), np.zeros((len(stack), width), int)
        for block, own, (rows, used) in zip(blocks, terms, stack, strict=True):
            block[: len(rows), : len(used)] = matrix[rows][:, used].toarray()
            own[: len(used)] = used
            order += [*rows, *[len(groups)] * (height - len(rows))]
        products.append((blocks @ rows_of(terms)).op("Flatten", axis=2))
    return _beside(products, 0).pick(np.argsort(order)[: len(groups)])


def _is_sparse(code: Code) -> bool:
    return bool(np.count_nonzero(code) < _SPARSE_CODE * code.size)


# From the table to the log-odds. From the margins on, each sample is a column, since whole rows
# are much quicker to pick.


def _log_odds(X: _Tensor, steps: list[Any], parts: list[Dichotomizers], decoder: Any) -> _Tensor:
    """Each part has its own steps. In an average, a column's errors count by its model's share."""
    code, edges = decoder.code_, np.cumsum([len(part.slopes) for part in parts])[:-1]
    weights = decoder.weights if type(decoder) is MixtureDecoder else np.ones(1)
    shares = np.split(weights.repeat(code.shape[1] // len(weights)), edges)
    inputs = (reduce(_transformed, own, X) for own in steps)
    logits = _beside(list(map(_margins, inputs, parts, np.hsplit(code, edges), shares)), 0)
    if len(code) == 2:  # as in bound_logits
        inside = logits.clip(LOGIT_BOUND - 4)
        logits = inside + (logits - inside) * 4 / ((logits - inside).op("Abs") + 4)
    return logits.clip(LOGIT_BOUND)


def _prepared(graph: _Graph, preparation: Preparation) -> _Tensor:
    """Declare the inputs of a raw table, and return its numbers."""
    width, text = preparation.n_features_in_, preparation.text_columns_
    if not text:
        return _imputed(graph.input("X", _FLOAT, width), preparation.imputer_)
    names = getattr(preparation, "feature_names_in_", [f"x{j}" for j in range(width)])
    columns = [graph.input(n, _STRING if j in text else _FLOAT, 1) for j, n in enumerate(names)]
    numbers = [column for j, column in enumerate(columns) if j not in text]
    blocks = [_imputed(_beside(numbers), preparation.imputer_)] if numbers else []
    encoder: Any = preparation.encoder_
    kinds = zip(text, encoder.categories_, encoder.infrequent_categories_, strict=True)
    for j, values, rare in kinds:
        common = values if rare is None else values[~np.isin(values, rare)]
        blocks.append(columns[j].op("Equal", common.astype(str)).cast(_DOUBLE))
        if rare is not None:
            blocks.append(blocks[-1] @ -np.ones((len(common), 1)) + 1)
    return _beside(blocks)


def _imputed(X: _Tensor, imputer: Any) -> _Tensor:
    gaps, marked = X.op("IsNaN"), imputer.indicator_.features_
    filled = gaps.op("Where", imputer.statistics_.astype(float), X)
    return _beside([filled, gaps.pick(marked, 1).cast(_DOUBLE)]) if len(marked) else filled


def _transformed(X: _Tensor, step: Any) -> _Tensor:
    if type(step) is Preparation and not step.text_columns_:
        return _imputed(X, step.imputer_)
    if type(step) is Standardizer:
        return _scaled(X.op("Max", step.low_).op("Min", step.high_), step.mean_, step.scale_)
    return _scaled(X, *_affine([step], getattr(step, "n_features_in_", 0)))


def _scaled(X: _Tensor, centre: FloatArray, scale: FloatArray) -> _Tensor:
    return (X - centre) / scale if centre.any() or (scale != 1).any() else X


def _affine(scalers: list[Any], width: int) -> tuple[FloatArray, FloatArray]:
    """Return the centre and the scale by which some scalers, one after another, divide."""
    far = 2.0**40  # so that a large centre costs the scale no digits
    points = np.repeat([[0], [far]], width, axis=1)
    for scaler in reversed(scalers):
        if type(scaler) not in _SCALERS or getattr(scaler, "clip", False):
            _refuse("step", scaler)
        points = np.asarray(scaler.inverse_transform(points))
    return points[0], (points[1] - points[0]) / far


def _margins(X: _Tensor, part: Dichotomizers, code: Code, shares: FloatArray) -> _Tensor:
    """Return the learners' calibrated margins."""
    if part.softened or part.multiclass:
        _refuse("learner", part.estimators[0])
    slopes, offsets = part.slopes[:, None], part.offsets[:, None]
    if type(part.estimators[0]) is KernelSVM:
        return _kernel_margins(X, part.estimators, slopes, code, shares) + offsets
    scalers, learners = zip(*map(split_pipeline, part.estimators), strict=True)
    adapter: Any = choose_adapter(learners[0])
    is_rbf = type(adapter) is SharedSVCAdapter and all(svm.kernel == "rbf" for svm in learners)
    if not (is_rbf or adapter.is_linear):
        _refuse("learner", part.estimators[0])
    maps = np.array([_affine(steps, learners[0].n_features_in_) for steps in scalers])
    if is_rbf:
        offsets = offsets + slopes * [svm.intercept_ for svm in learners]
        return _rbf_margins(X, learners, maps, slopes, code) + offsets
    coefs, intercepts = adapter.hyperplanes(list(learners))
    coefs = coefs / maps[:, 1]
    offsets = offsets + slopes * (intercepts - np.vecdot(coefs, maps[:, 0]))[:, None]
    return coefs * slopes @ X.T + offsets


def _duals(coefs: list[FloatArray], terms: RowIndices, slopes: FloatArray) -> Any:
    """Return machines × terms, from each machine's coefficients, and the term of each of those."""
    machine = np.repeat(np.arange(len(coefs)), list(map(len, coefs)))
    return sparse.csr_array((np.hstack(coefs) * slopes[machine, 0], (machine, terms)))


def _expansions(duals: Any, kernel: _Tensor, code: Code) -> _Tensor:
    """Return ``duals @ kernel``. In a sparse code, sides with a class in common share vectors."""
    if not _is_sparse(code):
        return duals.toarray() @ kernel
    sides = sparse.vstack([duals.maximum(0), duals.minimum(0)])
    sums = _sparse_product(sides, kernel.pick, np.hstack([code, -code]).argmax(axis=0))
    return reduce(add, map(sums.pick, np.arange(sides.shape[0]).reshape(2, -1)))


def _rbf_margins(X: _Tensor, svms: Any, maps: FloatArray, slopes: Any, code: Code) -> _Tensor:
    """Share whatever the machines have in common: the kernel, the distances, or nothing."""
    stacked = np.vstack([dense(svm.support_vectors_) for svm in svms])
    coefs, constant = list(map(dual_coefficients, svms)), X.graph.constant
    machine = np.repeat(np.arange(len(svms)), list(map(len, coefs)))
    gammas = np.array([known_gamma(svm) or _refuse("learner", svm) for svm in svms], float)
    middle = np.median(stacked, axis=0)  # an offset would cost digits
    centre, scale = maps[0]
    X = (_scaled(X, centre, scale) - middle).T
    distinct, vector = np.unique(first_copies(stacked), return_inverse=True)
    by_vector = _duals(coefs, vector, slopes)  # copies err alike, so their duals count as one
    kind, alone = _precision(by_vector), np.arange(len(svms))
    # A term is one machine's support vector: a row of ``stacked``.
    by_term = partial(_duals, coefs, np.arange(len(stacked)), slopes)
    underflows = -4 * gammas.max() * ((stacked - middle) ** 2).sum(axis=1).max() < _LEAST_EXPONENT

    def kernel(exponents: _Tensor) -> _Tensor:
        return (exponents.op("Max", _LEAST_EXPONENT) if underflows else exponents).op("Exp")

    if not (maps == maps[0]).all():
        shifts = (centre + middle * scale - maps[:, 0]) / maps[:, 1]
        vectors, stretches = stacked - shifts[machine], scale / maps[:, 1]
        with_ones = _beside([X, X.pick([0]) * 0 + 1], 0)

        def own_scalers(terms: RowIndices) -> _Tensor:
            """−γ‖a · x − s‖² is linear in x and 1, but for a part that a machine's terms share."""
            own = machine[terms[:, 0]]
            S, a, factors = constant(vectors[terms]), stretches[own, None], -gammas[own, None, None]
            linear = _beside([S * a * -2, _squares(S, -1)]) * factors @ with_ones
            return kernel((linear + a**2 * factors @ (X * X)).cast(kind))

        return _sparse_product(by_term(), own_scalers, alone)
    squares = _squared_distances(X, constant(stacked[distinct]) - middle).cast(kind)
    if (gammas == gammas[0]).all():
        return _expansions(by_vector, kernel(squares * -gammas[0]), code)

    def own_gammas(terms: RowIndices) -> _Tensor:
        return kernel(squares.pick(vector[terms]) * -gammas[machine[terms[:, :1, None]]])

    return _sparse_product(by_term(), own_gammas, alone)


def _kernel_margins(X: _Tensor, svms: Any, slopes: Any, code: Code, shares: FloatArray) -> _Tensor:
    """Store each support vector once, and measure each view's distances once."""
    # Equal rows of different classes have large, opposite duals, which cancel here.
    support = first_copies(svms[0].basis_)[np.hstack([svm.support_ for svm in svms])]
    used, vector = np.unique(support, return_inverse=True)
    duals = _duals([svm.dual_coef_[0] for svm in svms], vector, slopes)
    vectors, views = X.graph.constant(dense(svms[0].basis_[used])), svms[0].kernel_.views_
    names = sorted({view for svm in svms for _, view, _ in svm.kernel_.terms_})
    pairs = zip(names, _views(X, views, names), _views(vectors, views, names), strict=True)
    squares, blocks = {name: _squared_distances(Z.T, S, SOFTENING) for name, Z, S in pairs}, []
    for kernel, run in groupby(range(len(svms)), lambda j: svms[j].kernel_):
        own, terms = duals[columns := list(run)], []
        kind = _precision(own * shares[columns].max())
        # Exponentials in double precision are too dear to take of another model's vectors.
        used = np.union1d(own.indices, [0]) if kind == _DOUBLE else np.arange(own.shape[1])
        for shape, view, width in kernel.terms_:
            r2 = squares[view].pick(used) if kind == _DOUBLE else squares[view].cast(kind)
            distance, unit = (r2.op("Sqrt"), width) if shape == "laplace" else (r2, width**2)
            terms.append(distance * (-1 / unit))
        total = reduce(add, (term.op("Exp") for term in terms)).cast(_DOUBLE)  # for long sums
        blocks.append(_expansions(own[:, used] / len(terms), total, code[:, columns]))
    return _beside(blocks, 0) + duals.sum(axis=1)[:, None]


def _views(X: _Tensor, views: Views, names: list[str]) -> list[_Tensor]:
    plain = _transformed(X, views.standardizer)
    plain = ranks = plain if views.standardizer.sparse_ else plain.clip(LIMIT)
    if any("ranks" in name for name in names):
        ranks = _interpolated(plain, views.knots, views.levels)
    return [(ranks if "ranks" in name else plain) * views.scales[name] for name in names]


def _interpolated(X: _Tensor, knots: FloatArray, levels: FloatArray) -> _Tensor:
    """Read each column's broken line, by a binary search among its 2ⁿ knots."""
    runs, rises = (np.diff(each, append=each[:, -1:]) for each in (knots, levels))
    X, step = X.op("Max", knots[:, 0]).T, np.array([[knots.shape[1] // 2]], np.int32)

    def at(table: FloatArray, further: int = 0) -> _Tensor:
        shifted = X.graph.constant(table).pick(np.arange(further, table.shape[1]), 1)
        return shifted.op("GatherElements", place, axis=1)

    place = X.op("GreaterOrEqual", knots[:, step[0]]).cast(_INTEGER) * step
    while step := step // 2:  # Where would be several times as slow
        place = place + X.op("GreaterOrEqual", at(knots, step.item())).cast(_INTEGER) * step
    return (at(levels) + at(rises / np.where(runs, runs, 1)) * (X - at(knots))).T


def _squares(X: _Tensor, axis: int) -> _Tensor:
    return X.op("ReduceSumSquare", np.array([axis]))


def _squared_distances(X: _Tensor, S: _Tensor, plus: float = 0) -> _Tensor:
    """Return ‖s − x‖² + ``plus`` for each row s and column x, as one product with (x, ‖x‖², 1)."""
    x2, s2 = _squares(X, 0), _squares(S, 1)
    return _beside([S * -2, s2 * 0 + 1, s2 + plus]) @ _beside([X, x2, x2 * 0 + 1], 0)


# From the log-odds to the probabilities.


def _logistic(z: _Tensor) -> _Tensor:
    return ((-z).op("Exp") + 1).op("Log")


_LOSSES: dict[Any, Callable[[_Tensor], _Tensor]] = {
    "voting": lambda z: (z.op("Sign") + 1) / -2,
    "dot": lambda z: (-z / 2).op("Tanh"),
    "hamming": lambda z: (z.op("Sign") - 1) / -2,
    "exponential": lambda z: (-z).op("Exp"),
    "hinge": lambda z: (-z + 1).op("Max", 0),
    "logistic": _logistic,
    "quadratic": lambda z: ((z / 2).op("Tanh") - 1).op("Pow", 2),
    "cross-entropy": _logistic,
}


def _discrepancies(u: _Tensor, code: Code, weights: Any = 1, loss: Callable = _logistic) -> _Tensor:
    """Return each class's weighted sum of losses over the columns in which it takes part."""
    positive, members = loss(u), np.hstack([code > 0, code < 0]).astype(float)
    losses = _beside([positive, positive + u if loss is _logistic else loss(-u)], 0)
    weights = np.resize(weights, members.shape[1]).astype(float)
    if _is_sparse(code):
        return _sparse_product(members * weights, losses.pick, np.arange(len(code)))
    return members @ (losses * weights[:, None])


def _probabilities(u: _Tensor, decoder: Any) -> _Tensor:
    code = decoder.code_
    if type(decoder) is MixtureDecoder:
        blocks = np.split(np.arange(code.shape[1]), len(decoder.decoders))
        each = zip(blocks, decoder.decoders, decoder.weights, strict=True)
        return reduce(add, (_probabilities(u.pick(block), d) * weight for block, d, weight in each))
    if type(decoder) is NestedDecoder:
        trees = np.split(np.arange(code.shape[1]), decoder.n_trees_)
        paths = ((-_discrepancies(u.pick(tree), code[:, tree])).op("Exp") for tree in trees)
        return reduce(add, paths) / len(trees)
    if type(decoder) is GPAggregator and decoder.recalibration_ is not None:
        weights = decoder.weights_ / (decoder.weights_.mean() or 1)
        alpha, beta, b = decoder.recalibration_[..., None]
        kind = _precision(10 * code * weights * (alpha + KNEE * beta))  # a loss is of size 10
        rho = _discrepancies(u.cast(kind), code, weights).cast(kind).op("Max", 0)
        scores = rho * -alpha - (rho * KNEE + 1).op("Log") * beta + b
    elif type(decoder) is GPAggregator:
        scores = -_discrepancies(u, code, decoder.weights_)
    elif type(decoder) is LossDecoder and decoder.loss in _LOSSES:
        share = 1 / np.count_nonzero(code, axis=1)[:, None].clip(1) if decoder.weighted else 1
        losses = partial(_discrepancies, code=code, loss=_LOSSES[decoder.loss])
        # The zeros of a codeword cost a constant: whatever is left at log-odds of zero.
        zero = np.zeros((1, code.shape[1]))
        scores = (losses(u.graph.constant(zero.T)) - losses(u)) * share + decoder.scores(zero).T
    else:
        _refuse("decoder", as_given(decoder))
    return scores.op("Softmax", axis=0).cast(_DOUBLE)
