"""A random forest on subtree counts. scikit-learn grows it, and it is kept as arrays, which a checkpoint can hold."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, hstack

from lightning_gnn.nn.counts.table import Rows, Table

TREES = 256
TOKENS = 4096  # the most that it looks at: the commonest, if three graphs have them
LEAF_VALUES = 100_000  # about the most in a tree, which bounds its size for any number of graphs and outputs
STRIDE = 6  # levels between the looks at which graphs have reached a leaf


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees' S splits and L leaves, end to end. A child below 0 is the leaf of that index, from the end."""

    tokens: np.ndarray  # []: how many it looks at; the context's columns follow them
    roots: np.ndarray  # int32 [TREES]
    feature: np.ndarray  # int32 [S]
    threshold: np.ndarray  # float32 [S]
    children: np.ndarray  # int32 [S, 2]
    leaves: np.ndarray  # float16 [L, K]

    @classmethod
    def fit(cls, table: Table, labels: np.ndarray, seed: int) -> tuple["Forest", np.ndarray]:
        """Also gives each graph's prediction by the trees that never saw it [n, K]."""
        from sklearn.ensemble import ExtraTreesRegressor  # on yes-or-no features, a quicker random forest

        tokens = min(TOKENS, max(1, int((np.bincount(table.indices) >= 3).sum())))
        forest = ExtraTreesRegressor(
            TREES,
            max_features="sqrt",
            min_samples_leaf=math.ceil(labels.size / LEAF_VALUES),
            bootstrap=True,
            oob_score=True,
            n_jobs=torch.get_num_threads(),
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore"):  # about the shape of one column, and the score of a few graphs
            forest.fit(_inputs(table.own, tokens).tocsc(), labels)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        starts = np.cumsum([0, *(tree.node_count for tree in trees)])
        split = np.concatenate([tree.children_left >= 0 for tree in trees])
        place = np.where(split, split.cumsum() - 1, (~split).cumsum() - 1 - (~split).sum()).astype(np.int32)
        children = [np.stack([t.children_left, t.children_right], 1) + s for t, s in zip(trees, starts, strict=False)]
        return cls(
            np.array(tokens),
            place[starts[:-1]],
            np.concatenate([tree.feature for tree in trees], dtype=np.int32)[split],
            np.concatenate([tree.threshold for tree in trees], dtype=np.float32)[split],
            place[np.concatenate(children)[split]],
            np.concatenate([tree.value[tree.children_left < 0, :, 0] for tree in trees], dtype=np.float16),
        ), forest.oob_prediction_.reshape(labels.shape)

    def predict(self, table: Table, rows: Rows) -> np.ndarray:
        """[B, K]. All graphs go down all trees at once, tree by tree in memory, so that each stays in the cache."""
        x = _inputs(rows, int(self.tokens))
        has_context = rows.context.shape[1] > 0
        x = (x if has_context else x.astype(bool)).toarray()  # a token is there or not, which needs no threshold
        feature, threshold, children = self._with_leaves
        ends = self.roots.repeat(len(x))
        walking = np.arange(len(ends))
        nodes, offsets = ends, walking % len(x) * x.shape[1]
        while len(walking):
            for _ in range(STRIDE):
                values = x.take(offsets + feature.take(nodes))
                nodes = children.take(2 * nodes + (values > threshold.take(nodes) if has_context else values))
            ends[walking], on = nodes, np.flatnonzero(nodes >= 0)
            walking, nodes, offsets = walking.take(on), nodes.take(on), offsets.take(on)
        return self.leaves.take(ends, 0).reshape(len(self.roots), len(x), -1).mean(0, dtype=np.float64)

    @cached_property
    def _with_leaves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`feature`, `threshold` and the flat `children`, followed by the leaves as splits that lead to themselves."""
        count = len(self.leaves)
        children = np.concatenate([self.children.ravel(), np.arange(-count, 0, dtype=np.int32).repeat(2)])
        return np.pad(self.feature, (0, count)), np.pad(self.threshold, (0, count)), children


def _inputs(rows: Rows, tokens: int) -> csr_array:
    return hstack([rows.matrix[:, :tokens], csr_array(rows.context)], "csr", np.float32)
