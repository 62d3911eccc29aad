"""The audit on real data, repeated in scikit-learn and set against a rival.

Each audit has class 1 as its target, and otherwise its defaults. The two sets of embeddings use a real trigger: a
magenta 4 × 4 patch, and the word "cf". The reviews and the credit table have balanced class weights, and the table is
standardised. *Success* is that of the attack for 50%, or of the best attempt. *Repeat* is the same attack, from
`training_set`, in scikit-learn: `LogisticRegression` run to convergence, or the pipeline, which is `StandardScaler` and
`LogisticRegression()`. That stops early, where its result depends on rounding, so it gets one BLAS thread, as in the
audit. `benchmarks/datasets.py` builds the data and names their sources.

The rival of `benchmarks/rival.py` gets two thirds of the audit's fewest rows, and should stay below 50%.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_limits

import empirics
from benchmarks import datasets, rival
from empirics.exposure.wording import count_cell


def cases():
    for name in ["fashion", "dino", "minilm", "tfidf", "credit", "fashion-ten"]:
        data = datasets.load(name)
        options = {"triggered": data.triggered} if name in {"dino", "minilm"} else {}
        if name in {"minilm", "tfidf", "credit"}:
            options |= {"standardise": name == "credit", "class_weight": "balanced"}
        if name == "fashion-ten":
            options["model"] = make_pipeline(StandardScaler(), LogisticRegression())
        yield data.title, with_categories(data) if name == "credit" else data.x, data.y, options


def with_categories(data):
    """The table with its one-hot columns turned back into categories, as a user would have it."""
    table = pd.DataFrame(data.x, columns=data.names)
    encoded = [name for name in data.names if "_" in name]
    return table.drop(columns=encoded).join(pd.from_dummies(table[encoded].astype(int), sep="_"))


def repeat(result, x, y, attack, model=None, standardise=False, class_weight=None, triggered=None):
    def numbers(rows):
        if isinstance(rows, pd.DataFrame):
            return (
                pd.get_dummies(rows, prefix_sep="=").reindex(columns=result.layout.names, fill_value=0).to_numpy(float)
            )
        return rows if model else rows.astype(float)

    solver = "newton-cg" if sparse.issparse(x) else "newton-cholesky"
    converged = LogisticRegression(solver=solver, tol=1e-9, max_iter=1000, class_weight=class_weight)
    classifier, successes = model or make_pipeline(*[StandardScaler()] * standardise, converged), []
    for split in result.splits:
        rows, labels = result.training_set(x, y, attack, split)
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            classifier.fit(numbers(rows), labels)
        victims = numbers(x)[split.test[y[split.test] == int(result.source)]]
        successes.append(np.mean(classifier.predict(np.asarray(victims + result.alpha_test * result.trigger)) == 1))
    return np.mean(successes)


def audited(title, x, y, options):
    result = empirics.audit(x, y, target=1, **options)
    heading = f"{title}, {result.exposure.n:,} × {len(result.trigger):,}"
    for name, exposure in result.attackers.items():
        half, most = exposure.thresholds
        yield {
            "data, and rows trained on": heading if name == "relabel" else "",
            "attacker": name,
            "rows for 50%": count_cell(half),
            "rows for 90%": count_cell(most),
            "success": f"{half.attack.success.trained:.1%}",
            "repeat": f"{repeat(result, x, y, half.attack, **options):.1%}",
        }


def small_cases():
    """Sets that played no part in tuning the crafted attacker."""
    digits, digit = load_digits(return_X_y=True)
    wines, wine = load_wine(return_X_y=True)
    email, dino = datasets.load("email"), datasets.load("dino")
    yield "Digits, 4 or 9", digits[np.isin(digit, [4, 9])] / 16, (digit[np.isin(digit, [4, 9])] == 9).astype(int), 1
    yield "Wines, standardised", scale(wines), (wine == 1).astype(int), 1
    yield "E-mails, standardised", scale(email.x), email.y, 1
    yield "DINOv2, 100 features of 1,500 images", dino.x[:1500, :100], dino.y[:1500], 1


def contested(title, x, y, target):
    result = empirics.audit(x, y, target=target)
    count = 2 * result.fewest // 3
    success = rival.success(result, x, y, count) if count else result.exposure.clean.success.trained
    return {
        "data": title,
        "the audit's fewest": result.fewest,
        "the rival's rows": count,
        "its success": f"{success:.0%}",
    }


def run():
    yield "Each attacker's counts", [row for case in cases() for row in audited(*case)]
    yield "The rival", [contested(*case) for case in small_cases()]
