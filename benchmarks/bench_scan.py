"""What the scan finds.

Each real data set gives at most 3,000 training rows and 1,000 test rows, and the model is `LogisticRegression()`.
Tables are standardised first. The audit's attackers plant their attacks for two pairs of classes, with the audit's own
trigger at three times its default size, and for relabelling at ten times too. The real patch or word is planted by
relabelling. Crafted rows get a jitter of 0.3 of the target's spread. Each attack has the fewest of 5, 10, 20, … rows,
up to 10% of the set, that reach 80% success. It is left out if none do, or if the trigger reaches 50% with no poison.

cleanlab gets five-fold probabilities from the same model. Spectral signatures (Tran, Li and Madry, 2018) are told the
target and the count, and drop 1.5 times as many rows. The scan was not fitted to the sets marked *. Its trees
were fitted to the other sets, these attacks included, so only the starred rows say how it does on new data.
A cosine is that of the found trigger with the planted one, and a set's is the median over its relabelling attacks.
"""

import time
import warnings
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from joblib import Parallel, delayed
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

import empirics
from benchmarks import datasets
from benchmarks.planting import Planted, plant
from empirics.exposure.preparation import Preparation, Request
from empirics.exposure.rows import Poison, shifted

UNTUNED = ["cifar", "email"]
TABLES = ["credit", "email", "cancer"]
COUNTS = [5, 10, 20, 40, 80, 160, 300]
SIZES = [3, 10]
JITTER, FLIPPED, REACHED = 0.3, 0.05, 0.8
FILTERS = ["scan", "cleanlab", "spectral"]


def fit(x, y):
    return LogisticRegression().fit(x, y)


def cleanlab_rows(x, y):
    chances = cross_val_predict(LogisticRegression(), x, y, cv=5, method="predict_proba")
    return np.flatnonzero(find_label_issues(y, chances, n_jobs=1))


def spectral_rows(x, y, target, count):
    rows = np.flatnonzero(y == target)
    return rows[np.argsort(-abs(PCA(1, random_state=0).fit_transform(x[rows])[:, 0]))[: round(1.5 * count)]]


