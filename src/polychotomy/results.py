"""The book's stored results and the papers' published numbers, as pandas frames.

See :doc:`/book/your-method` for their use, and :doc:`/book/reproducibility` for how they are made.
"""

import hashlib
import json
import logging
import math
import os
import platform
import re
import shutil
import subprocess
import time
import tomllib
import uuid
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

import pandas as pd
from IPython import get_ipython

from polychotomy import __version__, datasets

__all__ = ["choose", "load", "provenance", "read", "reported", "save", "skip", "varied"]

FORMAT_VERSION = 1
FOLDER_VARIABLE = "POLYCHOTOMY_RESULTS"
# Every experiment's notebook may take these. They say where things are, and change no result.
PLACES = ("data_home", "output", "stored")
_PACKAGES = ("numpy", "scipy", "scikit-learn", "cvxpy", "pandas")
_LOG = logging.getLogger(__name__)

Job = Mapping[str, Any]
Result = dict[str, Any]


def load(experiment: str, table: str, **where: str | int | float) -> pd.DataFrame:
    """A table of one of the book's experiments, from all its jobs or from some.

    Results that you have recomputed or varied take the place of the shipped ones. A file from
    another revision of the experiment does not: it is passed over with a warning.

    Parameters
    ----------
    experiment : str
        Its name in one of the manifests, ``book/experiments/*.toml``.
    table : str
        The table's name.
    **where
        Values that the jobs' parameters, or the table's columns, must have. A job of yours
        that the book lacks, such as one on your own table, is given only if it is asked for here.

    Returns
    -------
    DataFrame
        The jobs' rows, with their parameters as the first columns.

    Raises
    ------
    ValueError
        If a name or value is unknown. The message lists the choices.

    Examples
    --------
    >>> from polychotomy import results
    >>> scores = results.load("slides-table", "folds", dataset="vowel")
    >>> scores["fold"].nunique()
    10
    """
    definition = find(experiment)
    own, jobs = own_results(definition), list(definition.jobs)
    if not any(_agrees(job, where) for job in jobs):
        jobs += [result["parameters"] for result in own.values()]
    for key, value in where.items():
        if all(key in job for job in jobs):
            choose(key, value, [job[key] for job in jobs])
        jobs = [job for job in jobs if _agrees(job, {key: value})]

    names, rows = [], []
    for job in jobs:
        result = read_job(definition, job, own)
        names += result["tables"]
        if stored := result["tables"].get(table):
            columns, parameters = stored["columns"], result["parameters"]
            added = {k: parameters.get(k) for k in job if k not in columns and not definition.timed}
            rows += [added | dict(zip(columns, row, strict=True)) for row in stored["rows"]]
    choose("table", table, names)
    if not rows:
        raise ValueError(f"No job of {experiment} with {where} has rows in {table!r}.")

    # One frame from all the rows: pandas 2 warns on joining frames that have empty columns.
    frame = _to_frame(rows)
    for key, value in where.items():
        if not all(key in job for job in jobs):
            column = frame[choose("column", key, list(frame))]
            frame = frame[column == choose(key, value, column.dropna().tolist())]
    return frame.reset_index(drop=True)


def _agrees(job: Job, where: Job) -> bool:
    return all(job.get(key, value) == value for key, value in where.items())


def varied(experiment: str) -> pd.DataFrame:
    """The settings that you have changed in an experiment's jobs.

    Parameters
    ----------
    experiment : str

    Returns
    -------
    DataFrame
        A row for each job and changed setting: the ``job``'s name and its usual parameters, the
        ``setting`` and your ``value``. With the shipped results, it is empty.

    Examples
    --------
    >>> from polychotomy import results
    >>> results.varied("slides-table").empty
    True
    """
    definition = find(experiment)
    own, jobs = own_results(definition), definition.by_name
    rows = [
        {"job": name, **jobs[name], "setting": setting, "value": value}
        for name in jobs
        if name in own
        for setting, value in definition.changes(own[name]["parameters"]).items()
    ]
    keys = dict.fromkeys(key for job in jobs.values() for key in job)
    return pd.DataFrame(rows, columns=["job", *keys, "setting", "value"], dtype=object)


