"""Park and Choi's two geometric programs, handed to CVXPY and solved by Clarabel."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from polychotomy._samples import ClassIndices, Code, FloatArray
from polychotomy.aggregation._objective import cross_entropies

_ADVICE = 'Use solver="newton".'


# The posynomial's value, exp(J), overflows though its solution is right. And CVXPY 1.9.0 to 1.9.2
# find the shape of a sum by summing uninitialised memory, which now and then holds infinities.
@np.errstate(over="ignore", invalid="ignore")
def solve_program(
    form: str,
    logits: FloatArray,
    y: ClassIndices,
    code: Code,
    lam: float,
    counts: FloatArray,
    tol: float,
) -> tuple[FloatArray, int]:
    """Return the weights and the number of interior-point iterations."""
    try:
        import cvxpy as cp
    except ImportError as error:
        raise ImportError(f'solver="{form}" needs the package cvxpy. {_ADVICE}') from error

    if not 1e-3 < counts.mean() < 1e3:  # only their ratio matters, and Clarabel likes them near 1
        lam, counts = lam / counts.mean(), counts / counts.mean()
    positive, negative = cross_entropies(logits)
    n_samples, n_weights = logits.shape
    # One matrix for each class k, whose row i holds δ(d_kl, u_il) for every l.
    discrepancies = [sparse.csr_array(positive * (row > 0) + negative * (row < 0)) for row in code]
    true = sparse.csr_array(positive * (code[y] > 0) + negative * (code[y] < 0))

    if form == "convex":
        w: Any = cp.Variable(n_weights, nonneg=True)
        scores = cp.vstack([-matrix @ w for matrix in discrepancies])
        # The true class's score is linear in w, and outside the log-sum-exp it keeps φ sparse.
        loss = counts @ cp.log_sum_exp(scores, axis=0) + (counts @ true) @ w
        problem = cp.Problem(cp.Minimize(loss + lam * cp.sum(w)))
    else:
        a, s = cp.Variable(n_weights, pos=True), cp.Variable(n_samples, pos=True)
        s_0 = cp.Variable(pos=True)
        w = cp.log(a)
        monomials: list[Any] = [cp.gmatmul((true - each).toarray(), a) for each in discrepancies]
        constraints = [
            cp.gmatmul(np.full((1, n_weights), lam), a) <= s_0,
            sum(monomials[1:], monomials[0]) <= s,
            a**-1 <= 1,
        ]
        problem = cp.Problem(cp.Minimize(s_0 * cp.gmatmul(counts[None], s)[0]), constraints)

    # The caller's certificate says more about accuracy than the solver's warning does.
    accuracy = min(tol / 10, 1e-7)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            problem.solve(cp.CLARABEL, gp=form == "posynomial", tol_gap_rel=accuracy)
        except cp.SolverError as error:
            raise RuntimeError(f"Clarabel failed on this problem. {_ADVICE}") from error
    if w.value is None or not np.isfinite(w.value).all():
        raise RuntimeError(f"Clarabel found no finite solution ({problem.status}). {_ADVICE}")
    return np.maximum(w.value, 0.0), int(problem.solver_stats.num_iters or 0)
