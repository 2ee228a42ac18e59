"""Separate 70 words by part of speech with PCA, LDA and LDML, and try 70 words not seen.

Any labelling of 70 points in 384 dimensions can be separated, so only the held-out words show
whether a method has learned anything. The parts of speech are model-labelled.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

import cvxmetric as cm

folder = Path(__file__).parent / "data"
words, X = pd.read_csv(folder / "words.csv"), np.load(folder / "word_vectors.npy").astype(float)
y, new = words["part_of_speech"].to_numpy(), words["held_out"].to_numpy()

# With more features than words, both learners need regularising.
lda = cm.solve(cm.lda(X[~new], y[~new], shrinkage="auto"))
ldml = cm.solve(cm.ldml(cm.Pairs.from_classes(X[~new], y[~new]), ridge=0.1))
print(lda, ldml, sep="\n")
metrics = {
    "PCA": cm.Metric.from_components(PCA(6, svd_solver="full").fit(X[~new]).components_),
    "LDA": lda.metric,
    "LDML": ldml.metric.truncate(6),
}

print("\nHeld-out words that 3 nearest neighbours get right, in 6 dimensions (chance is 14%):")
figure, axes = plt.subplots(
    2, 3, figsize=(13, 7.5), sharex="col", sharey="col", layout="constrained"
)
for (top, bottom), (name, metric) in zip(axes.T, metrics.items(), strict=True):
    image = metric.transform(X)
    score = KNeighborsClassifier(3).fit(image[~new], y[~new]).score(image[new], y[new])
    print(f"  {name:<6}{score:.0%}")
    cm.plot.points(X[~new], y[~new], metric=metric, ax=top).set_title(f"{name}: training words")
    cm.plot.points(X[new], y[new], metric=metric, ax=bottom).set_title(
        f"held out: {score:.0%} right"
    )
for ax in axes.flat[:-1]:
    ax.get_legend().remove()
figure.savefig("parts_of_speech.png")
