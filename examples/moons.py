"""A stump, bagging and AdaBoost on two moons, and what bagging gains at each tree depth."""

import argparse

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

import gpuboost as gb

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=1000)
parser.add_argument("--output", default="moons.png")
options = parser.parse_args()

X, y = make_moons(options.rows, noise=0.2, random_state=42)
X_test, y_test = make_moons(10 * options.rows, noise=0.2, random_state=0)

stump = gb.DecisionStumpClassifier()
models = {
    "One stump": stump,
    "50 bagged stumps": gb.BaggingClassifier(stump, n_estimators=50),
    "50 rounds of AdaBoost": gb.AdaBoostClassifier(stump, n_estimators=50),
}
figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    title = f"{name}: test accuracy {model.fit(X, y).score(X_test, y_test):.3f}"
    gb.plot.decision_boundary(model, X, y, ax).set_title(title, size=10)
    print(title)
figure.savefig(options.output)

# Bagging lowers variance. A stump has little, so its gain is near zero; deep trees have much.
print("\nDepth  One tree  50 bagged    Gain")
for depth in (1, 2, 3, 5, 8, None):
    tree = gb.DecisionTreeClassifier(max_depth=depth)
    bagged = gb.BaggingClassifier(tree, n_estimators=50)
    alone, together = (model.fit(X, y).score(X_test, y_test) for model in (tree, bagged))
    print(f"{depth or 'full':>5}  {alone:8.3f}  {together:9.3f}  {together - alone:+.3f}")
