"""Numbered tables that download as CSV and LaTeX."""

import math
import re
from collections.abc import Sequence
from html import escape
from urllib.parse import quote

import numpy as np
import pandas as pd
from IPython.display import display

from polychotomy import __version__

_LATEX_MATHS = (
    r"<< >> || −- ±\pm ×\times ≥\geq ≤\leq ≈\approx →\to ←\leftarrow ↑\uparrow ↓\downarrow "
    r"▲\bigtriangleup ▼\bigtriangledown ℓ\ell ½\frac12 ²^2 ∞\infty †\dagger ·\cdot "
    r"α\alpha β\beta γ\gamma δ\delta ε\epsilon ζ\zeta η\eta θ\theta ι\iota κ\kappa λ\lambda μ\mu "
    r"ν\nu ξ\xi π\pi ρ\rho σ\sigma τ\tau υ\upsilon φ\phi χ\chi ψ\psi ω\omega "
    r"Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Φ\Phi Ψ\Psi Ω\Omega"
)
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{pair[0]: f"${pair[1:]}$" for pair in _LATEX_MATHS.split()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
}
# In points: an article's text width, less 10 to be safe; a height that spares a caption.
_WIDTH, _HEIGHT = 335, 400
_EMS = {"small": 9.25, "footnotesize": 8.5, "scriptsize": 7.97, "tiny": 6.8}
_LETTER = 0.54  # of an em: a little more than a digit
_UNBROKEN = 12  # letters, such as "65.1 ± 0.9"

# What this notebook has been told of the reader's own results, for the source of its downloads.
your_results: list[str] = []


def number(value: float, digits: int = 3) -> str:
    """A number as the book's tables and text round it: once, and halves away from zero.

    Parameters
    ----------
    value : float
    digits : int, default=3
        Decimal places.

    Examples
    --------
    >>> from polychotomy.display import number
    >>> number(4.25, 1), number(0.35, 1), number(100 * 0.0035, 1)
    ('4.3', '0.4', '0.4')
    """
    return f"{settled(value):z.{digits}f}"


def settled(value: float) -> float:
    """The value a hair further from zero, so that binary arithmetic does not decide a tie."""
    return float(value) + math.copysign(min(abs(value) * 1e-9, 1e-7), value)


def show_table(
    frame: pd.DataFrame,
    name: str = "",
    caption: str = "",
    digits: int = 3,
    data: pd.DataFrame | None = None,
    markup: Sequence[str] = (),
    *,
    index: bool | None = None,
    long: bool = False,
) -> None:
    """Display a table, with links that download it as CSV and as LaTeX.

    Jupyter shows its HTML form. A Jupyter Book can take its MyST form, which is numbered. Both
    downloads have the headings and numbers that are shown. The LaTeX is a ``table`` with its
    caption, label and source, which fits an article's page and needs only the booktabs package.

    Cells and labels are plain text in every form: in the CSV, text that a spreadsheet would take
    for a formula gets a leading apostrophe.

    Parameters
    ----------
    frame : DataFrame or Series
        Levels of column labels are joined into one heading.
    name : str, optional
        The label for ``{numref}``, such as ``"tbl-scores"``. It also names the downloads.
    caption : str, optional
        MyST, without raw HTML.
    digits : int, default=3
        Decimal places.
    data : DataFrame, optional
        The numbers behind the table, for a third link, as CSV.
    markup : sequence of str, optional
        The columns whose cells are MyST, such as links. The downloads have their words.
    index : bool, optional
        Whether row labels become the first columns. By default they do, unless they are unnamed
        whole numbers, which are taken for row numbers.
    long : bool, default=False
        Give the table the CSS class ``long-table``, which in the book keeps its heading in view.

    See Also
    --------
    to_latex : The LaTeX as a string.
    """
    if not re.fullmatch(r"[\w.:-]*", name):
        raise ValueError(f"name may hold letters, digits and . : _ - only; got {name!r}.")
    flat = _flatten(frame, index)
    cells, title = _formatted_cells(flat, digits), _one_line(caption)
    words = cells.apply(lambda column: column.map(_words) if column.name in markup else column)
    file = name.removeprefix("tbl-") or "table"
    latex = _latex_tables(words, _alignment(flat), name, _words(title))
    links = [
        _link(f"{file}.csv", "as CSV", _to_csv(words.mask(flat.isna().to_numpy()))),
        _link(f"{file}.tex", "as LaTeX", latex),
    ]
    if data is not None:
        links += [_link(f"{file}-data.csv", "the data behind it", _to_csv(_flatten(data, index)))]
    downloads = f'<p class="table-downloads">Download {" · ".join(links)}</p>'
    body = cells.apply(lambda column: column if column.name in markup else column.map(escape_myst))
    rules = ["--:" if side == "r" else ":--" for side in _alignment(flat)]
    rows = [map(escape_myst, cells), rules, *body.to_numpy()]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    classes = "long-table" if long else None
    options = (f":name: {name}\n" if name else "") + (f":class: {classes}\n" if long else "")
    myst = f":::{{table}} {_escape_html_tags(title)}\n{options}\n{grid}\n:::"
    with pd.option_context("display.max_colwidth", None):
        html = f"<p>{escape(title)}</p>{cells.to_html(index=False, classes=classes)}"
    display({"text/markdown": f"{myst}\n\n{downloads}", "text/html": html + downloads}, raw=True)


