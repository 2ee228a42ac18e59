"""Put what you know about the features into the problem, and see what it costs."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import cvxmetric as cm

table = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv")
X = table[["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]].dropna()
pairs = cm.Pairs.from_classes(X, table["species"][X.index], n_pairs=600)


def rules(M, tau):
    """CVXPY constraints, in the features' own units."""
    return [
        M[0, 0] == M[1, 1],  # a millimetre of bill counts the same in length and in depth
        M[2, :2] == 0,  # the flipper is judged apart from the bill
        15**2 * M[2, 2] >= tau,  # 15 mm of flipper is enough to make a pair far
    ]


fits = {
    "Free": cm.solve(cm.ldml(pairs)),
    "Constrained": cm.solve(cm.ldml(pairs, constraints=rules)),
}
figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
for ax, (title, fit) in zip(axes, fits.items(), strict=True):
    print(title, fit, sep="\n")
    cm.plot.matrix(fit, ax=ax).set_title(f"{title}: risk {fit.certificate.objective:.3f}")
figure.savefig("own_constraints.png")
