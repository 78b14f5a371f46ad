"""ONNX Runtime gives the fitted model's own answers, or the export is refused by name."""

import os
import pickle

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

from polychotomy import (
    BradleyTerryDecoder,
    CodedClassifier,
    CodedClassifierCV,
    CodeNetwork,
    GPAggregator,
    IncrementalCodeClassifier,
    LossDecoder,
    NestedDecoder,
    Preparation,
    datasets,
    evaluation,
    export,
    to_onnx,
)
from polychotomy.dichotomizers import KernelSVM, LinearSVM

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

X, y = datasets.running_example(20)
X = X * [1, 5] + [0, 30]
NEW = (datasets.running_example(20, random_state=1)[0] * [2, 9] + [0, 30]).astype(np.float32)


def check(model, new=NEW, inputs=None):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    labels, served = session.run(["label", "probabilities"], inputs or {"X": new})
    np.testing.assert_allclose(served, model.predict_proba(new), rtol=0, atol=1e-4)
    assert labels.tolist() == model.predict(new).tolist()
    assert graph.ByteSize() <= 2 * len(pickle.dumps(model))
    return served


LOSSES = [
    "voting",
    "dot",
    "hamming",
    "exponential",
    "hinge",
    "logistic",
    "quadratic",
    "cross-entropy",
]
MODELS = [
    CodedClassifier(),
    CodedClassifierCV(),
    CodedClassifierCV(class_weight={0: 5}, code="one-vs-all"),
    CodedClassifierCV(SVC(), {"C": [1, 10], "gamma": [0.01, 0.3]}),
    CodedClassifierCV(extra_estimators=[LinearSVM()]),
    IncrementalCodeClassifier(random_state=0),
    *(CodedClassifier(KernelSVM(kernel=name, gamma=2)) for name in ("sharp", "smooth", "wide")),
    CodedClassifier(KernelSVM(max_rows=40)),
    IncrementalCodeClassifier(KernelSVM(), random_state=0),
    *map(CodedClassifier, [LinearSVC(), LogisticRegression(max_iter=999), RidgeClassifier()]),
    *(CodedClassifier(SVC(gamma=gamma)) for gamma in ("scale", "auto", 0.05)),
    CodedClassifier(SVC(kernel="linear")),
    *(
        CodedClassifier(make_pipeline(*scalers, learner))
        for scalers in ([StandardScaler()], [MinMaxScaler(), RobustScaler(), MaxAbsScaler()])
        for learner in (SVC(), SVC(kernel="linear"))
    ),
    make_pipeline(StandardScaler(), CodedClassifier(SVC())),
    make_pipeline(Preparation(), CodedClassifierCV()),
    *(CodedClassifier(code=c, random_state=0) for c in ("complete", "sparse-random", "ordinal")),
    CodedClassifier(calibration=None, decoder=GPAggregator(lam=3)),
    CodedClassifier(code="nested", decoder=NestedDecoder(), random_state=0),
    *(CodedClassifier(decoder=LossDecoder(loss=loss)) for loss in LOSSES),
    CodedClassifier(code="discriminant", decoder=LossDecoder(loss="hinge")),
    CodedClassifier(code="discriminant", decoder=LossDecoder(loss="hinge", weighted=True)),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: " ".join(repr(model).split()))
def test_the_graph_gives_the_models_answers(model):
    check(model.fit(X[3:], y[3:]))


@pytest.mark.parametrize("kind", [CodedClassifier, CodedClassifierCV])
@pytest.mark.parametrize("labels", [["é", "b"], [True, False], [7.0, -1.0, 3.0]])
def test_labels_of_any_type_and_two_classes(kind, labels):
    check(kind().fit(X, pd.Series(labels)[y % len(labels)]))


@pytest.mark.parametrize("model", [CodedClassifierCV(), CodedClassifier(SVC(C=100))])
def test_single_precision_agrees_with_double(model, monkeypatch):
    model.fit(X, y)
    mixed = check(model)
    monkeypatch.setattr(export, "_SINGLE_NORM", 0)
    double = check(model)
    assert 0 < np.abs(mixed - double).max() < 2e-5
    np.testing.assert_allclose(double, model.predict_proba(NEW), rtol=0, atol=1e-7)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        CodedClassifier(),
        CodedClassifier(decoder=GPAggregator(lam=0.3)),
        CodedClassifier(decoder=GPAggregator(lam=1e6)),  # every weight is zero
        CodedClassifier(decoder=LossDecoder(loss="hinge", weighted=True)),
        CodedClassifier(KernelSVM(), code="discriminant", decoder=NestedDecoder()),
        CodedClassifierCV(),
        CodedClassifierCV(SVC(), {"gamma": [0.1, 1]}),
        CodedClassifier(SVC()),
        CodedClassifier(SVC(gamma=0.3)),
        CodedClassifier(make_pipeline(StandardScaler(), SVC())),
    ],
    ids=lambda model: " ".join(repr(model).split()),
)
def test_a_sparse_code_in_blocks_agrees_with_the_dense_product(model, monkeypatch):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(27), [1, 2, 40, *[6] * 24])
    rows = 2 * random.normal(size=(27, 3))[labels] + random.normal(size=(len(labels), 3))
    rows[-3:] = rows[10:13]  # one support vector in two classes, on either side of a column
    new = (rows + random.normal(size=rows.shape)).astype(np.float32)
    in_blocks = check(model.fit(rows, labels), new)
    monkeypatch.setattr(export, "_SPARSE_CODE", 0)
    monkeypatch.setattr(export, "_sparse_product", dense_product)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": new})[1], in_blocks, rtol=0, atol=1e-5)


