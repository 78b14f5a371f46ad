"""``polychotomy reproduce``: run the experiments' jobs, then store or check their results."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from graphlib import TopologicalSorter
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import papermill
from joblib import Memory, Parallel, delayed
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from tqdm import tqdm

from polychotomy import datasets, results
from polychotomy.results import Experiment, Job, Result

DEFAULT_TOLERANCE = 1e-3
START_SECONDS = 300
# One thread per kernel: sums then come out the same whatever the number of jobs.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PROGRESS = "{percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"


class Task(NamedTuple):
    experiment: Experiment
    job: Job

    @property
    def name(self) -> str:
        return self.experiment.job_name(self.job)

    @property
    def seconds(self) -> float:
        """What the shipped run took, or a minute. The file may be damaged, so it is not parsed."""
        path = results.shipped_folder() / f"{self.name}.json"
        found = re.search(rb'"cpu_seconds": ([\d.]+)', path.read_bytes() if path.exists() else b"")
        return float(found[1]) if found else 60.0

    def stored(self) -> Result:
        own = results.own_results(self.experiment)
        unvaried = {name: own[name] for name in own if own[name]["parameters"] == self.job}
        return results.read_job(self.experiment, self.job, unvaried)


def reproduce(
    experiment: str | None,
    dataset: str | None,
    settings: Sequence[tuple[str, Any]],
    check: bool,
    **options: Any,
) -> bool:
    """Recompute results, and store them or compare them. Returns whether all went well."""
    tasks = plan(experiment, dict(settings), dataset)
    is_varied = bool(settings) or any(task.job not in task.experiment.jobs for task in tasks)
    folder = results.own_folder()
    if is_varied and check:
        raise ValueError("--check is for the shipped jobs: a varied one has nothing to agree with.")
    if is_varied and folder == results.shipped_folder():
        raise ValueError(f"A varied run must not replace the shipped results in {folder}.")
    if is_varied:
        return _carry_out(tasks, check, **options) & refresh_derived()
    if not (datasets.is_installed() or os.environ.get(results.FOLDER_VARIABLE)):
        folder = results.shipped_folder()
    if not check:  # Or the book would show new scores beside the verdicts on the old ones.
        derived = _readers({task.experiment.name for task in tasks})
        tasks = [task for task in tasks if task not in derived] + derived
    with patch.dict(os.environ, {results.FOLDER_VARIABLE: str(folder)}):
        return _carry_out(tasks, check, **options)


def refresh_derived() -> bool:
    """Recompute the tables that are older than results of the reader's that they derive from."""
    written = {}
    for experiment in results.experiments():
        own = results.own_results(experiment)
        times = [own[name]["path"].stat().st_mtime for name in own if name in experiment.by_name]
        written[experiment.name] = max(times, default=0)
    newer = {n for e in results.experiments() for n in e.reads if written[n] > written[e.name]}
    return not newer or _carry_out(_readers(newer), check=False)


def plan(name: str | None, settings: Job, dataset: str | None = None) -> list[Task]:
    """The jobs on this data set, or all, with these settings. No data are loaded."""
    chosen = _in_order() if name is None else [results.find(name)]
    tasks = [Task(each, job) for each in chosen for job in each.jobs]
    wanted = {**settings, **({} if dataset is None else {"dataset": dataset})}
    if name is None and settings:
        raise ValueError("--set needs the name of an experiment.")
    if name is None and dataset is not None:
        results.choose("data set", dataset, [t.job["dataset"] for t in tasks if "dataset" in t.job])
    elif wanted:
        _check_names(chosen[0].notebook, wanted, results.PLACES)
    # A value that some jobs have picks those jobs. Any other is given to all of them.
    for key, value in wanted.items():
        tasks = [task for task in tasks if task.job.get(key) == value] or tasks
    tasks = [Task(task.experiment, {**task.job, **wanted}) for task in tasks]
    return list({task.name: task for task in tasks}.values())


def _check_names(notebook: Path, names: Collection[str], hidden: Collection[str] = ()) -> None:
    """Refuse a parameter that the notebook lacks. papermill only warns, and runs the defaults."""
    known = [name for name in papermill.inspect_notebook(notebook) if name not in hidden]
    for name in names:
        results.choose("parameter", name, known)


def _in_order() -> list[Experiment]:
    """Each experiment after those that it reads."""
    by_name = {experiment.name: experiment for experiment in results.experiments()}
    order = TopologicalSorter({name: by_name[name].reads for name in by_name}).static_order()
    return [by_name[name] for name in order]


