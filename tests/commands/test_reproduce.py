"""The runner, on toy experiments that log each of their runs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from polychotomy import cli, datasets, results
from polychotomy.commands import _reproduce
from polychotomy.commands._reproduce import run_notebook

PARAMETERS = "dataset = 'glass'\nC = 1\nstored = None\ndata_home = None\noutput = None"
# This one imports nothing large, so that a kernel runs it quickly.
TOY = """
import json, pathlib, time
folder = pathlib.Path(FOLDER)
with open(folder / "log", "a") as log:
    print(dataset, file=log)
while (folder / f"hold-{dataset}").exists():
    time.sleep(0.05)
assert not (folder / f"break-{dataset}").exists(), "broken on purpose"
table = {"columns": ["fold", "accuracy"], "rows": [[0, C * len(dataset) / 10], [1, 0.5]]}
content = {"format_version": 1, "provenance": {"cpu_seconds": 1}, "tables": {"folds": table}}
pathlib.Path(output).write_text(json.dumps(content))
"""
HEADER = "import pandas as pd\nfrom polychotomy import results\n"
MEANS = """
means = results.load("toy", "folds").groupby("dataset")[["accuracy"]].mean()
results.save(output, means=means)
"""


def add(folder, name, body, entry):
    parameters = new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}, id="parameters")
    code = new_code_cell(body.replace("FOLDER", repr(str(folder))), id="body")
    notebook = new_notebook(cells=[parameters, code])
    notebook.metadata.kernelspec = {"name": "python3", "language": "python", "display_name": "3"}
    nbformat.write(notebook, folder / f"{name}.ipynb")
    with (folder / "manifest.toml").open("a") as manifest:
        print(f"[{name}]\nsummary = ''\n{entry}", file=manifest)


def add_toy(folder, datasets=("glass", "vowel")):
    entry = f"jobs = [{{ dataset = {list(datasets)} }}]\ntolerances = {{ accuracy = 0.01 }}"
    add(folder, "toy", TOY, entry)


def work_in(folder, patch):
    patch.setattr(results, "experiments_folder", lambda: folder)
    patch.setattr(_reproduce, "cache_folder", lambda: folder / "cache")
    patch.setenv("POLYCHOTOMY_RESULTS", str(folder / "results"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    work_in(tmp_path, monkeypatch)
    return tmp_path


@pytest.fixture
def no_kernels(monkeypatch):
    """Runs the cells in this process, which saves two seconds a job."""

    def run(path, parameters):
        defaults, body = (cell.source for cell in nbformat.read(path, 4).cells)
        names = {}
        exec(defaults, names)
        try:
            exec(body, names | parameters)
        except AssertionError as error:
            raise RuntimeError(str(error)) from error

    monkeypatch.setattr(_reproduce, "run_notebook", run)


def reproduce(*arguments):
    return cli.main(["reproduce", "--jobs", "1", *arguments])


def runs(folder):
    return (folder / "log").read_text().split() if (folder / "log").exists() else []


def test_misspelt_parameter_is_refused(folder):
    add_toy(folder)
    with pytest.raises(ValueError, match=r"parameter 'datset'\. Choose from: dataset"):
        run_notebook(folder / "toy.ipynb", {"datset": "vowel"})
    assert runs(folder) == []


@pytest.mark.skipif(sys.platform == "win32", reason="kills a process group")
def test_resumes_after_a_kill(folder, no_kernels):
    add_toy(folder)
    (folder / "hold-vowel").touch()
    command = [sys.executable, __file__, str(folder)]
    with subprocess.Popen(command, start_new_session=True) as process:
        first = folder / "results" / "toy" / "glass.json"
        while not (first.exists() and "vowel" in runs(folder)):
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    assert list(first.parent.iterdir()) == [first]
    (folder / "hold-vowel").unlink()

    assert reproduce() == 0
    assert runs(folder) == ["glass", "vowel", "vowel"]
    assert results.load("toy", "folds").to_dict("list") == {
        "dataset": ["glass", "glass", "vowel", "vowel"],
        "fold": [0, 1, 0, 1],
        "accuracy": [0.5] * 4,
    }


def test_a_missing_notebook_is_a_failure(folder, capsys):
    add_toy(folder, ["glass"])
    (folder / "toy.ipynb").unlink()
    assert reproduce() == 1
    assert "toy.ipynb" in capsys.readouterr().out


def test_a_finished_job_is_not_run_again(folder, no_kernels):
    add_toy(folder, ["glass"])
    stored = folder / "results" / "toy" / "glass.json"
    assert reproduce() == 0
    good = stored.read_text()
    stored.unlink()
    assert reproduce() == 0
    assert runs(folder) == ["glass"]
    assert stored.read_text() == good


def test_new_revision_is_computed_and_recorded(folder, no_kernels):
    add_toy(folder, ["glass"])
    assert reproduce() == 0
    with (folder / "manifest.toml").open("a") as manifest:
        manifest.write("revision = 2")
    assert reproduce("--check") == 1
    assert reproduce() == 0
    assert runs(folder) == ["glass"] * 2
    assert results.read(folder / "results/toy/glass.json")["folds"].attrs["revision"] == 2


def test_check_recomputes_reports_a_difference_and_stores_nothing(folder, no_kernels, capsys):
    add_toy(folder)
    command = ["toy", "--dataset", "glass"]
    assert reproduce(*command) == reproduce(*command, "--check") == 0
    path = folder / "results" / "toy" / "glass.json"
    drifted = path.read_text().replace("[1, 0.5]", "[1, 0.52]")
    path.write_text(drifted)
    capsys.readouterr()
    assert reproduce(*command, "--check") == 1
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("toy/glass", "folds", "accuracy", "0.02"))
    assert path.read_text() == drifted
    assert runs(folder) == ["glass"] * 3


def test_failed_job_and_missing_data_leave_the_rest_alone(folder, capsys):
    add_toy(folder, ("glass", "vowel", "isolet"))
    (folder / "break-glass").touch()
    kept = folder / "results" / "toy" / "isolet.json"
    kept.parent.mkdir(parents=True)
    kept.write_text("stored")
    assert cli.main(["reproduce", "--jobs", "2", "--data-home", str(folder)]) == 1
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("isolet", "toy/glass", "broken on purpose"))
    assert sorted(path.name for path in kept.parent.iterdir()) == ["isolet.json", "vowel.json"]
    assert kept.read_text() == "stored"


def test_error_from_openml_skips_one_data_set(folder, no_kernels, monkeypatch, capsys):
    def corrupt(**_):
        raise ValueError("md5 checksum does not match")

    monkeypatch.setattr("sklearn.datasets.fetch_openml", corrupt)
    add_toy(folder, ("isolet", "vowel"))
    assert reproduce() == 0
    assert runs(folder) == ["vowel"]
    assert "md5 checksum" in capsys.readouterr().out


def test_only_a_job_that_needs_a_data_set_downloads_it(folder, no_kernels, monkeypatch):
    downloads = []

    def offline(data_id, **_):
        downloads.append(data_id)
        raise OSError("no network")

    monkeypatch.setattr("sklearn.datasets.fetch_openml", offline)
    add_toy(folder, ("isolet", "semeion", "vowel"))
    assert len(_reproduce.plan(None, {})) == 3
    assert reproduce("--dataset", "vowel") == 0
    assert downloads == []
    assert reproduce("--dataset", "isolet") == 0
    assert downloads == [300]


def test_check_without_its_data_fails(folder, no_kernels, monkeypatch, capsys):
    add_toy(folder, ["glass"])
    assert reproduce() == 0
    monkeypatch.setattr(datasets, "load", Mock(side_effect=datasets.Unavailable("gone")))
    assert reproduce("--check") == 1
    assert "Nothing could be checked" in capsys.readouterr().err


def test_changed_data_is_not_served_from_the_cache(folder, no_kernels, monkeypatch):
    add_toy(folder, ["glass"])
    assert reproduce() == reproduce() == 0
    glass = datasets.load("glass")
    monkeypatch.setattr(datasets, "load", lambda *_: datasets.Dataset(glass.X + 1, glass.y))
    assert reproduce() == 0
    assert runs(folder) == ["glass"] * 2


def test_skipped_job_keeps_its_stored_result(folder, no_kernels, capsys):
    gone = HEADER + TOY + "if (folder / 'gone').exists():\n    results.skip(output, 'No option.')"
    add(folder, "toy", gone, "jobs = [{ dataset = 'glass' }]")
    assert reproduce() == 0
    good = (folder / "results" / "toy" / "glass.json").read_text()
    shutil.rmtree(folder / "cache")
    (folder / "gone").touch()
    assert reproduce() == reproduce("--check") == 0
    assert capsys.readouterr().out.count("No option.") == 2
    assert (folder / "results" / "toy" / "glass.json").read_text() == good
    assert len(runs(folder)) == 3, "A skipped job is not cached."


def test_notebook_that_saves_nothing_fails(folder, no_kernels):
    add(folder, "idle", "pass", "jobs = [{}]")
    assert reproduce() == 1
    assert not (folder / "results").exists()


def test_derived_table_runs_last_and_follows_what_it_reads(folder, no_kernels):
    add(folder, "means", HEADER + MEANS, "jobs = [{}]\nreads = ['toy']")
    add_toy(folder)
    assert reproduce() == 0
    assert results.load("means", "means").accuracy.tolist() == [0.5, 0.5]

    path = folder / "results" / "toy" / "glass.json"
    path.write_text(path.read_text().replace("[1, 0.5]", "[1, 0.7]"))
    assert reproduce("means", "--check") == 1
    assert reproduce("means") == 0
    assert results.load("means", "means").accuracy.tolist() == [0.6, 0.5]

    assert reproduce("toy", "--dataset", "glass") == 0
    assert results.load("means", "means").accuracy.tolist() == [0.5, 0.5]


def test_audited_table_is_judged_by_its_notebook(folder, no_kernels):
    body = """
