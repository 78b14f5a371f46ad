import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from polychotomy import results

RELEASED = sorted((Path(__file__).parents[1] / "release").glob("*/results/*/*.json"))
each_released_file = pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.parent.name)
FORMAT_1 = """{
 "format_version": 1,
 "experiment": "toy",
 "parameters": {"dataset": "glass"},
 "provenance": {"commit": null, "cpu_seconds": 1.0},
 "tables": {
  "folds": {"columns": ["fold", "decoder", "accuracy"], "rows": [
   [0, "λ = 1", 0.75],
   [1, "λ = 1", null]
  ]}
 }
}
"""
REVISED = FORMAT_1.replace('"toy",', '"toy", "revision": 2,').replace("0.75", "0.25")


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Sets up a toy experiment with these texts as its shipped file and as the user's."""
    monkeypatch.setattr(results, "experiments_folder", lambda: tmp_path)
    monkeypatch.setattr(results, "shipped_folder", lambda: tmp_path / "shipped")
    monkeypatch.setenv("POLYCHOTOMY_RESULTS", str(tmp_path / "own"))

    def fill(shipped=None, own=None, revision=1):
        entry = f"[toy]\nsummary = ''\njobs = [{{ dataset = 'glass' }}]\nrevision = {revision}"
        (tmp_path / "manifest.toml").write_text(entry)
        for place, text in {"shipped": shipped, "own": own}.items():
            if text is not None:
                results.write_atomically(tmp_path / place / "toy" / "glass.json", text)

    return fill


def test_format_1_is_written_and_read(store, tmp_path):
    frame = pd.DataFrame({"fold": [0, 1], "decoder": "λ = 1", "accuracy": [0.75, None]})
    results.save(tmp_path / "tables", folds=frame)
    tables = json.loads((tmp_path / "tables").read_bytes())["tables"]
    assert results.dumps({**json.loads(FORMAT_1), "tables": tables}) == FORMAT_1
    store(FORMAT_1)
    pd.testing.assert_frame_equal(results.load("toy", "folds").drop(columns="dataset"), frame)


def test_saved_table_keeps_its_row_labels_and_odd_values(tmp_path):
    frame = pd.DataFrame(
        {"language": ["nan", "eng"], "ok": [True, False], "slope": [np.inf, 0.5], "gap": np.nan}
    )
    results.save(tmp_path / "mine.json", table=frame.set_index("language"))
    pd.testing.assert_frame_equal(results.read(tmp_path / "mine.json")["table"], frame)
    with pytest.raises(ValueError, match=r"\[1, 2\]"):
        results.save(tmp_path / "mine.json", table=pd.DataFrame({"a": [[1, 2]]}))


@pytest.mark.parametrize("statistics", [["min"], ["min", "max"], ["min", "max", "sum"]])
@pytest.mark.parametrize("named", [True, False])
def test_saved_table_keeps_headings_of_two_levels(tmp_path, statistics, named):
    rows = pd.DataFrame({"method": list("aab"), "score": [0.5, 0.25, 1.0]})
    frame = rows.groupby("method").agg({"score": statistics})
    frame = frame.reset_index(drop=not named)
    results.save(tmp_path / "mine.json", table=frame.set_index("method") if named else frame)
    pd.testing.assert_frame_equal(results.read(tmp_path / "mine.json")["table"], frame)


def test_saved_table_keeps_row_labels_without_a_name_but_not_row_numbers(tmp_path):
    frame = pd.DataFrame({"score": [0.5, 1.0]})
    tables = {"text": frame.set_axis(["a", "b"]), "numbers": frame.set_axis([7, 3])}
    results.save(tmp_path / "mine.json", **tables)
    stored = results.read(tmp_path / "mine.json")
    assert stored["text"].to_dict("list") == {"index": ["a", "b"], "score": [0.5, 1.0]}
    pd.testing.assert_frame_equal(stored["numbers"], frame)


@each_released_file
def test_released_file_opens(path):
    content, tables = json.loads(path.read_bytes()), results.read(path)
    assert list(tables) == list(content["tables"])
    for name, frame in tables.items():
        cells = frame.astype(object).where(frame.notna(), None)
        assert list(frame) == content["tables"][name]["columns"]
        assert cells.to_numpy().tolist() == content["tables"][name]["rows"]
        assert frame.attrs["parameters"] == content["parameters"]
        assert frame.attrs["revision"] == content.get("revision", 1)