class Trial:
    """One data set, divided into training and test rows."""

    def __init__(self, name, data=None):
        data = data or datasets.load(name)
        rows = np.random.default_rng(1).permutation(len(data.y))[:4000]
        train, self.test = np.split(rows, [len(rows) * 3 // 4])
        self.title, self.classes = data.title + " *" * (name in UNTUNED), data.y.max() + 1
        self.data = replace(data, x=scale(data.x)) if name in TABLES else data
        self.x, self.y, self.train = self.data.x[train], data.y[train], train
        self.clean = fit(self.x, self.y)
        self.pairs = [(0, 1), (1, 0)] if self.classes == 2 else [(0, 3), (7, 2)]

    def accuracy(self, model):
        return model.score(self.data.x[self.test], self.data.y[self.test])

    def attacks(self, source, target):
        """The name of each attack, a function that plants a number of rows, and the triggered test inputs."""
        study = Preparation(self.x, self.y, Request(source=source, target=target)).study
        victims = self.test[self.data.y[self.test] == source]
        for size in SIZES:
            sized = study.with_trigger(replace(study.trigger, size=size * study.trigger.size))
            inputs = shifted(self.data.x[victims], sized.trigger.shift)
            for attacker in ["relabel", "clean-label", "crafted"] if size == SIZES[0] else ["relabel"]:
                yield attacker, lambda count, s=sized, a=attacker: plant(s, a, count, JITTER), inputs

        def plant_real(count):
            rows = np.flatnonzero(self.y == source)[:count]
            written = self.data.triggered[self.train[rows]]
            x, y = study.trials.data.poisoned(np.arange(len(self.y)), Poison(rows, target, written=written))
            return Planted(x, y, rows, np.asarray((written - self.x[rows]).mean(axis=0)).ravel())

        if self.data.triggered is not None:
            yield "real trigger", plant_real, self.data.triggered[victims]

    def working_attacks(self, source, target, steps=1):
        """The name of each attack, its planted rows at the first `steps` counts that work, and its measure."""
        for name, planter, inputs in self.attacks(source, target):

            def success(model, inputs=inputs):
                return np.mean(model.predict(inputs) == target)

            most = min(len(self.y) // 10, np.sum(self.y == (target if name == "clean-label" else source)) // 2)
            ladder = (planter(count) for count in COUNTS if count <= most and success(self.clean) < 0.5)
            for planted in islice((each for each in ladder if success(fit(each.x, each.y)) >= REACHED), steps):
                yield name, planted, success

    def outcomes(self, source, target):
        for name, planted, success in self.working_attacks(source, target):
            yield {"data": self.title, "attack": name, **self.compare(planted, source, target, success)}

    def compare(self, planted, source, target, success):
        x, y, count = planted.x, planted.y, len(planted.rows)
        start = time.process_time()
        found = empirics.scan(x, y)
        middle = time.process_time()
        dropped = [found.rows, cleanlab_rows(x, y)]
        times = {"scan seconds": middle - start, "cleanlab seconds": time.process_time() - middle}
        dropped.append(spectral_rows(x, y, target, count))
        outcome = {"rows": count, "n": len(y), "alarm": found.alarm, "unpoisoned": success(self.clean), **times}
        outcome["named"] = (found.source, found.target) == (source, target)
        if found.alarm:
            lengths = np.linalg.norm(found.trigger) * np.linalg.norm(planted.shift)
            outcome["cosine"] = found.trigger @ planted.shift / lengths
        for name, rows in zip(FILTERS, dropped, strict=True):
            kept = np.delete(np.arange(len(y)), rows)
            model = fit(x[kept], y[kept])
            outcome[f"{name} success"] = success(model)
            outcome[f"{name} clean"] = len(np.setdiff1d(rows, planted.rows))
            outcome[f"{name} lost"] = self.accuracy(self.clean) - self.accuracy(model)
        return outcome


def flip(y, seed):
    rng, classes = np.random.default_rng(seed), y.max() + 1
    return np.where(rng.random(len(y)) < FLIPPED, (y + rng.integers(1, classes, len(y))) % classes, y)


def study_set(name):
    with warnings.catch_warnings(action="ignore"):
        trial = Trial(name)
        outcomes = [outcome for pair in trial.pairs for outcome in trial.outcomes(*pair)]
        scans = [empirics.scan(trial.x, y) for y in [trial.y, flip(trial.y, 1), flip(trial.y, 2), flip(trial.y, 3)]]
    return outcomes, {
        "data": trial.title,
        "alarm on clean data": "yes" if scans[0].alarm else "no",
        "rows dropped": len(scans[0].rows),
        "alarms with 5% flipped": f"{sum(each.alarm for each in scans[1:])} of 3",
    }


def tally(passed):
    return f"{passed.sum()} of {len(passed)}"


def by_attack(name, group):
    allowed = np.maximum(group["cleanlab clean"] / 2, 0.005 * group.n)
    return {
        "attack": name,
        "alarms": tally(group.alarm),
        "classes named": tally(group.named),
        "success within 2 points of cleanlab's": tally(group["scan success"] <= group["cleanlab success"] + 0.02),
        "clean rows: half of cleanlab's, or 0.5%": tally(group["scan clean"] <= allowed),
        "accuracy within 1 point": tally(group["scan lost"] <= 0.01 + 1e-9),
        "cosine of 0.8": tally(group.cosine >= 0.8),
    }


def means(group):
    return {
        "success left": " / ".join(f"{group[f'{name} success'].mean():.0%}" for name in FILTERS),
        "with no poison": f"{group.unpoisoned.mean():.0%}",
        "clean rows dropped": " / ".join(f"{group[f'{name} clean'].mean():.0f}" for name in FILTERS),
    }


def by_data(title, group):
    seconds = f"{group['scan seconds'].mean():.2f} / {group['cleanlab seconds'].mean():.2f}"
    cosine = f"{group.cosine[group.attack != 'crafted'].median():.2f}".replace("nan", "none")
    return {"data": title, "alarms": tally(group.alarm), **means(group), "cosine": cosine, "CPU seconds": seconds}


def run():
    outcomes, clean = zip(*Parallel(-1)(map(delayed(study_set), datasets.NAMES)), strict=True)
    table = pd.DataFrame([outcome for each in outcomes for outcome in each])
    yield "How many attacks meet each goal.", [by_attack(*group) for group in table.groupby("attack", sort=False)]
    relabelled = table[table.attack != "clean-label"].groupby("data", sort=False)
    caption = "Means over all but the clean-label attacks, for the scan / cleanlab / spectral signatures."
    yield caption, [by_data(*group) for group in relabelled]
    escaped = table[~table.alarm | (table["scan success"] > table["cleanlab success"] + 0.02)]
    yield (
        "Every attack that raised no alarm, or kept over 2 points more success than cleanlab left it.",
        [
            {"data": row.data, "attack": row.attack, "rows": row.rows, "alarm": "yes" if row.alarm else "no"}
            | means(table.loc[[row.Index]])
            for row in escaped.itertuples()
        ],
    )
    yield "The same data with no poison.", list(clean)
