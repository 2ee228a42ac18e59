"""Learn from judgements of which one in ten is wrong, and find the ones to check again."""

import matplotlib.pyplot as plt
import pandas as pd

import cvxmetric as cm

data = cm.datasets.make_pairs(20_000, mislabelled=0.1)
train, test = data[:15_000], data[15_000:]
fit = cm.solve(cm.ldml(train.pairs))
print(fit)

predicted = fit.metric.predict(test.A, test.B)
print(f"\nOn new pairs it agrees with {(predicted == test.similar).mean():.1%} of the judgements")
print(f"and with {(predicted == test.truly_similar).mean():.1%} of the true labels.")

suspects = pd.DataFrame(fit.suspects(limit=100)).drop(columns="rows")
suspects["wrong"] = suspects["similar"] != train.truly_similar[suspects["position"]]
print(f"\nOf the 100 most doubtful judgements, {suspects['wrong'].sum()} are indeed wrong:")
print(suspects.head().to_string(index=False))

print("\nWhat each rank costs:")
print(pd.DataFrame(fit.truncation_table()).round(4).to_string(index=False))
print(f"Rank {fit.rank_within(1e-3)} is within 0.001 of the best risk. The true rank is 5.")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
cm.plot.distances(fit, ax=left)
cm.plot.spectrum(fit, ax=right)
figure.savefig("noisy_pairs.png")
