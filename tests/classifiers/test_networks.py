import pickle
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import log_softmax, softmax
from scipy.stats import norm
from sklearn.base import clone
from sklearn.datasets import load_iris, make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC

from polychotomy import (
    CodedClassifier,
    CodeNetwork,
    IncrementalCodeClassifier,
    LossDecoder,
    datasets,
)
from polychotomy.networks._layers import (
    Layer,
    MixtureLayer,
    Perceptron,
    ScaledLayer,
    TanhLayer,
)
from polychotomy.networks._training import Adam, Sample

CONSTRAINTS = ["none", "mixture", "tanh", "ternary"]
LAYERS = {
    "none": lambda z: Layer(z, 0.3),
    "mixture": lambda z: MixtureLayer(z, 0.7),
    "tanh": lambda z: TanhLayer(z, 1.7),
    "ternary": lambda z: ScaledLayer(z, np.ones(z.shape[1]), 0.4),
}
PENALTIES = {
    "none": lambda layer: 0.15 * np.sum(layer.z**2),
    "mixture": lambda layer: (
        -0.7
        * np.log(
            norm.pdf(layer.z[..., None], [-1, 1], np.sqrt(layer.variances())) @ layer.priors()
        ).sum()
    ),
    "tanh": lambda layer: 0.0,
    "ternary": lambda layer: 0.4 * layer.weights().sum(),
}
X, y = load_iris(return_X_y=True)
X = scale(X)


def quick(constraint="tanh", **parameters):
    defaults = {"n_dichotomies": 6, "max_epochs": 60, "weight_decay": 0.5, "random_state": 0}
    return CodeNetwork(constraint=constraint, **defaults | parameters)


def pairwise():
    decoder = LossDecoder(loss="dot")
    return CodedClassifier(LogisticRegression(), "all-pairs", decoder, calibration=None, cv="train")


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@settings(max_examples=8, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), n_classes=st.integers(2, 4), n_units=st.integers(1, 4))
def test_gradient_matches_finite_differences(constraint, seed, n_classes, n_units):
    rng = np.random.default_rng(seed)
    inputs = np.column_stack([rng.normal(size=(9, 3)), np.ones(9)])
    labels, shares = rng.integers(n_classes, size=9), rng.uniform(0.1, 1, 9)
    layer = LAYERS[constraint](np.zeros((n_classes, n_units)))
    network = Perceptron(np.zeros((n_units, 4)), np.zeros(n_classes), layer, 0.2, dtype=float)
    point = rng.normal(scale=0.7, size=network.parameters.size)

    def objective(parameters):
        network.parameters[:] = parameters
        scores = np.tanh(inputs @ network.hyperplanes.T) @ layer.matrix().T + network.biases
        loss = -shares @ log_softmax(scores, axis=1)[np.arange(9), labels]
        return loss + 0.1 * np.sum(network.hyperplanes[:, :-1] ** 2) + PENALTIES[constraint](layer)

    steps = 1e-6 * np.eye(len(point))
    differences = [(objective(point + step) - objective(point - step)) / 2e-6 for step in steps]
    network.parameters[:] = point
    network.backpropagate(inputs, labels, shares)
    np.testing.assert_allclose(network.gradient, differences, atol=1e-6)


