"""``polychotomy compare``: the book's methods, cross-validated on the reader's own table."""

import sys
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from scipy.stats import binomtest, norm
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import polychotomy
from polychotomy import CodedClassifier, CodedClassifierCV, CodeNetwork, Preparation, stats
from polychotomy.commands.table import N_FOLDS, Table, listed, read_table
from polychotomy.dichotomizers._data import TrainingSet

LEVEL = 0.05
COMMONEST = "commonest class"
# Cells. On fewer, boosting's threads mostly wait for one another: for minutes, on a busy machine.
_WORTH_THREADS = 200_000


@dataclass
class Outcome:
    """One model's held-out probabilities for every row, and its time on each fold."""

    model: Pipeline
    probabilities: np.ndarray
    seconds: list[float] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None


def compare(file: Path, target: str, out: Path, **options: Any) -> Path:
    """Write the report and the fold scores into ``out``, and return the report's path."""
    table = read_table(file, target, **options)
    report, folds = out / "report.html", out / "folds.csv"
    # Refuse now what would otherwise fail, or do harm, after minutes of fitting.
    existing = [path for path in (report, folds) if path.exists()]
    if out.is_file() or any(path.is_dir() or path.samefile(file) for path in existing):
        raise ValueError(f"Results in {str(out)!r} would replace other files: pass another --out.")
    out.mkdir(parents=True, exist_ok=True)
    print(*table.notes, f"Columns used: {listed(table.X, 50)}.", sep="\n", file=sys.stderr)
    with threadpool_limits(1 if table.X.size < _WORTH_THREADS else None):
        comparison = Comparison(table, candidates())
        page = comparison.render()
    # The byte-order mark tells a spreadsheet that the labels are UTF-8.
    comparison.fold_scores.to_csv(folds, index=False, float_format="%.6g", encoding="utf-8-sig")
    report.write_text(page, encoding="utf-8")
    print(*comparison.summary(), *(f"Warning: {text}" for text in table.warnings), sep="\n")
    return report


def candidates() -> dict[str, Pipeline]:
    """The baselines and the book's methods. Ties in the ranking go to the earlier one."""
    boosting = HistGradientBoostingClassifier(max_iter=50, min_samples_leaf=5, random_state=0)
    steps = {
        COMMONEST: [DummyClassifier()],
        "logistic regression": [StandardScaler(), LogisticRegression(max_iter=1000)],
        "gradient boosting": [boosting],
        "linear SVM, all-pairs": [CodedClassifier(random_state=0)],
        "RBF SVM, all-pairs": [StandardScaler(), CodedClassifier(SVC(C=10), random_state=0)],
        "kernel SVMs, averaged": [CodedClassifierCV(random_state=0)],
        "network, MLP-Soft": [CodeNetwork(random_state=0)],
    }
    return {name: make_pipeline(Preparation(), *each) for name, each in steps.items()}