def read(path: str | os.PathLike[str]) -> dict[str, pd.DataFrame]:
    """The tables in one result file, of this release or an earlier one.

    Parameters
    ----------
    path : path
        A file that ``polychotomy reproduce`` or :func:`save` wrote. The manifest need not list it.

    Returns
    -------
    dict of str to DataFrame
        The tables by name. Each frame's ``attrs`` holds what the file says of its origin:
        ``experiment``, ``revision``, ``parameters`` and ``provenance``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import pandas as pd
    >>> from polychotomy import results
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "mine.json")
    ...     results.save(path, folds=pd.DataFrame({"fold": [0, 1], "accuracy": [0.5, 0.75]}))
    ...     results.read(path)["folds"]
       fold  accuracy
    0     0      0.50
    1     1      0.75
    """
    result = parse(Path(path).expanduser())
    tables = frames(result)
    keys = ("experiment", "revision", "parameters", "provenance")
    # A notebook outside the manifests belongs to no experiment.
    origin = {key: result[key] for key in keys} if "experiment" in result else {}
    for frame in tables.values():
        frame.attrs = origin
    return tables


def save(output: str | os.PathLike[str] | None, **tables: pd.DataFrame) -> None:
    """Write an experiment notebook's tables to a file that :func:`read` opens.

    In one of the book's experiments, run by papermill or in Jupyter, the file also records the
    experiment, its parameters and the packages' versions.

    Parameters
    ----------
    output : path or None
        The notebook's parameter of that name. With None, nothing is written.
    **tables : DataFrame
        Numbers are kept to nine significant digits. The index is stored as columns, unless it is
        whole numbers without a name.
    """
    if output is None:
        return
    path = Path(output).expanduser()
    cost = {"cpu_seconds": round(time.process_time(), 1), "peak_megabytes": _peak_megabytes()}
    result = _this_notebooks_record(path) or {"format_version": FORMAT_VERSION, "provenance": {}}
    result["provenance"] |= cost
    result["tables"] = {name: _encode(frame) for name, frame in tables.items()}
    write_atomically(path, dumps(result))


def _this_notebooks_record(output: Path) -> Result | None:
    """The record of the job that this kernel has run, if most of its cells are an experiment's.

    papermill tells a kernel neither its notebook nor its parameters, but the kernel has its cells.
    """
    if not (shell := get_ipython()):
        return None
    history, known = [cell.strip() for cell in shell.user_ns["In"]], experiments()
    shares = [mean(cell in history for cell in each.cells()) for each in known]
    if max(shares, default=0) <= 0.5:
        return None
    running = [each for each, share in zip(known, shares, strict=True) if share == max(shares)]
    defaults, given = _assigned(running[0].cells()), _assigned(history)
    for name in given:
        choose("parameter", name, list(defaults))
    experiment, job = min(
        ((each, job) for each in running for job in each.jobs),
        key=lambda pair: sum(given[key] != value for key, value in {**defaults, **pair[1]}.items()),
    )
    changed = [key for key in given if given[key] != defaults[key] and key not in PLACES]
    parameters = {key: given[key] for key in [*job, *changed]}
    if parameters != job and output.resolve().is_relative_to(shipped_folder()):
        raise ValueError(f"A varied run must not replace a shipped result. Save in {own_folder()}.")
    return record(experiment, parameters, given["data_home"])


def _assigned(cells: Sequence[str]) -> dict[str, Any]:
    """What the cells of parameters set: the notebook's own, and then papermill's."""
    values: dict[str, Any] = {}
    for cell in cells:
        if re.search(r"^output = ", cell, re.MULTILINE):
            exec(cell, {}, values)
    return values


def skip(output: str | os.PathLike[str] | None, reason: str) -> None:
    """Say, in place of :func:`save`, that an experiment's job cannot run here.

    ``polychotomy reproduce`` then prints the reason, and leaves the job's stored result alone.

    Parameters
    ----------
    output : path or None
        The notebook's parameter of that name.
    reason : str
        What is missing, such as an option that scikit-learn has removed.
    """
    if output is not None:
        content = {"format_version": FORMAT_VERSION, "skipped": reason, "tables": {}}
        write_atomically(Path(output).expanduser(), dumps(content))


def _peak_megabytes() -> int | None:
    """This process's peak memory, on Linux. ``getrusage`` would count its parent's too."""
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return round(int(peak[1]) / 1024) if peak else None