import random
if stored:
    assert results.read(stored)["point"].eval("abs(x + y - 1) < 1e-6").all(), "off the line"
x = random.random()
results.save(output, point=pd.DataFrame({"x": [x], "y": [1 - x]}))
"""
    add(folder, "line", HEADER + body, "jobs = [{}]\naudited = ['point']")
    assert reproduce() == reproduce("--check") == 0
    path = folder / "results" / "line" / "all.json"
    content = json.loads(path.read_text())
    content["tables"]["point"]["rows"] = [[0.0, 0.0]]
    path.write_text(json.dumps(content))
    assert reproduce("--check") == 1


@pytest.mark.parametrize(
    ("arguments", "choices"), [(["toys"], "toy."), (["--dataset", "glas"], "glass, vowel")]
)
def test_misspelt_names_list_the_choices(folder, capsys, arguments, choices):
    add_toy(folder)
    assert reproduce(*arguments) == 1
    assert choices in capsys.readouterr().err


@pytest.fixture
def checkout(folder, no_kernels, monkeypatch):
    """A checkout that ships a toy and a table derived from it. Returns the shipped files."""
    monkeypatch.delenv("POLYCHOTOMY_RESULTS")
    shutil.copytree(datasets.path("glass").parent, folder / "data" / "datasets")
    monkeypatch.setattr(datasets, "project_root", lambda: folder)
    add_toy(folder)
    add(folder, "means", HEADER + MEANS, "jobs = [{}]\nreads = ['toy']")
    assert reproduce() == 0
    (folder / "log").unlink()
    shipped = {path: path.read_bytes() for path in folder.glob("data/results/*/*.json")}
    assert len(shipped) == 3
    yield shipped
    assert {path: path.read_bytes() for path in folder.glob("data/results/*/*.json")} == shipped


def test_a_varied_run_reaches_the_derived_tables_and_spares_the_shipped(folder, checkout):
    assert reproduce("toy", "--dataset", "glass", "--set", "C=3") == 0
    assert runs(folder) == ["glass"]
    assert results.load("means", "means").accuracy.tolist() == [1.0, 0.5]
    assert results.varied("toy")[["dataset", "setting", "value"]].values.tolist() == [
        ["glass", "C", 3]
    ]
    # The shipped tables are still checked against, and derived from, shipped results alone.
    assert reproduce("--check") == 0
    shutil.rmtree(folder / "polychotomy-results")
    assert results.load("means", "means").accuracy.tolist() == [0.5, 0.5]


def test_the_book_derives_its_tables_again_from_a_file_put_there_by_hand(folder, checkout):
    text = checkout[folder / "data/results/toy/vowel.json"].decode().replace("[1, 0.5]", "[1, 0.7]")
    results.write_atomically(folder / "polychotomy-results" / "any-name.json", text)
    assert _reproduce.refresh_derived()
    assert results.load("means", "means").accuracy.tolist() == [0.5, 0.6]
    derived = folder / "polychotomy-results" / "means" / "all.json"
    written = derived.stat().st_mtime_ns
    assert _reproduce.refresh_derived() and derived.stat().st_mtime_ns == written


def test_a_readers_table_runs_and_stays_out_of_the_book(folder, checkout):
    (folder / "mine.csv").write_text("x,label\n1,ash\n2,elm\n")
    assert reproduce("toy", "--dataset", "mine", "--data-home", str(folder)) == 0
    assert runs(folder) == ["mine"]
    assert results.load("toy", "folds", dataset="mine").accuracy.tolist() == [0.4, 0.5]
    assert set(results.load("toy", "folds").dataset) == {"glass", "vowel"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("toy --set c=3", "Choose from: dataset, C."),
        ("toy --set output=x", "Choose from: dataset, C."),
        ("--set C=3", "name of an experiment"),
        ("toy --set C=3 --check", "nothing to agree with"),
        ("toy --dataset glas", "glass"),
    ],
)
def test_a_faulty_variation_is_refused_before_any_work(
    folder, checkout, capsys, arguments, message
):
    capsys.readouterr()
    assert reproduce(*arguments.split()) == 1
    assert message in "".join(capsys.readouterr())
    assert runs(folder) == []


def test_a_varied_run_that_fails_leaves_the_book_as_it_was(folder, checkout):
    (folder / "break-glass").touch()
    assert reproduce("toy", "--dataset", "glass", "--set", "C=3") == 1
    assert not (folder / "polychotomy-results").exists()


def test_a_varied_run_is_refused_where_it_would_replace_the_shipped(folder, checkout, monkeypatch):
    monkeypatch.setenv("POLYCHOTOMY_RESULTS", str(results.shipped_folder()))
    assert reproduce("toy", "--set", "C=3") == 1


def test_dask_cluster_runs_the_job_and_the_client_stores_it(folder):
    from distributed import LocalCluster

    add(folder, "toy", TOY, "jobs = [{ dataset = 'vowel' }]")
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster:
        assert cli.main(["reproduce", "--scheduler", cluster.scheduler_address]) == 0
        assert cluster.workers[0].state.executed_count == 1
    assert results.load("toy", "folds").accuracy.tolist() == [0.5, 0.5]


if __name__ == "__main__":
    work_in(Path(sys.argv[1]), pytest.MonkeyPatch())
    reproduce()
