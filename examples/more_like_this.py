"""Find which features someone attends to, from answers to "is x more like y or like z?"."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cvxmetric as cm

rng = np.random.default_rng(0)
items = pd.DataFrame(rng.standard_normal((200, 4)), columns=["colour", "shape", "size", "price"])

# A simulated judge, who ignores price and sometimes slips.
judge = cm.Metric(np.diag([4.0, 1.0, 0.25, 0.0]), feature_names=list(items))
x, y, z = np.array([rng.choice(len(items), 3, replace=False) for _ in range(3000)]).T
to_y, to_z = (judge.squared_distance(items.iloc[x], items.iloc[other]) for other in (y, z))
chose_y = to_y + rng.logistic(size=len(x)) < to_z
answers = np.where(chose_y, [x, y, z], [x, z, y]).T

fit = cm.solve(cm.ranking(cm.Triplets.from_indices(items, answers), structure="diagonal"))
print(fit)
weights = {
    "true weight": judge.feature_weights,
    "learned weight": fit.metric.feature_weights,
    "variance, 1 / weight": fit.metric.feature_variances,
}
print(pd.DataFrame(weights).round(3))

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
cm.plot.feature_weights(fit, ax=left).set_title("The learned weights")
cm.plot.unit_ball(fit, features=("colour", "shape"), ax=middle).set_title("Their unit ball")
cm.plot.minkowski_balls(ax=right).set_title("Fixed distances weigh features alike")
figure.savefig("more_like_this.png")