def _readers(names: Collection[str]) -> list[Task]:
    """The jobs whose tables derive from these experiments, directly or through one another."""
    changed, tasks = set(names), []
    for experiment in _in_order():
        if changed.intersection(experiment.reads):
            changed.add(experiment.name)
            tasks += [Task(experiment, job) for job in experiment.jobs]
    return tasks


def _carry_out(tasks: list[Task], check: bool, **options: Any) -> bool:
    # A damaged store is better reported now than after an hour's computing.
    stored = {task.name: task.stored() for task in tasks if check}
    problems, failures, done, without_data = [], defaultdict(list), 0, 0
    for task, result in _outcomes(tasks, stored, **options):
        without_data += "lacks_data" in result
        if "skipped" in result:
            tqdm.write(f"Skipped {task.name}; its stored result stays. {result['skipped']}")
            continue
        done += 1
        if "failure" in result:
            failures[result["failure"]].append(task.name)
        elif check:
            lines = _disagreements(task.experiment, stored[task.name], result)
            problems += [f"{task.name}: {line}" for line in lines]
        else:
            path = results.own_folder() / f"{task.name}.json"
            results.write_atomically(path, results.dumps(result))
    problems += [f"{', '.join(names)}: {failure}" for failure, names in failures.items()]
    if check and without_data == len(tasks):
        raise ValueError("Nothing could be checked.")
    outcome = "agree with the stored results" if check else f"stored in {results.own_folder()}"
    summary = f"{len(problems)} problem(s) in {done} job(s)."
    print(*problems, summary if problems else f"{done} job(s) {outcome}.", sep="\n")
    return not problems


def cache_folder() -> Path:
    return results.working_folder() / ".polychotomy-cache"


def _outcomes(
    tasks: list[Task],
    stored: Mapping[str, Result],
    data_home: Path | None = None,
    jobs: int = -1,
    scheduler: str | None = None,
) -> Iterator[tuple[Task, Result]]:
    """Run the jobs: longest first, then the benchmarks alone, then those that read the store."""
    home = None if data_home is None else str(data_home.expanduser().resolve())
    audits = {t.name: str(stored[t.name]["path"]) for t in tasks if stored and t.experiment.audited}
    last = [task for task in tasks if task.experiment.reads or task.name in audits]
    timed = [task for task in tasks if task.experiment.timed and task not in last]
    shared = sorted((t for t in tasks if t not in timed + last), key=lambda task: -task.seconds)
    cached = Memory(cache_folder(), verbose=0).cache(_run_as, ignore=["run"])
    cached.check_call_in_cache(None, run)  # The first look sets the folder up: not in many threads.
    entries = []

    def attempt(task: Task, where: Callable[..., Result] = run) -> tuple[Task, Result]:
        try:
            record = results.record(*task, home)
        except datasets.Unavailable as error:
            return task, {"skipped": str(error), "lacks_data": True}
        except (OSError, ValueError) as error:
            return task, {"failure": str(error)}
        parameters = {**task.job, "data_home": home}
        parameters |= {"stored": audits[task.name]} if task.name in audits else {}
        if task in last:
            return task, where(task.experiment, parameters, record)
        key = [record | {"provenance": record["provenance"] | {"commit": None}}, bool(stored)]
        entry = cached.call_and_shelve(key, lambda: where(task.experiment, parameters, record))
        entries.append(entry)
        if "provenance" not in (result := entry.get()):
            entry.clear()
        return task, result

    with ExitStack() as stack:
        where: Callable[..., Result] = run
        if scheduler:
            client = stack.enter_context(import_module("distributed").Client(scheduler))
            jobs = max(1, sum(client.nthreads().values()))
            where = lambda *job: client.submit(run, *job).result()  # noqa: E731
        # Threads are enough: each only waits for its own kernel.
        parallel = Parallel(jobs, backend="threading", return_as="generator_unordered")
        together = parallel(delayed(attempt)(task, where) for task in shared)
        print(f"{len(tasks)} job(s). It is safe to interrupt: see {cache_folder()}.", flush=True)
        total = sum(task.seconds for task in tasks)
        progress = stack.enter_context(tqdm(total=total, bar_format=_PROGRESS))
        for task, result in chain(together, map(attempt, timed + last)):
            yield task, result
            progress.set_postfix_str(task.name, refresh=False)
            progress.update(min(task.seconds, total - progress.n))
    for entry in entries if stored else []:  # Only an interrupted check is resumed.
        entry.clear()


def _run_as(key: object, run: Callable[[], Result]) -> Result:
    return run()