class Comparison:
    """Cross-validate some models on shared folds, and rank them."""

    def __init__(self, table: Table, models: dict[str, Pipeline]) -> None:
        self.table = table
        self.classes, self.truth = np.unique(table.y, return_inverse=True)
        self.group = _held_out_together(table)
        splitter = StratifiedGroupKFold(N_FOLDS, shuffle=True, random_state=0)
        self.folds = list(splitter.split(table.X, self.truth, self.group))
        self.outcomes = {name: self._cross_validate(models[name]) for name in tqdm(models)}
        # One answer throughout: with groups, a training fold's commonest class is rare in its test.
        self.outcomes[COMMONEST].probabilities[:] = np.bincount(self.truth) / len(self.truth)
        ranked = {name: outcome for name, outcome in self.outcomes.items() if not outcome.failure}
        self.fold_scores = pd.DataFrame(
            {"model": name, "fold": fold + 1, "rows": len(test)}
            | self._scores(outcome, test, outcome.seconds[fold])
            for name, outcome in ranked.items()
            for fold, (_, test) in enumerate(self.folds)
        )
        self.ranking = self._rank(ranked)

    def summary(self) -> list[str]:
        """The outcome in a few sentences, which set the winner beside the commonest class."""
        ranking, groups = self.ranking, self.table.groups
        best, base = ranking.iloc[0], ranking.loc[COMMONEST]
        recalls = pd.Series(best.filter(like="recall of ").to_numpy(), self.classes)
        rivals = (ranking.pvalue >= LEVEL).sum()
        return [
            f"The most accurate of {len(ranking)} models is {best.name}."
            if base.pvalue < LEVEL
            else f"None of {len(ranking)} models is clearly more accurate than always giving the "
            f"commonest class. The best is {best.name}.",
            f"It is right on {best.accuracy:.1%} of held-out rows (95% interval {best.low:.1%} to "
            f"{best.high:.1%}), against {base.accuracy:.1%} for always giving the commonest class.",
            f"Its balanced accuracy is {best.balanced_accuracy:.1%}, against "
            f"{base.balanced_accuracy:.1%}.",
            f"It misses most rows of {listed(recalls.index[recalls < 0.5], 20)}."
            if recalls.min() < 0.5
            else "It finds at least half the rows of every class.",
            f"These data cannot tell it from {rivals} of the others."
            if rivals
            else "It is significantly better than each of the others.",
            f"The best probabilities, by log-loss, come from: {ranking.log_loss.idxmin()}.",
            "Rows were taken as independent, but for copies: if several come from one subject, "
            "pass --group COLUMN."
            if groups is None
            else f"Each of the {groups.nunique():,} groups in {groups.name!r} was held out whole.",
        ]

    def render(self) -> str:
        """One page that needs no other file. In its tables and SVG, text stays text."""
        outcomes = {name: self.outcomes[name] for name in self.ranking.index}
        best = outcomes[self.ranking.index[0]]
        coded = [n for n, o in outcomes.items() if isinstance(o.model[-1], CodedClassifier)]
        with warnings.catch_warnings(action="ignore"):  # the report lists those of the folds
            fitted = {n: self._fit(outcomes[n].model, slice(None))[-1] for n in coded[:1]}
        parts = [*best.model, getattr(best.model[-1], "estimator", None) or Preparation()]
        loader = jinja2.FileSystemLoader(Path(__file__).parent)
        environment = jinja2.Environment(
            loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
        )
        environment.filters.update(percent="{:.1%}".format, listed=listed)
        return environment.get_template("report.html.jinja").render(
            vars(self),
            summary=self.summary(),
            level=LEVEL,
            confusion=metrics.confusion_matrix(self.truth, best.probabilities.argmax(1)).tolist(),
            bins=reliability(best.probabilities, self.truth),
            fitted=fitted,
            kinds=set(map(type, parts)),
            takes_groups=self._takes_groups(best.model),
            versions=[polychotomy.__version__, sklearn.__version__],
        )

    def _takes_groups(self, model: Pipeline) -> bool:
        return self.table.groups is not None and has_fit_parameter(model[-1], "groups")

    def _fit(self, model: Pipeline, rows: Any) -> Pipeline:
        groups = {f"{model.steps[-1][0]}__groups": self.group[rows]}
        X, y = self.table.X.iloc[rows], self.truth[rows]
        return sklearn.clone(model).fit(X, y, **(groups if self._takes_groups(model) else {}))

    def _cross_validate(self, model: Pipeline) -> Outcome:
        outcome = Outcome(model, np.zeros((len(self.truth), len(self.classes))))
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                for train, test in self.folds:
                    start = time.process_time()
                    fitted = self._fit(model, train)
                    outcome.seconds.append(time.process_time() - start)
                    probabilities = fitted.predict_proba(self.table.X.iloc[test])
                    outcome.probabilities[np.ix_(test, fitted.classes_)] = probabilities
            except (ValueError, FloatingPointError) as error:
                outcome.failure = str(error)
        outcome.warnings = list(dict.fromkeys(str(each.message) for each in caught))[:3]
        return outcome

    def _scores(self, outcome: Outcome, rows: Any, seconds: Any) -> dict[str, float]:
        y, p, labels = self.truth[rows], outcome.probabilities[rows], range(len(self.classes))
        guess = p.argmax(axis=1)
        recalls = metrics.recall_score(y, guess, labels=labels, average=None, zero_division=np.nan)
        return {
            "accuracy": metrics.accuracy_score(y, guess),
            "balanced_accuracy": np.nanmean(recalls),
            "log_loss": metrics.log_loss(y, p, labels=labels),
            "fit_seconds": np.mean(seconds),
            # The prefix keeps a spreadsheet from taking a label for a formula or a number.
            **{f"recall of {label}": recalls[k] for k, label in enumerate(self.classes)},
        }

    def _rank(self, outcomes: dict[str, Outcome]) -> pd.DataFrame:
        """Scores over all rows, best first, with an interval and a test against the best."""
        rows = {name: self._scores(o, slice(None), o.seconds) for name, o in outcomes.items()}
        ranking = pd.DataFrame(rows).T.sort_values(
            ["accuracy", "log_loss"], ascending=[False, True]
        )
        best, *others = (
            np.bincount(self.group, outcomes[name].probabilities.argmax(1) == self.truth)
            for name in ranking.index
        )
        # A sign test on the groups. On single rows it is McNemar's exact test.
        counts = [(np.sum(best > other), np.sum(best != other)) for other in others]
        pvalues = [binomtest(wins, untied).pvalue if untied else 1.0 for wins, untied in counts]
        low, high = _wilson(ranking.accuracy, len(best))
        return ranking.assign(low=low, high=high, pvalue=[np.nan, *stats.holm(np.array(pvalues))])


