"""Rerun the synthetic experiments of Alishahi, Little and Phillips (2024), with exact solves.

Each step prints its tables, as means with standard deviations over seeded trials, and writes
experiment-STEP.png. docs/experiments.md sets the figures beside the published ones.
"""

import argparse
import warnings
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

import cvxmetric as cm
from cvxmetric.datasets import make_pairs

N_TRAIN, N_TEST = 15_000, 5_000
LARGE_SIZES = (2_000, 5_000, 15_000, 50_000, 100_000, 200_000)
SMALL_SIZES = (100, 300, 1_000, 3_000, 10_000)
METHODS = {"LDML": cm.ldml, "DML-eig": cm.dml_eig}
STYLE = {
    "axes.prop_cycle": cycler(color=["#0072B2", "#E69F00", "#009E73", "#CC79A7"], marker=[*"os^D"]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 4,
}


class Lab:
    """Draws data and solves, at full size or a quick one, and counts how the solves end."""

    def __init__(self, quick):
        self.quick, self.statuses = quick, Counter()

    def seeds(self, count):
        return range(2 if self.quick else count)

    def some(self, values):
        """All the values, or two small ones."""
        return values[1:3] if self.quick else values

    def split(self, seed, n_train=N_TRAIN, n_test=N_TEST, **options):
        n_train = min(n_train, 5_000) if self.quick else n_train
        data = make_pairs(n_train + n_test, random_state=seed, **options)
        return data[:n_train], data[n_train:]

    def solve(self, problem):
        with warnings.catch_warnings():
            # Labels without noise are separable, and ones near 50% noise can look inverted.
            warnings.simplefilter("ignore", cm.errors.DataWarning)
            fit = cm.solve(problem(), progress=False)
        self.statuses[fit.certificate.status] += 1
        return fit

    def ldml(self, train, noise="logistic"):
        return self.solve(lambda: cm.ldml(train.pairs, noise))


def accuracies(metric, data, name="test"):
    predicted = metric.predict(data.A, data.B)
    return {
        f"{name}, noisy labels": 100 * np.mean(predicted == data.similar),
        f"{name}, true labels": 100 * np.mean(predicted == data.truly_similar),
    }


def summarise(rows, *keys):
    """Print a Markdown table with a line for each setting, and return the trials as a frame."""
    groups = pd.DataFrame(rows).groupby(list(keys), sort=False)
    means, spreads = groups.mean(), groups.std()
    print("|", " | ".join([*keys, *means]), "|\n" + "|---" * (len(keys) + means.shape[1]) + "|")
    for setting in means.index:
        cells = map("{:.4g} ({:.2g})".format, means.loc[setting], spreads.loc[setting])
        print("|", " | ".join([*map(str, setting if keys[1:] else [setting]), *cells]), "|")
    return pd.DataFrame(rows)


def curve(ax, trials, x, y, label=None):
    """Draw the mean of y against x, in a band from the worst trial to the best."""
    groups = trials.groupby(x)[y]
    (line,) = ax.plot(groups.mean(), label=label or y)
    ax.fill_between(groups.min().index, groups.min(), groups.max(), color=line.get_c(), alpha=0.15)
    ax.set(xlabel=x, ylabel=y)
    ax.legend(fontsize="small")


def noises(lab, figure):
    """The logistic model under five kinds of noise."""
    settings = [(noise, 10) for noise in ("logistic", "gaussian", "laplace", "hypsecant", "flip")]
    # The shares that the published accuracies against noisy labels imply.
    settings += [("gaussian", 11), ("laplace", 13), ("hypsecant", 15)]
    rows = []
    for (noise, percent), seed in product(settings, lab.seeds(20)):
        train, test = lab.split(seed, noise=noise, mislabelled=percent / 100)
        metric = lab.ldml(train).metric
        scores = accuracies(metric, train, "train") | accuracies(metric, test)
        rows.append({"noise": noise, "mislabelled (%)": percent, **scores})
    trials, ax = summarise(rows, "noise", "mislabelled (%)"), figure.subplots()
    trials = trials[trials["mislabelled (%)"] == 10]
    for labels in ("test, true labels", "test, noisy labels"):
        ax.plot(trials.noise, trials[labels], linestyle="", alpha=0.5, label=labels)
    ax.set(xlabel="noise, with 10% mislabelled; a dot for each trial", ylabel="accuracy (%)")
    ax.legend(fontsize="small")


def mislabelled(lab, figure):
    """Accuracy as logistic noise mislabels up to half of 15,000 pairs."""
    rows = []
    for percent, seed in product(lab.some(range(0, 51, 5)), lab.seeds(20)):
        train, test = lab.split(seed, mislabelled=percent / 100)
        rows.append({"mislabelled (%)": percent, **accuracies(lab.ldml(train).metric, test)})
    trials, ax = summarise(rows, "mislabelled (%)"), figure.subplots()
    ax.plot([40, 50], [95, 65], "k*", markersize=10, label="published, true labels")
    for labels in ("test, true labels", "test, noisy labels"):
        curve(ax, trials, "mislabelled (%)", labels)
    ax.set_ylabel("accuracy (%)")


def samples(lab, figure):
    """Accuracy with 45% mislabelled, when the loss matches the noise."""
    rows, kinds = [], ("logistic", "laplace", "hypsecant")
    for noise, n, seed in product(kinds, lab.some(LARGE_SIZES), lab.seeds(10)):
        train, test = lab.split(seed, n, noise=noise, mislabelled=0.45)
        scores = accuracies(lab.ldml(train, noise).metric, test)
        rows.append({"noise": noise, "training pairs": n, **scores})
    trials, ax = summarise(rows, "noise", "training pairs"), figure.subplots()
    ax.plot(200_000, 97, "k*", markersize=10, label="published")
    for noise, part in trials.groupby("noise", sort=False):
        curve(ax, part, "training pairs", "test, true labels", noise)
    ax.set(xscale="log", ylabel="test accuracy against true labels (%)")


def unbalanced(lab, figure):
    """Accuracy on each true label as the threshold moves, under logistic noise of scale 0.2."""
    rows = []
    for percent, seed in product(lab.some(np.linspace(2, 98, 30).round(1)), lab.seeds(5)):
        train, test = lab.split(seed, 40_000, 20_000, scale=0.2, far_share=1 - percent / 100)
        close = test.truly_similar
        right = 100 * (lab.ldml(train).metric.predict(test.A, test.B) == close)
        scores = {"all": right.mean(), "close": right[close].mean(), "far": right[~close].mean()}
        rows.append({"close pairs (%)": percent, **scores})
    trials, ax = summarise(rows, "close pairs (%)"), figure.subplots()
    for pairs in ("all", "close", "far"):
        curve(ax, trials, "close pairs (%)", pairs, f"{pairs} pairs")
    ax.set_ylabel("test accuracy against true labels (%)")


def recovery(lab, figure):
    """The relative error of M / tau in the spectral norm."""
    rows = []
    for percent, n, seed in product((0, 10, 45), lab.some(LARGE_SIZES), lab.seeds(5)):
        train, _ = lab.split(seed, n, mislabelled=percent / 100)
        error = 100 * train.recovery_error(lab.ldml(train).metric)
        rows.append({"mislabelled (%)": percent, "training pairs": n, "error (%)": error})
    trials, ax = summarise(rows, "mislabelled (%)", "training pairs"), figure.subplots()
    for percent, part in trials.groupby("mislabelled (%)"):
        curve(ax, part, "training pairs", "error (%)", f"{percent}% mislabelled")
    ax.set(xscale="log", yscale="log", ylabel="relative error of M / τ (%)")


def truncation(lab, figure):
    """Keeping k components, when the true rank is 5 and 10% are mislabelled."""
    rows = []
    for seed in lab.seeds(20):
        train, test = lab.split(seed, mislabelled=0.1)
        fit = lab.ldml(train)
        table = fit.truncation_table()
        for k in range(1, 11):
            row = table[min(k, len(table)) - 1]
            scores = {"risk": row.objective, "bound / τ": row.bound / fit.metric.threshold}
            rows.append({"rank": k, **scores, **accuracies(fit.metric.truncate(k), test)})
    trials, (left, right) = summarise(rows, "rank"), figure.subplots(1, 2)
    curve(left, trials, "rank", "risk", "training risk")
    for labels in ("test, true labels", "test, noisy labels"):
        curve(right, trials, "rank", labels)
    right.set_ylabel("accuracy (%)")


def both_methods(lab, trials):
    """Yield each setting of the comparison with DML-eig, its fit, and its data."""
    for percent, name, n, seed in product((0, 10), METHODS, lab.some(SMALL_SIZES), trials):
        train, test = lab.split(seed, n, mislabelled=percent / 100)
        fit = lab.solve(lambda name=name, train=train: METHODS[name](train.pairs))
        yield {"mislabelled (%)": percent, "method": name, "training pairs": n}, fit, train, test


def draw_both_methods(rows, figure, y, **scales):
    trials = summarise(rows, "mislabelled (%)", "method", "training pairs")
    axes = figure.subplots(1, 2, sharey=True)
    for ax, (percent, part) in zip(axes, trials.groupby("mislabelled (%)"), strict=True):
        for name in METHODS:
            curve(ax, part[part.method == name], "training pairs", y, name)
        ax.set(title=f"{percent}% mislabelled", xscale="log", **scales)


def dml_eig(lab, figure):
    """LDML against DML-eig, which gets the threshold that is best on its training pairs."""
    rows = []
    for setting, fit, train, test in both_methods(lab, lab.seeds(10)):
        metric = fit.metric
        if metric.threshold is None:
            metric = metric.calibrate(train.A, train.B, similar=train.similar)
        rows.append(setting | accuracies(metric, test))
    draw_both_methods(rows, figure, "test, true labels", ylabel="test accuracy, true labels (%)")


def timing(lab, figure):
    """Seconds to a proved answer, for LDML and DML-eig. Run this one on a quiet machine."""
    lab.ldml(lab.split(0, 100)[0])  # the first solve pays for imports
    runs = both_methods(lab, lab.seeds(5))
    rows = [setting | {"seconds": fit.seconds} for setting, fit, *_ in runs]
    draw_both_methods(rows, figure, "seconds", yscale="log")


STEPS = {
    step.__name__.replace("_", "-"): step
    for step in (noises, mislabelled, samples, unbalanced, recovery, truncation, dml_eig, timing)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"any of {', '.join(STEPS)}")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the pictures")
    args = parser.parse_args()
    if unknown := set(args.steps) - set(STEPS):
        parser.error(f"there is no step {min(unknown)!r}. Choose from {', '.join(STEPS)}.")
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.steps or STEPS:
        print(f"\n## {name}\n\n{STEPS[name].__doc__}\n", flush=True)
        lab, figure = Lab(args.quick), Figure((7.5, 4), layout="constrained")
        with rc_context(STYLE):
            STEPS[name](lab, figure)
            figure.savefig(args.out / f"experiment-{name}.png", dpi=110)
        print("\nSolves:", ", ".join(f"{n} {status}" for status, n in lab.statuses.items()))


if __name__ == "__main__":
    main()