def run(experiment: Experiment, parameters: Job, record: Result) -> Result:
    """A job's result, or why it has none. A remote worker needs no folder in common with us."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "tables.json"
        try:
            run_notebook(experiment.notebook, {**parameters, "output": str(output)})
        except RuntimeError as error:
            return {"failure": str(error)}
        if not output.exists():
            return {"failure": f"{experiment.notebook.name} did not call results.save"}
        saved = results.parse(output)
    if "skipped" in saved:
        return {"skipped": saved["skipped"]}
    origin = saved["provenance"] | record["provenance"]
    return record | {"provenance": origin, "tables": saved["tables"]}


class _CurrentInterpreterKernel(AsyncKernelManager):
    """A kernel in this interpreter, whichever ``python3`` kernel the user has registered."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **kwargs)
        assert self.kernel_spec is not None
        self.kernel_spec.env.update(_ONE_THREAD)


def kernel_options() -> dict[str, Any]:
    return {
        "kernel_name": "python3",
        "kernel_manager_class": _CurrentInterpreterKernel,
        # A graceful shutdown is slower, and sometimes prints a harmless traceback.
        "shutdown_kernel": "immediate",
        "extra_arguments": ["--HistoryManager.enabled=False", "--log-level=ERROR"],
    }


def run_notebook(path: Path, parameters: Mapping[str, Any]) -> None:
    """Execute a notebook for its side effects. A failing cell raises RuntimeError."""
    _check_names(path, parameters)
    options = {"progress_bar": False, "start_timeout": START_SECONDS, **kernel_options()}
    try:
        papermill.execute_notebook(path, None, dict(parameters), **options)
    except papermill.PapermillExecutionError as error:
        raise RuntimeError(f"{path.name} failed: {error.ename}: {error.evalue}") from error


def _disagreements(experiment: Experiment, stored: Result, new: Result) -> list[str]:
    found = list(differences(experiment, results.frames(stored), results.frames(new)))
    if found and stored["provenance"].get("data_sha256") != new["provenance"]["data_sha256"]:
        found.append("was stored from a copy of the data with other values or another row order")
    return found


def differences(
    experiment: Experiment, stored: Mapping[str, pd.DataFrame], new: Mapping[str, pd.DataFrame]
) -> Iterator[str]:
    """One line for each column that differs by more than its tolerance."""
    if stored.keys() != new.keys():
        yield f"has the tables {sorted(new)}, not the stored {sorted(stored)}"
        return
    for name, before in stored.items():
        after = new[name]
        if list(before) != list(after):
            yield f"table {name}: has the columns {list(after)}, not the stored {list(before)}"
        elif name in experiment.audited:
            continue  # Its notebook has examined the stored cells.
        elif len(before) != len(after):
            yield f"table {name}: has {len(after)} rows, not the stored {len(before)}"
        else:
            yield from (f"table {name}: {line}" for line in _columns(experiment, before, after))


def is_timing(experiment: Experiment, column: str) -> bool:
    """Whether the column measures the machine, so that no recomputation can confirm it."""
    suffixes = ("seconds", "megabytes") if experiment.timed else ("seconds",)
    return str(column).endswith(suffixes) or column in experiment.timings


def _columns(experiment: Experiment, stored: pd.DataFrame, new: pd.DataFrame) -> Iterator[str]:
    checked = [name for name in stored if not is_timing(experiment, name)]
    groups = _groups(experiment, stored[checked])
    for name in checked:
        before, after = stored[name], new[name]
        if before.equals(after):
            continue
        kinds = {before.dtype.kind, after.dtype.kind}
        tolerance = experiment.tolerances.get(name, DEFAULT_TOLERANCE if "f" in kinds else None)
        if not before.isna().equals(after.isna()):
            yield f"column {name} has its empty cells elsewhere"
        elif tolerance is None or not kinds <= set("ifb"):
            yield f"column {name} differs"
        else:
            # Absolute before the mean, so that a gain on one fold cannot hide a loss on another.
            change = (after.astype(float) - before).abs().mask(after == before, 0)
            if name in experiment.tolerances:
                change = change.groupby(groups).mean()
            if (worst := change.max()) > tolerance:
                yield f"column {name} differs by {worst:.3g}, over its tolerance of {tolerance:g}"


def _groups(experiment: Experiment, stored: pd.DataFrame) -> np.ndarray:
    """One number for the rows that repeat a setting, such as the ten folds of one decoder."""
    if not any(name in stored for name in experiment.average_over):
        return np.arange(len(stored))
    settings = [n for n in stored if n not in (*experiment.tolerances, *experiment.average_over)]
    return stored.groupby([np.zeros(len(stored)), *settings], dropna=False).ngroup().to_numpy()