def provenance(experiment: str | None = None) -> pd.DataFrame:
    """How each stored job was made.

    Parameters
    ----------
    experiment : str, optional
        One experiment's name. By default, all.

    Returns
    -------
    DataFrame
        A row for each job: its ``experiment`` with that one's ``summary``, ``revision`` and whether
        it is ``timed``; the ``job`` and its ``parameters``; and the ``commit``, checksums,
        ``versions``, ``seeds``, ``platform``, ``cpu_seconds`` and ``peak_megabytes`` of the run.

    Examples
    --------
    >>> from polychotomy import results
    >>> "numpy" in results.provenance("slides-table")["versions"][0]
    True
    """
    rows = []
    for each in experiments() if experiment is None else [find(experiment)]:
        own = own_results(each)
        about = {key: getattr(each, key) for key in ("summary", "revision", "timed")}
        for name, job in each.by_name.items():
            result = read_job(each, job, own)
            origin = {"job": name, "parameters": result["parameters"], **result["provenance"]}
            rows.append({"experiment": each.name, **about, **origin})
    return pd.DataFrame(rows)


def reported(name: str) -> pd.DataFrame:
    """A table of what the papers published, or of our notes on them.

    Parameters
    ----------
    name : str
        A file in ``data/reported``, without its ``.csv``.

    Examples
    --------
    >>> from polychotomy import results
    >>> len(results.reported("park-choi-accuracy"))
    63
    """
    paths = sorted((datasets.project_root() / "data" / "reported").glob("*.csv"))
    return pd.read_csv(choose("table", name, {path.stem: path for path in paths}))


def choose(name: str, value: Any, options: Collection[Any]) -> Any:
    """Check a notebook's parameter against its options.

    Parameters
    ----------
    name : str
        The parameter's name, for the message.
    value : object
        Its value.
    options : mapping or sequence
        The values that it may have.

    Returns
    -------
    object
        ``options[value]`` for a mapping, and otherwise ``value``.

    Raises
    ------
    ValueError
        If the value is no option. The message lists the options.

    Examples
    --------
    >>> from polychotomy import results
    >>> results.choose("penalty", "strong", {"weak": 100.0, "strong": 0.01})
    0.01
    >>> results.choose("code", "all-pairs", ["all-pairs", "one-vs-all"])
    'all-pairs'
    """
    if value not in list(options):
        choices = ", ".join(dict.fromkeys(map(str, options)))
        raise ValueError(f"Unknown {name} {value!r}. Choose from: {choices}.")
    return options[value] if isinstance(options, Mapping) else value


# The manifests


