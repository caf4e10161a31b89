"""Train on the handwritten digits that scikit-learn ships, and print the score and the time."""

import time

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gpuboost as gb

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

for attempt in ("First fit, which compiles the kernels once after installation", "Second fit"):
    start = time.perf_counter()
    model = gb.GBDTClassifier(n_estimators=100, max_depth=4).fit(X_train, y_train)
    print(f"{attempt}: {time.perf_counter() - start:.2f} s")
print(f"Test accuracy: {model.score(X_test, y_test):.3f}")