def reliability(probabilities: np.ndarray, truth: np.ndarray) -> pd.DataFrame:
    """Stated confidence against accuracy, in bins of about equal size, with Wilson's intervals."""
    stated, right = pd.Series(probabilities.max(1)), pd.Series(probabilities.argmax(1) == truth)
    # Equal confidences share a rank, and so a bin.
    bins = (stated.rank(method="min") - 1) * np.clip(len(truth) // 30, 2, 10) // len(truth)
    table = right.groupby(bins).agg(accuracy="mean", right="sum", rows="size")
    low, high = _wilson(table.accuracy, table.rows)
    return table.assign(confidence=stated.groupby(bins).mean(), low=low, high=high)


def _wilson(share: pd.Series, n: int | pd.Series) -> tuple[pd.Series, pd.Series]:
    """Wilson's 95% interval for a share of ``n`` independent trials."""
    c = norm.ppf(0.975) ** 2 / n
    half_width = np.sqrt(c * share * (1 - share) + c**2 / 4)
    return (share + c / 2 - half_width) / (1 + c), (share + c / 2 + half_width) / (1 + c)


def _held_out_together(table: Table) -> np.ndarray:
    """Number the sets of rows that are joined by being copies, or by being in one group."""
    data = TrainingSet.of(Preparation().fit_transform(table.X), table.y, None).with_copies_found()
    rows = data.rows
    # The classifiers' own rule.
    copies = rows if data.is_contingency_table or data.fills_its_grid else data.leaders
    groups = rows if table.groups is None else pd.factorize(table.groups)[0]
    links = sparse.coo_array((rows + 1, (copies, len(rows) + groups)), (2 * len(rows),) * 2)
    group = pd.factorize(sparse.csgraph.connected_components(links, directed=False)[1][copies])[0]
    if group.max() + 1 < N_FOLDS:
        raise ValueError(f"Copies share a fold, and the rows are too alike for {N_FOLDS} folds.")
    return group