@dataclass(frozen=True)
class Experiment:
    """One entry of a manifest. :doc:`/book/reproducibility` says what each key means."""

    name: str
    summary: str
    jobs: tuple[Job, ...]
    tolerances: Mapping[str, float] = field(default_factory=dict)
    average_over: Sequence[str] = ()
    audited: Sequence[str] = ()
    timed: bool = False
    timings: Sequence[str] = ()
    stem: str | None = None
    small: Job | None = None
    reads: Sequence[str] = ()
    revision: int = 1
    seeds: Mapping[str, Sequence[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for column, tolerance in self.tolerances.items():
            if not 0 <= tolerance < math.inf:
                raise ValueError(
                    f"{self.name}: the tolerance of {column} is {tolerance}. It must be finite and "
                    "not negative, so that a check can both pass and fail."
                )
        if self.timings and not self.timed:
            raise ValueError(f"{self.name} lists timings, but is not timed.")
        if len(self.by_name) < len(self.jobs):
            raise ValueError(f"Two jobs of {self.name} would be stored in one file.")

    @property
    def notebook(self) -> Path:
        return experiments_folder() / f"{self.stem or self.name}.ipynb"

    def cells(self) -> list[str]:
        cells = json.loads(self.notebook.read_bytes())["cells"]
        return ["".join(cell["source"]).strip() for cell in cells if cell["cell_type"] == "code"]

    @cached_property
    def keys(self) -> set[str]:
        """The parameters that tell the jobs apart."""
        pairs = {pair for job in self.jobs for pair in job.items()}
        return {"dataset"} | {k for k, value in pairs for job in self.jobs if job.get(k) != value}

    @cached_property
    def by_name(self) -> dict[str, Job]:
        return {self.job_name(job): job for job in self.jobs}

    def job_name(self, job: Job) -> str:
        """The job's path in a folder of results."""
        values = [re.sub("[ /]", "-", str(job[key])) for key in job if key in self.keys]
        return f"{self.name}/{'_'.join(values) or 'all'}"

    def changes(self, parameters: Job) -> dict[str, Any]:
        """The parameters that differ from those of the manifest's job of the same name."""
        job = self.by_name.get(self.job_name(parameters), {})
        return {key: value for key, value in parameters.items() if job.get(key) != value}


def experiments_folder() -> Path:
    return datasets.project_root() / "book" / "experiments"


def experiments() -> list[Experiment]:
    return [each for path in sorted(experiments_folder().glob("*.toml")) for each in _read(path)]


def _read(path: Path) -> list[Experiment]:
    found = []
    try:
        for name, entry in tomllib.loads(path.read_text(encoding="utf-8")).items():
            jobs = tuple(job for grid in entry.pop("jobs", ()) for job in _expand(grid))
            if not jobs:
                raise ValueError(f"{name} has no jobs.")
            found.append(Experiment(name, jobs=jobs, stem=entry.pop("notebook", None), **entry))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is faulty. {error}") from error
    return found


def _expand(grid: dict) -> list[Job]:
    choices = [value if isinstance(value, list) else [value] for value in grid.values()]
    return [dict(zip(grid, values, strict=True)) for values in product(*choices)]


def find(name: str) -> Experiment:
    return choose("experiment", name, {each.name: each for each in experiments()})


# The folders of results


def shipped_folder() -> Path:
    return datasets.project_root() / "data" / "results"


def working_folder() -> Path:
    """Where to write: the checkout, or the current folder if the package came from a wheel."""
    return Path.cwd() if datasets.is_installed() else datasets.project_root()


def own_folder() -> Path:
    """Where the reader's results are. They take the place of the shipped ones, job by job."""
    return Path(
        os.environ.get(FOLDER_VARIABLE) or working_folder() / "polychotomy-results"
    ).resolve()


def own_results(experiment: Experiment) -> dict[str, Result]:
    """The reader's latest result of each job, by the job's name. The log tells the chapter."""
    folder, found = own_folder(), {}
    mark = f'"experiment": "{experiment.name}"'.encode()
    loose = [path for path in folder.glob("*.json") if mark in path.read_bytes()]
    paths = [*folder.glob(f"{experiment.name}/*.json"), *loose]
    for path in [] if folder == shipped_folder() else sorted(paths, key=os.path.getmtime):
        result = parse(path, "Delete it, or compute it again.")
        if mismatch := _mismatch(experiment, result):
            message = f"The result file {path} {mismatch}, so the shipped one is used."
            _LOG.info(message)
            warnings.warn(f"{message} polychotomy.results.read still opens yours.", stacklevel=3)
        else:
            found[experiment.job_name(result["parameters"])] = result
    described = {_describe(experiment, found[name]) for name in found if name in experiment.by_name}
    if described:
        _LOG.info(f"Your own results stand in for {experiment.name}{';'.join(sorted(described))}.")
    return found


def _describe(experiment: Experiment, result: Result) -> str:
    parameters = result["parameters"]
    changes = " and ".join(f"{k} = {v}" for k, v in experiment.changes(parameters).items())
    dataset = f" on {parameters['dataset']}" if "dataset" in parameters else ""
    return dataset + (f" with {changes}" if changes else "")


def read_job(experiment: Experiment, job: Job, own: Mapping[str, Result]) -> Result:
    """The job's result among ``own``, or else the shipped one. Any fault names the file."""
    if (name := experiment.job_name(job)) in own:
        return own[name]
    path = shipped_folder() / f"{name}.json"
    remedy = f"`polychotomy reproduce {experiment.name}` computes it again."
    if not path.exists():
        raise FileNotFoundError(f"The result file {path} is missing. {remedy}")
    result = parse(path, remedy)
    if (mismatch := _mismatch(experiment, result)) or result["parameters"] != job:
        fault = mismatch or f"is for {result['parameters']}, not {job}"
        raise ValueError(f"The result file {path} {fault}. {remedy}")
    return result


def _mismatch(experiment: Experiment, result: Result) -> str | None:
    if (name := result.get("experiment")) != experiment.name:
        return f"is from the experiment {name}, not {experiment.name}"
    if (revision := result["revision"]) != experiment.revision:
        return f"is from revision {revision} of the experiment, not {experiment.revision}"
    return None


# A result file


def record(experiment: Experiment, job: Job, data_home: str | None) -> Result:
    """How a job is made here: all of its result file but its cost and its tables."""
    sources = [*sorted(Path(__file__).parent.rglob("*.py")), experiment.notebook]
    versions = {"python": platform.python_version(), "polychotomy": __version__}
    origin = {
        "commit": _commit(),
        "source_sha256": hashlib.sha256(b"\0".join(map(Path.read_bytes, sources))).hexdigest(),
        "versions": versions | {package: version(package) for package in _PACKAGES},
        "seeds": experiment.seeds,
        "data_sha256": _checksum(job["dataset"], data_home) if job.get("dataset") else None,
        "platform": f"{platform.system()} {platform.machine()}",
    }
    header = {"format_version": FORMAT_VERSION, "experiment": experiment.name}
    return header | {"revision": experiment.revision, "parameters": job, "provenance": origin}


def _commit() -> str | None:
    """The checkout's commit, marked if the source differs from it. A wheel has none."""
    if not ((datasets.project_root() / ".git").exists() and shutil.which("git")):
        return None

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(datasets.project_root()), *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    changed = git("status", "--porcelain", "src", "book/experiments")
    return git("rev-parse", "--short=12", "HEAD") + ("-modified" if changed else "")


def _checksum(name: str, data_home: str | None) -> str:
    """SHA-256 of a data set, by value, so that the file's compression does not matter."""
    dataset = datasets.load(name, data_home)
    texts = dataset.X if dataset.X.ndim == 1 else None
    digest = hashlib.sha256(dataset.X.astype("<f8").tobytes() if texts is None else b"")
    for column in (texts, dataset.y, dataset.split, dataset.groups):
        if column is not None:
            digest.update("\n".join(map(str, column)).encode())
    return digest.hexdigest()


def _encode(frame: pd.DataFrame) -> dict[str, Any]:
    def cell(value: Any) -> Any:
        if not pd.api.types.is_scalar(value):
            raise ValueError(f"A stored cell must hold one number or text, not {value!r}.")
        if pd.isna(value):
            return None
        return float(f"{value:.9g}") if isinstance(value, float) else value

    def says_more(level: pd.Index) -> bool:
        return level.dtype.kind not in "iu" if level.name is None else level.name not in frame

    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    labels = [place for place, level in enumerate(levels) if says_more(level)]
    table = (frame.reset_index(labels) if labels else frame).to_dict("split", index=False)
    return {"columns": table["columns"], "rows": [[cell(v) for v in row] for row in table["data"]]}


def dumps(result: Result) -> str:
    """JSON with one table row per line, so that diffs can be read."""
    lines = [f" {json.dumps(k)}: {json.dumps(v)}," for k, v in result.items() if k != "tables"]
    tables = [
        f'  {json.dumps(name)}: {{"columns": {json.dumps(table["columns"])}, "rows": [\n'
        + ",\n".join(f"   {json.dumps(row, ensure_ascii=False)}" for row in table["rows"])
        + "\n  ]}"
        for name, table in result["tables"].items()
    ]
    return "\n".join(["{", *lines, ' "tables": {', ",\n".join(tables), " }", "}", ""])


def parse(path: Path, remedy: str = "") -> Result:
    """A file's content, with its tables as they are stored. Any fault names the file."""
    try:
        result = json.loads(path.read_text(encoding="utf-8-sig"))
        if result["format_version"] <= FORMAT_VERSION:
            for table in result["tables"].values():
                # JSON has made a list of each heading that had several levels.
                table["columns"] = [tuple(c) if type(c) is list else c for c in table["columns"]]
                width = len(table["columns"])
                if any(len(row) != width for row in table["rows"]):
                    raise ValueError("a row does not have one cell for each column")
            defaults = {"revision": 1, "parameters": {}, "provenance": {}}
            return defaults | result | {"path": path}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        message = f"The result file {path} is truncated or damaged. {remedy}"
        raise ValueError(message.strip()) from error
    raise ValueError(
        f"The result file {path} has format {result['format_version']}, and this release reads "
        f"up to {FORMAT_VERSION}. Upgrade polychotomy."
    )


def _to_frame(rows: list[Any], columns: list[str] | None = None) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=columns and pd.Index(columns))
    return frame.astype({name: float for name in frame if frame[name].isna().all()})


def frames(result: Result) -> dict[str, pd.DataFrame]:
    return {name: _to_frame(t["rows"], t["columns"]) for name, t in result["tables"].items()}


def write_atomically(path: Path, text: str) -> None:
    """Write so that a kill leaves either the old file or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