def dense_product(matrix, rows_of, groups):
    """Each term by itself, as a stack of one row each."""
    terms = np.arange(matrix.shape[1])[:, None]
    return matrix.toarray() @ rows_of(terms).op("Flatten", axis=2)


@pytest.mark.parametrize("n_rows", [1, 6, 7, 8, 80])
def test_the_rows_are_served_in_chunks(n_rows, monkeypatch):
    monkeypatch.setattr(export, "_CHUNK_ENTRIES", 0)
    monkeypatch.setattr(export, "_LEAST_ROWS", 7)
    monkeypatch.setattr(export, "_MOST_CHUNKS", 6)
    check(CodedClassifierCV().fit(X, y), NEW[:n_rows])


@pytest.mark.parametrize("code", ["all-pairs", "one-vs-all"])
def test_many_classes_and_rows_far_from_all_of_them(code):
    random = np.random.default_rng(0)
    labels = np.arange(1200) % 120
    rows = 2 * random.normal(size=(120, 8))[labels] + random.normal(size=(1200, 8))
    new = random.normal(size=(600, 8)) * np.geomspace(1, 100, 600)[:, None]
    check(CodedClassifier(code=code).fit(rows, labels), new.astype(np.float32))


def test_equal_rows_of_different_classes():
    check(CodedClassifierCV().fit(np.vstack([X, X[:30]]), np.append(y, y[1:31])))


@pytest.mark.parametrize(
    "learner", [SVC(C=20, gamma=0.02), make_pipeline(StandardScaler(), SVC(C=20, gamma=0.05))]
)
def test_many_copies_of_a_support_vector_cost_no_digits(learner):
    rows, labels = datasets.running_example(25)
    rows = rows + 0.7 * np.random.default_rng(0).normal(size=rows.shape)
    new = 2 * np.random.default_rng(1).normal(size=(5000, 2)).astype(np.float32)
    model = CodedClassifier(learner).fit(rows.repeat(200, axis=0), labels.repeat(200))
    served = check(model, new.astype(float), {"X": new})
    np.testing.assert_allclose(served, model.predict_proba(new.astype(float)), rtol=0, atol=3e-5)


def test_huge_dual_variables_cost_no_digits():
    check(CodedClassifier(KernelSVM(C=1e6, kernel="wide"), calibration=None).fit(X, y))


def test_a_large_offset_costs_no_digits():
    check(CodedClassifier(SVC(gamma=0.05)).fit(X + 1e6, y), NEW + np.float32(1e6))


def test_a_large_offset_behind_a_scaler_costs_no_digits():
    model = CodedClassifier(make_pipeline(MaxAbsScaler(), SVC())).fit(X + 1e6, y)
    new = NEW + np.float32(1e6)  # as doubles for Python, whose scalers would round float32 rows
    check(model, new.astype(float), {"X": new})


@pytest.mark.parametrize("model", [CodedClassifier(), CodedClassifier(SVC()), CodedClassifierCV()])
def test_a_model_of_sparse_rows_is_served_dense_ones(model):
    rows = sparse.csr_array(sparse.random(80, 200, density=0.03, random_state=0) + np.eye(200)[y])
    check(model.fit(rows[:60], y[:60]), rows[60:].toarray().astype(np.float32))


def test_gaps_in_an_array():
    holed, new = X.copy(), NEW.copy()
    holed[::7, 0] = new[::5, 0] = new[::3, 1] = np.nan
    check(CodedClassifierCV().fit(holed, y), new)


@pytest.mark.parametrize("frame", [pd.DataFrame, lambda table: pl.DataFrame(to_lists(table))])
def test_a_raw_table_has_an_input_for_each_column(frame):
    table = pd.read_csv(datasets.path("penguins"))
    species = table.pop("label")
    table["nest"] = [f"nest {row % 60}" for row in range(len(table))]
    table["ringed"] = table.index % 3 == 0
    model = CodedClassifierCV().fit(frame(table), species)
    table.loc[::5, "island"], table.loc[::7, "nest"] = "Élsewhere", None
    text = ["island", "sex", "nest"]
    table = table.astype({name: np.float32 for name in table if name not in text})
    inputs = {name: table[[name]].to_numpy() for name in table}
    inputs |= {name: table[[name]].fillna("").to_numpy(object) for name in text}
    check(model, frame(table), inputs)


def to_lists(table):
    return table.astype(object).where(table.notna(), None).to_dict("list")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [CodedClassifier, CodedClassifierCV])
@pytest.mark.parametrize("name", [n for names in evaluation.ARENA_TABLES.values() for n in names])
def test_every_table_of_the_arena(name, kind):
    data = datasets.load(name)
    rows = np.random.default_rng(0).permutation(len(data.y))[:200]
    model = kind(random_state=0).fit(data.X[rows[:120]], data.y[rows[:120]])
    check(model, data.X[rows].astype(np.float32))


REFUSED = {
    "SVC(kernel='poly')": CodedClassifier(SVC(kernel="poly")),
    "ExtraTreesClassifier": CodedClassifierCV(ExtraTreesClassifier(5)),
    "PCA": CodedClassifier(make_pipeline(PCA(), SVC())),
    "clip=True": make_pipeline(MinMaxScaler(clip=True), CodedClassifier()),
    "BradleyTerryDecoder": CodedClassifier(decoder=BradleyTerryDecoder()),
    "decoder LogisticRegression": CodedClassifier(decoder=LogisticRegression()),
    "max-win": CodedClassifier(decoder=LossDecoder(loss="max-win")),
    "CodeNetwork": CodeNetwork(max_epochs=1),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", REFUSED)
def test_anything_else_is_refused_by_name(part):
    with pytest.raises(ValueError, match="cannot be exported") as caught:
        to_onnx(REFUSED[part].fit(X, y))
    assert part in str(caught.value)


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        to_onnx(CodedClassifier())
