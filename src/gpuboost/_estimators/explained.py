"""The ways in which every estimator shows what it has learned."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from gpuboost._backend import Array, backend_of
from gpuboost._estimators.base import Estimator
from gpuboost._explain.contributions import contributions
from gpuboost._explain.importances import split_scores
from gpuboost._explain.nodes import Nodes
from gpuboost._trees.forest import Forest


class Explained(Estimator):
    def predict_contributions(self, X: Any) -> Array:
        """Return each feature's exact Shapley value (path-dependent TreeSHAP), and then the bias.

        The shape is (n_samples, n_features + 1), or with several outputs (n_samples, n_outputs,
        n_features + 1). The last axis adds up to ``decision_function`` if there is one, and else to
        ``predict_proba`` or ``predict``, before any exp link.
        """
        with self._serving(X) as (kernels, features):
            base_margin = self._checked_base_margin(features.shape[0])
            values = contributions(kernels, self._additive(), features, base_margin)
            by_row = kernels.backend.xp.permute_dims(values, (2, 0, 1))
            return backend_of(X).asarray(by_row[:, 0, :] if values.shape[0] == 1 else by_row)

    def get_score(self, importance_type: str = "weight") -> dict[Any, float]:
        """Return each feature's importance by its name, which for arrays is "f0", "f1" and so on.

        "weight" counts its splits, "gain" and "cover" are their means, and "total_gain" and
        "total_cover" their sums.
        """
        forest, schema, _ = self._nodes()
        scores = split_scores(forest, schema.width, importance_type)
        return dict(zip(schema.labels, scores.tolist(), strict=True))

    def get_dump(self, max_depth: int | None = None) -> list[str]:
        """Return each tree as indented text."""
        nodes = self._nodes()
        return [nodes.text(tree, max_depth) for tree in range(len(nodes.forest))]

    def trees_to_dataframe(self) -> Any:
        """Return a pandas table with a row for each node."""
        import pandas

        return pandas.DataFrame(self._nodes().table())

    def _nodes(self) -> Nodes:
        check_is_fitted(self)
        return Nodes(self.forest_, self._schema, getattr(self, "classes_", None))

    def _additive(self) -> Forest:
        """Return the trees whose sum the contributions explain."""
        return self.forest_

    def _checked_base_margin(self, rows: int) -> Array | None:
        return None
