"""Compare scaling each column with learning a metric, on clean data and on two pitfalls.

Gross outliers defeat the learners as surely as the z-score, so clean them first. Collinear columns
do most harm to the inverse covariance, which magnifies the noise between them.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import RobustScaler

import cvxmetric as cm

table = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv")
X = table[["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]].dropna()
species = table["species"][X.index]

# A few bills recorded in micrometres stretch that column's scale, and so silence the column.
outliers = X.copy()
outliers.loc[X.index[::100], "bill_length_mm"] *= 1000

# Thirty more weighings say nothing new, but scaling gives each as much say as the bill.
rng = np.random.default_rng(0)
weighings = {f"mass_{k}": X["body_mass_g"] + rng.normal(0, 50, len(X)) for k in range(30)}

tables = {"as measured": X, "outliers": outliers, "collinear": X.assign(**weighings)}
names = ["euclidean", "z-score", "min-max", "mahalanobis", "lda", "ldml"]
methods = {name: name for name in names} | {"quartile scaling": RobustScaler()}
scores = {
    title: cm.compare(features, species, methods=methods, folds=3)["accuracy"]
    for title, features in tables.items()
}
print("Cross-validated accuracy of 3 nearest neighbours:")
print(pd.DataFrame(scores).loc[list(methods)].to_string(float_format="{:.1%}".format))