def test_adam_matches_the_textbook_update():
    rng = np.random.default_rng(0)
    network = Perceptron(np.zeros((1, 2)), np.zeros(2), Layer(np.zeros((2, 1))), 0.0, dtype=float)
    optimiser = Adam(network)
    expected, mean, square = np.zeros((3, 6))
    for step, gradient in enumerate(rng.normal(size=(20, 6)), start=1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        expected -= 0.1 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        network.gradient[:] = gradient
        optimiser.step(0.1)
    np.testing.assert_allclose(network.parameters, expected, atol=1e-10)


def test_neighbour_margin_worked_on_paper():
    # Every row is 1 from its own class, and 5, 4, 4 and 5 from the other.
    points, labels = np.array([[0.0], [1], [5], [6]]), np.array([0, 0, 1, 1])
    sample = Sample.from_rows(points, labels, np.ones(4), standardize=False)
    margin = sample.neighbour_margin(np.random.default_rng(0), skip_copies=False)
    assert margin * sample.scale == pytest.approx(3.5, rel=1e-4)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_defaults_solve_a_problem_that_no_linear_model_can(constraint):
    corners = [[-2, -2], [2, 2], [-2, 2], [2, -2], [0, 0]]
    points, blob = make_blobs(400, centers=corners, cluster_std=0.4, random_state=0)
    labels = blob // 2
    network = CodeNetwork(8, constraint, random_state=0).fit(points[:200], labels[:200])
    assert network.score(points[200:], labels[200:]) > 0.97
    assert len(network.loss_curve_) == network.n_iter_
    assert network.loss_curve_[-1] < network.loss_curve_[0] / 4


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_scores_follow_the_attributes(constraint):
    network = quick(constraint).fit(X + 3, y)
    outputs = np.tanh((X + 3) @ network.coef_.T + network.intercept_)
    scores = outputs @ (network.code_ * network.weights_).T + network.biases_
    np.testing.assert_allclose(network.decision_function(X + 3), scores, atol=1e-12)
    np.testing.assert_allclose(network.predict_proba(X + 3), softmax(scores, axis=1), atol=1e-12)
    np.testing.assert_array_equal(network.predict(X + 3), scores.argmax(axis=1))
    np.testing.assert_allclose(network.decision_function(X[7:8] + 3), scores[7:8], atol=1e-12)
    restored = pickle.loads(pickle.dumps(network))
    np.testing.assert_array_equal(restored.predict(X + 3), network.predict(X + 3))


def test_loss_curve_is_the_cross_entropy():
    weights = 1.0 + y
    network = quick(input_noise=0, batch_size=200).fit(X, y, weights)
    losses = -np.log(network.predict_proba(X)[np.arange(len(y)), y])
    assert network.loss_curve_[-1] == pytest.approx(np.average(losses, weights=weights), rel=1e-2)


def test_constraints_hold_the_code():
    assert np.abs(quick("none", max_epochs=200).fit(X, y).code_).max() > 1
    assert np.abs(quick("tanh", max_epochs=200).fit(X, y).code_).max() <= 1
    mixture = quick("mixture", prior_strength=2, max_epochs=300).fit(X, y)
    np.testing.assert_allclose(np.abs(mixture.code_), 1, atol=0.1)
    assert mixture.mixture_priors_[1] == pytest.approx((mixture.code_ > 0).mean(), abs=0.02)
    assert ((mixture.mixture_variances_ >= 0.01) & (mixture.mixture_variances_ < 0.05)).all()


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_weights_equal_repeated_and_dropped_rows_in_any_order(constraint):
    rng = np.random.default_rng(0)
    counts = rng.integers(4, size=len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
    weighted = quick(constraint, weight_decay="auto").fit(X, y, counts)
    repeated = quick(constraint, weight_decay="auto").fit(X[rows], y[rows])
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-12)


def test_class_weight_is_a_sample_weight():
    names = np.array(["a", "b", "c"])[y]
    by_class = quick(class_weight={"b": 30}).fit(X, names)
    by_sample = quick().fit(X, names, np.where(y == 1, 30, 1))
    np.testing.assert_array_equal(by_class.predict_proba(X), by_sample.predict_proba(X))
    assert (by_class.predict(X) == "b").sum() > (quick().fit(X, y).predict(X) == 1).sum()


@pytest.mark.parametrize("factor", [1e-5, 1e5, 1e200])
def test_a_common_scale_and_shift_have_no_effect(factor):
    moved = (X + 10) * factor
    network = quick(standardize=False, input_noise=0, batch_size=200)
    expected = network.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(network.fit(moved, y).predict_proba(moved), expected, atol=1e-3)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("n_rows", [101, 102])
def test_a_rare_class_keeps_its_column(constraint, n_rows):
    network = quick(constraint, early_stopping=True).fit(X[:n_rows], y[:n_rows])
    assert network.predict_proba(X).shape == (150, 3)
    assert network.score(X[:100], y[:100]) == 1


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("names", [[False, True], [-7, 3], ["no", "yes"]])
def test_two_classes_with_any_labels(constraint, names):
    labels = np.array(names)[y[:100]]
    network = quick(constraint).fit(X[:100], labels)
    np.testing.assert_array_equal(network.predict(X[:100]), labels, strict=True)
    np.testing.assert_array_equal(network.decision_function(X[:100]) > 0, y[:100] == 1)


def test_constant_features_give_the_class_frequencies():
    network = quick(max_epochs=300, weight_decay="auto").fit(
        np.full((8, 2), 0.1), [0] * 6 + [1] * 2
    )
    np.testing.assert_allclose(network.predict_proba([[0.1, 0.1]]), [[0.75, 0.25]], atol=1e-3)


def test_early_stopping_keeps_the_best_epoch():
    noise = np.random.default_rng(0).permutation(y)
    history = {}
    network = quick(
        early_stopping=True, n_iter_no_change=5, max_epochs=500, validation_fraction=0.3
    )
    network.fit(X, noise, monitor=lambda epoch, model: history.update({epoch: model.coef_}))
    best = np.argmin(network.validation_curve_) + 1
    assert network.n_iter_ == best + 5 < 500
    np.testing.assert_array_equal(network.coef_, history[best])


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_monitor_sees_every_epoch_and_changes_nothing(constraint):
    seen = []
    network = quick(constraint)
    network.fit(X, y, monitor=lambda epoch, model: seen.append((epoch, model.predict(X[:1]))))
    assert [epoch for epoch, _ in seen] == list(range(61))
    np.testing.assert_array_equal(network.coef_, quick(constraint).fit(X, y).coef_)


@pytest.mark.parametrize(
    ("constraint", "rate"), [*product(CONSTRAINTS, [1e4, 1e30]), ("ternary", 1e2)]
)
def test_divergence_is_reported(constraint, rate):
    network = quick(constraint, learning_rate=rate)
    with pytest.raises(FloatingPointError, match=r"diverged at epoch \d+.*Lower learning_rate"):
        network.fit(X, np.random.default_rng(0).permutation(y), monitor=lambda *_: None)
    with pytest.raises(NotFittedError):
        network.predict(X)


@pytest.mark.parametrize(
    ("parameters", "data", "message"),
    [
        ({"constraint": "binary"}, (X, y), "constraint must be"),
        ({"solver": "lbfgs"}, (X, y), "solver.*sgd"),
        ({"n_dichotomies": 0}, (X, y), "n_dichotomies.*must be"),
        ({"weight_decay": "cv"}, (X, y), "weight_decay must be.*'auto'"),
        ({"standardize": "yes"}, (X, y), "standardize must be"),
        ({"sharpness": np.inf}, (X, y), "sharpness.*must be"),
        ({"constraint": "ternary", "max_epochs": 2}, (X, y), "at least 3"),
        ({"early_stopping": True}, (X[49:51], y[49:51]), "holds out none"),
        ({}, (X, X[:, 0]), "continuous"),
        ({}, (X[:50], y[:50]), "only one class"),
        ({}, (X, np.where(y == 0, np.nan, y)), "y contains NaN"),
        ({}, (np.where(X > 2, np.nan, X), y), "X contains NaN"),
        ({}, (sparse.csr_array(X), y), "dense data is required"),
        ({"init": LogisticRegression()}, (X, y), "got LogisticRegression"),
        ({"init": CodedClassifier(SVC())}, (X, y), "SVC.* is not linear"),
    ],
)
def test_bad_input_is_refused_by_name(parameters, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quick(**parameters).fit(*data)


def test_fine_tuning_starts_from_the_coded_model():
    moved = 3 * X + 5
    coded = pairwise().fit(moved, y)
    start = {}

    def keep_start(epoch, network):
        if epoch == 0:
            start.update(vars(network), predictions=network.predict(moved))

    network = quick(init=FrozenEstimator(coded)).fit(moved, y, monitor=keep_start)
    log_odds = np.column_stack([each.decision_function(moved) for each in coded.estimators_])
    np.testing.assert_allclose(
        moved @ start["coef_"].T + start["intercept_"], log_odds / 2, atol=1e-5
    )
    np.testing.assert_allclose(start["code_"], np.tanh(1.5 * coded.code_), atol=1e-6)
    np.testing.assert_array_equal(start["predictions"], coded.predict(moved))
    np.testing.assert_array_equal(np.rint(network.code_) * np.abs(coded.code_), coded.code_)
    assert network.loss_curve_[-1] < network.loss_curve_[0]


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_init_is_cloned_and_fitted_with_the_weights(constraint):
    init, weights = pairwise(), y + 1
    inside = quick(constraint, init=init).fit(X, y, weights)
    frozen = quick(constraint, init=FrozenEstimator(pairwise().fit(X, y, weights)))
    assert not hasattr(init, "code_")
    np.testing.assert_array_equal(inside.coef_, frozen.fit(X, y, weights).coef_)


def test_an_incremental_model_can_be_fine_tuned():
    init = IncrementalCodeClassifier(LogisticRegression(), random_state=0).fit(X, y)
    network = quick(init=FrozenEstimator(init)).fit(X, y)
    assert network.code_.shape == init.code_.shape
    assert network.score(X, y) > 0.9


def test_a_frozen_init_must_suit_the_data():
    network = quick(init=FrozenEstimator(pairwise().fit(X, y)))
    with pytest.raises(ValueError, match="init has the classes"):
        network.fit(X, y + 1)
    with pytest.raises(ValueError, match="init has 4 features, but X has 3"):
        network.fit(X[:, :3], y)
    with pytest.raises(NotFittedError):
        quick(init=FrozenEstimator(pairwise())).fit(X, y)


def test_no_samples_by_units_array_is_made():
    points, labels = make_blobs(10_000, random_state=0)
    tracemalloc.start()
    quick(n_dichotomies=500, max_epochs=1, standardize=False).fit(points, labels).predict(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 500 * 4 / 4


def test_gradient_descent_is_the_textbook_update_at_a_constant_rate():
    points, labels, rate = X[::5], y[::5], 0.2  # distinct rows, so one batch holds them all
    points, seen = scale(points), []
    network = quick("none", solver="sgd", learning_rate=rate, max_epochs=20)
    network.set_params(standardize=False, weight_decay=0, input_noise=0)
    network.fit(points, labels, monitor=lambda _, m: seen.append((m.coef_, m.intercept_, m.code_)))
    (V, v0, D), b = seen[0], np.zeros(3)
    for _ in range(20):
        A = np.tanh(points @ V.T + v0)
        R = (softmax(A @ D.T + b, axis=1) - np.eye(3)[labels]) / len(labels)
        E = R @ D * (1 - A**2)
        V, v0 = V - rate * E.T @ points, v0 - rate * E.sum(axis=0)
        D, b = D - rate * R.T @ A, b - rate * R.sum(axis=0)
    for name, expected in {"coef_": V, "intercept_": v0, "code_": D, "biases_": b}.items():
        np.testing.assert_allclose(getattr(network, name), expected, atol=1e-5)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("fine_tuned", [False, True])
def test_gradient_descent_trains_every_kind_of_network(constraint, fine_tuned):
    init = pairwise() if fine_tuned else None
    network = quick(constraint, solver="sgd", batch_size=32, init=init).fit(X, y)
    assert network.score(X, y) > 0.94


def test_a_divergence_of_gradient_descent_is_reported():
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        quick("none", solver="sgd", learning_rate=1e4).fit(X, y)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("value", [60, 999, 99999, -1e300])
def test_one_wild_cell_does_no_harm(solver, value):
    clean = load_iris().data
    mistyped = clean.copy()
    mistyped[110, 0] = value
    assert quick(solver=solver, batch_size=32).fit(mistyped, y).score(clean, y) > 0.94


def test_small_classes_that_lie_far_away_are_not_taken_for_wild_rows():
    points = np.random.default_rng(0).normal(size=(108, 1))
    points[100:104] += 500
    points[104:] += 1000
    labels = np.repeat([0, 1, 2], [100, 4, 4])
    assert quick(max_epochs=300).fit(points, labels).score(points, labels) == 1


def raw_table(name, n_rows):
    """Some training rows, and the other rows whose classes are among them."""
    data = datasets.load(name)
    train, test = np.split(np.random.default_rng(1).permutation(len(data.y)), [n_rows])
    test = test[np.isin(data.y[test], data.y[train])]
    return data.X[train], data.y[train], data.X[test], data.y[test]


def loss_of(model, X, y, X_new, y_new, **options):
    probabilities = model.fit(X, y, **options).predict_proba(X_new)
    return log_loss(y_new, probabilities, labels=model.classes_)


def default():
    return CodeNetwork(random_state=1)


@settings(max_examples=3, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6))
def test_the_default_does_not_depend_on_the_columns_units(seed):
    rng = np.random.default_rng(seed)
    moved = (X + rng.normal(size=4)) * 10 ** rng.uniform(-8, 8, 4)
    network = quick(weight_decay="auto")
    expected = network.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(network.fit(moved, y).predict_proba(moved), expected, atol=1e-6)


def test_raw_rows_of_unequal_units_do_as_well_as_softmax_regression():
    table = raw_table("mfeat-morphological", 400)
    peer = make_pipeline(StandardScaler(), LogisticRegression(C=10, max_iter=1000))
    assert loss_of(default(), *table) < 1.1 * loss_of(peer, *table)


@pytest.mark.parametrize("name", ["cleveland", "yeast", "contraceptive"])
@pytest.mark.parametrize("n_rows", [60, 200])
def test_the_default_does_not_overfit_a_small_table(name, n_rows):
    table = raw_table(name, n_rows)
    loss = loss_of(default(), *table)
    assert loss < 1.05 * loss_of(DummyClassifier(), *table)
    assert loss < 1.1 * loss_of(make_pipeline(StandardScaler(), LogisticRegression()), *table)


def test_noise_gets_about_the_class_shares():
    points = np.random.default_rng(1).normal(size=(1060, 10))
    labels = np.arange(1060) % 3
    assert loss_of(default(), points[:60], labels[:60], points[60:], labels[60:]) < 1.05 * np.log(3)


@pytest.mark.parametrize("change", ["pasted", "jittered", "wild cell", "survey weights"])
def test_a_changed_table_costs_little(change):
    points, labels, *new = raw_table("cleveland", 200)
    rng, options = np.random.default_rng(1), {}
    clean = loss_of(default(), points, labels, *new)
    if change == "wild cell":
        points[3, 0] = 1e6
    elif change == "survey weights":
        options["sample_weight"] = rng.uniform(500, 20_000, len(labels))
    else:
        noise = 0.05 * (change == "jittered") * points.std(axis=0) * rng.normal(size=points.shape)
        points, labels = np.vstack([points, points + noise]), np.tile(labels, 2)
    assert loss_of(default(), points, labels, *new, **options) < 1.1 * clean + 0.02


@pytest.mark.parametrize("n_bits", [2, 3, 6])
def test_a_few_patterns_that_recur_are_learned(n_bits):
    bits = np.random.default_rng(1).integers(2, size=(400, n_bits))
    table = bits, bits[:, 0] ^ bits[:, 1]
    assert loss_of(default(), *table, *table) < 0.1


def test_early_stopping_holds_near_copies_out_together():
    rng = np.random.default_rng(1)
    points, labels = rng.normal(size=(150, 5)), np.tile(np.arange(150) % 3, 2)
    points = np.vstack([points, points + 0.01 * rng.normal(size=points.shape)])
    network = CodeNetwork(early_stopping=True, validation_fraction=0.3, weight_decay=0.5)
    network.set_params(random_state=1, input_noise=0, n_iter_no_change=200).fit(points, labels)
    assert network.loss_curve_[-1] < 0.5 < 0.9 < min(network.validation_curve_)


def test_rare_ones_are_not_blown_up():
    rng = np.random.default_rng(1)
    labels = np.arange(1200) % 3
    signal = 1.5 * np.eye(3)[labels] + rng.normal(size=(1200, 3))
    padded = np.column_stack([signal, rng.random((1200, 100)) < 0.01])
    plain, rare = (
        loss_of(default(), points[:200], labels[:200], points[200:], labels[200:])
        for points in (signal, padded)
    )
    assert rare < 1.15 * plain


def test_a_column_that_was_constant_is_ignored_later():
    network = quick().fit(np.column_stack([X, np.zeros(len(X))]), y)
    zero, thirty = (np.column_stack([X, np.full(len(X), value)]) for value in (0, 30))
    np.testing.assert_array_equal(network.predict_proba(thirty), network.predict_proba(zero))


@pytest.mark.parametrize("init", [None, pairwise()], ids=["random", "fine-tuned"])
@pytest.mark.filterwarnings("ignore:.*learned nothing")  # init, on shuffled labels
def test_the_chosen_decay_can_be_named(init):
    points, noise = X[::3], np.random.default_rng(0).permutation(y[::3])
    chosen = quick(n_dichotomies=12, weight_decay="auto", init=init).fit(points, noise)
    named = clone(chosen).set_params(weight_decay=chosen.weight_decay_).fit(points, noise)
    assert chosen.weight_decay_ > 10
    np.testing.assert_array_equal(named.coef_, chosen.coef_)


def test_a_frames_index_says_which_class_each_codeword_is_for():
    X, y = load_iris(return_X_y=True)
    code = pd.DataFrame([[1, 1], [1, -1], [-1, -1]], index=list("cab"))
    network = CodeNetwork(code=code, max_epochs=1, weight_decay=1.0)
    network.fit(X, np.array(list("abc"))[y])
    assert network.code_.tolist() == code.sort_index().to_numpy().tolist()
