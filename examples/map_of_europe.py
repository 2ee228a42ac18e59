"""Draw a map from road distances alone, and add a city to it afterwards."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import cvxmetric as cm

roads = pd.read_csv(Path(__file__).parent / "data" / "eurodist.csv", index_col=0)
others = roads.drop(index="Madrid", columns="Madrid")

# Roads bend, so no map has exactly these distances. The solve warns of that.
fit = cm.solve(cm.mds(others))
print(fit)

madrid = fit.place(roads.loc["Madrid"].drop("Madrid"))
print(f"\nMadrid belongs at {madrid.round()} km.")

figure, (left, right) = plt.subplots(
    1, 2, figsize=(12, 6), width_ratios=[3, 2], layout="constrained"
)
cm.plot.embedding(fit, ax=left)
left.plot(*madrid, "*", color="#D55E00", markersize=12, label="Madrid, placed afterwards")
left.legend(loc="upper left")
cm.plot.shepard(fit, ax=right)
figure.savefig("map_of_europe.png")