@each_released_file
def test_released_file_stands_in_only_if_it_has_all_that_the_book_reads(
    path, tmp_path, monkeypatch
):
    shutil.copytree(path.parent, tmp_path / path.parent.name)
    monkeypatch.setenv("POLYCHOTOMY_RESULTS", str(tmp_path))
    experiment = results.find(path.parent.name)
    for job in experiment.jobs:
        with warnings.catch_warnings(action="ignore"):
            used = results.read_job(experiment, job, results.own_results(experiment))["tables"]
        shipped = results.read(results.shipped_folder() / f"{experiment.job_name(job)}.json")
        for name, frame in shipped.items():
            assert set(frame) <= set(used[name]["columns"]), "Raise the experiment's revision."


def test_users_result_takes_the_place_of_the_shipped_one(store):
    store(FORMAT_1, own=FORMAT_1.replace("0.75", "0.5"))
    assert results.load("toy", "folds").accuracy[0] == 0.5


@pytest.mark.parametrize("own", [FORMAT_1, REVISED.replace("toy", "other")])
def test_users_outdated_result_is_passed_over_with_a_warning(store, tmp_path, own):
    store(REVISED, own=own.replace("0.25", "0.75"), revision=2)
    with pytest.warns(UserWarning, match=r"own.toy.glass\.json"):
        assert results.load("toy", "folds").accuracy[0] == 0.25
    assert results.read(tmp_path / "own/toy/glass.json")["folds"].accuracy[0] == 0.75


def test_a_varied_result_stands_in_and_is_listed(store, caplog):
    store(FORMAT_1, own=FORMAT_1.replace("0.75", "0.5").replace('"glass"', '"glass", "C": 100'))
    with caplog.at_level("INFO"):
        assert results.load("toy", "folds").accuracy[0] == 0.5
    assert "toy on glass with C = 100" in caplog.text
    (row,) = results.varied("toy").to_dict("records")
    assert row == {"job": "toy/glass", "dataset": "glass", "setting": "C", "value": 100}
    assert results.provenance("toy").parameters[0] == {"dataset": "glass", "C": 100}


def test_a_job_that_the_book_lacks_is_given_only_when_asked_for(store):
    store(FORMAT_1, own=FORMAT_1.replace("0.75", "0.5").replace("glass", "mine"))
    assert results.load("toy", "folds", fold=0).accuracy.tolist() == [0.75]
    assert results.load("toy", "folds", fold=0, dataset="mine").accuracy.tolist() == [0.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "missing"),
        (FORMAT_1[:200], "truncated"),
        ("", "truncated"),
        ("[]", "damaged"),
        (FORMAT_1.replace(", 0.75", ""), "damaged"),
        ('{"format_version": 2}', "format 2"),
        (FORMAT_1.replace("glass", "vowel"), "vowel"),
        (REVISED, "revision 2"),
    ],
)
def test_faulty_result_file_is_named(store, text, cause):
    store(text)
    with pytest.raises((FileNotFoundError, ValueError), match=rf"glass\.json .*{cause}"):
        results.load("toy", "folds")


def test_rows_are_chosen_by_parameter_and_by_column(store):
    store(FORMAT_1)
    assert results.load("toy", "folds", dataset="glass", fold=0).accuracy.tolist() == [0.75]


@pytest.mark.parametrize(
    ("experiment", "table", "where", "choices"),
    [
        ("toys", "folds", {}, "toy"),
        ("toy", "runs", {}, "folds"),
        ("toy", "folds", {"dataset": "glas"}, "glass"),
        ("toy", "folds", {"decodr": "λ = 1"}, "dataset, fold, decoder, accuracy"),
        ("toy", "folds", {"fold": 2}, "0, 1"),
    ],
)
def test_misspelt_names_list_the_choices(store, experiment, table, where, choices):
    store(FORMAT_1)
    with pytest.raises(ValueError, match=f": {choices}"):
        results.load(experiment, table, **where)


def test_unknown_published_table_lists_the_choices():
    with pytest.raises(ValueError, match="park-choi-accuracy"):
        results.reported("park-choi")


def test_choose_refuses_a_list_where_one_value_belongs():
    with pytest.raises(ValueError, match="weak, strong"):
        results.choose("penalty", ["weak"], {"weak": 1, "strong": 2})
