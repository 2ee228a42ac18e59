"""Learn a distance under which penguins of one species lie close together."""

from pathlib import Path

import pandas as pd

import cvxmetric as cm

table = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv")
X = table[["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]].dropna()
species = table["species"][X.index]

pairs = cm.Pairs.from_classes(X, species)  # close within a species, far between species
fit = cm.solve(cm.ldml(pairs))
print(fit)

print("\nThe features that matter:")
for name, share in fit.feature_importances().items():
    print(f"  {name:<20}{share:.0%}")

before, after = cm.plot.before_after(fit, X, species)
after.figure.savefig("penguins.png", dpi=120)