def to_latex(frame: pd.DataFrame, digits: int = 3, *, index: bool | None = None) -> str:
    r"""A ``tabular`` for the booktabs package, with its row labels and all its text escaped.

    Parameters
    ----------
    frame : DataFrame or Series
    digits : int, default=3
    index : bool, optional
        As in :func:`show_table`.

    Returns
    -------
    str

    Examples
    --------
    >>> import pandas as pd
    >>> from polychotomy.display import to_latex
    >>> print(to_latex(pd.DataFrame({"log_loss": [0.912, 0.25]}, ["glass", "vowel"]), 2), end="")
    \begin{tabular}{lr}
    \toprule
     & log\_loss \\
    \midrule
    glass & 0.91 \\
    vowel & 0.25 \\
    \bottomrule
    \end{tabular}
    """
    flat = _flatten(frame, index)
    cells = _formatted_cells(flat, digits).map(escape_latex).rename(columns=escape_latex)
    return _tabular([list(cells), *cells.to_numpy()], _alignment(flat))


def _tabular(rows: Sequence[Sequence[str]], alignment: str) -> str:
    heading, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [r"\toprule", heading, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", *lines])


def _latex_tables(cells: pd.DataFrame, alignment: str, label: str, caption: str) -> str:
    """Floats that fit an article: long text is wrapped, then the type shrinks, then rows run on."""
    grid = pd.DataFrame([list(cells), *cells.to_numpy()], dtype=object)
    lengths = grid.map(len).to_numpy()
    longest_words = grid.map(lambda cell: max(map(len, cell.split(" ")))).to_numpy()
    least = np.vstack([longest_words, np.minimum(lengths[1:], _UNBROKEN)]).max(axis=0)
    for size, points in _EMS.items():  # noqa: B007
        spare = (_WIDTH - 6 * len(least)) / (_LETTER * points) - least.sum()
        if spare >= 0:
            break
    wish = lengths.max(axis=0) - least
    widths = least + wish * np.clip(spare / max(wish.sum(), 1), 0, 1)
    rows = grid.map(escape_latex).to_numpy(copy=True)
    for i, j in np.argwhere(lengths > widths):
        box = rf"\parbox[{'t' if i else 'b'}]{{{_LETTER * widths[j]:.1f}em}}"
        side = "left" if alignment[j] == "r" else "right"
        rows[i, j] = rf"{box}{{\ragged{side}\strut {rows[i, j]}\strut}}"
    heights = 1.2 * points * np.ceil(lengths / widths.clip(1)).max(axis=1)
    pages = heights[1:].cumsum() // _HEIGHT

    source = " ".join([f"Source: polychotomy {__version__}.", *your_results])
    parts = re.split(r"((?<!\\)\$[^$]+\$)", caption)  # Mathematics is LaTeX already.
    text = "".join(part if k % 2 else escape_latex(part) for k, part in enumerate(parts))
    top = rf"\caption{{{text} {escape_latex(source)}}}" + rf"\label{{{label}}}" * bool(label)
    floats = ["% Needs \\usepackage{booktabs}."]
    for page in np.unique([0, *pages]):
        style = rf"\centering\{size}\setlength{{\tabcolsep}}{{3pt}}"
        floats += [r"\begin{table}[htbp]", top, style]
        floats += [_tabular([rows[0], *rows[1:][pages == page]], alignment) + "\\end{table}\n"]
        top = r"\addtocounter{table}{-1}\caption[]{Continued.}"
    return "\n".join(floats)


def _words(myst: str) -> str:
    """MyST without its marks. A cross-reference without a title is left for the book's build."""
    myst = re.sub(r"\{[a-z:]+\}`([^`<]+?) *<[^`]+>`|\[([^]]+)\]\([^)]+\)", r"\1\2", myst)
    return re.sub(r"(\{[a-z:]+\}`[^`]+`|\$[^$]+\$)|`([^`]+)`|\\([^\w$])|\*", r"\1\2\3", myst)


def _flatten(frame: pd.DataFrame, index: bool | None) -> pd.DataFrame:
    """The table with one row of headings, and its row labels as columns."""
    frame = pd.DataFrame(frame)
    labels = frame.index
    headings = [
        " ".join(map(str, column)) if isinstance(column, tuple) else str(column) for column in frame
    ]
    flat = frame.reset_index(drop=True)
    if index is None:
        index = labels.names != [None] or labels.dtype.kind not in "iu"
    if index:
        levels = labels.set_names(list(range(labels.nlevels))).to_frame(index=False)
        flat = pd.concat([levels, flat], axis=1)
        headings = ["" if level is None else str(level) for level in labels.names] + headings
    return flat.set_axis([_one_line(heading) for heading in headings], axis=1)


def _alignment(flat: pd.DataFrame) -> str:
    return "".join("r" if dtype.kind in "iuf" else "l" for dtype in flat.dtypes)


def _formatted_cells(flat: pd.DataFrame, digits: int) -> pd.DataFrame:
    return flat.astype(object).map(_format, digits=digits)


def _format(value: object, digits: int) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.api.types.is_float(value):
        return number(value, digits)  # type: ignore[arg-type]
    return _one_line(str(value))


def _one_line(text: str) -> str:
    return re.sub(r"[^\S\u00a0\u202f]+", " ", text).strip()


def _to_csv(flat: pd.DataFrame) -> str:
    def escape_formula(value: object) -> object:
        if pd.api.types.is_float(value):
            return float(f"{value:z.7g}")
        text = str(value)
        formula = text.lstrip().startswith(("=", "+", "-", "@"))
        number = re.fullmatch(r"[+-](\d*\.?\d+(e[+-]?\d+)?|inf)", text)
        return f"'{text}" if formula and not number else value

    safe = flat.astype(object).map(escape_formula).rename(columns=escape_formula)
    # With both characters as the terminator, a cell that holds either is quoted.
    return safe.to_csv(index=False, lineterminator="\r\n")


def escape_latex(text: str) -> str:
    # After the line break that ends a row, [ and * would be read as its options.
    return re.sub(r"^([\[*])", r"{\1}", text.translate(str.maketrans(_LATEX)))


def escape_myst(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|${}&~])", r"\\\1", text)


def _escape_html_tags(myst: str) -> str:
    """Escapes each < outside code, roles and mathematics."""
    return re.sub(r"(\\.|`[^`]*`|\$[^$]*\$)|<", lambda found: found[1] or r"\<", myst)


def _link(file: str, label: str, content: str) -> str:
    address = f"data:text/plain;charset=utf-8,{quote(content, safe=',')}"
    return f'<a download="{file}" href="{address}">{label}</a>'
