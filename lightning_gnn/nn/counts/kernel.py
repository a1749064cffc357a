"""Ridge regression on the min-max similarity of subtree counts."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightning_gnn.nn.counts.table import Rows, Table

MOST_GRAPHS = 8000  # time is cubic in their number, so a larger table goes without
TUNED_ON = 1500  # so many graphs choose the penalty
PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


@dataclass(frozen=True, eq=False)
class Kernel:
    mean: np.ndarray  # [K]
    coefficients: np.ndarray  # [n, K]

    @classmethod
    def fit(cls, table: Table, labels: np.ndarray, seed: int) -> tuple["Kernel", np.ndarray]:
        """Also gives each graph's prediction by all the others [n, K]."""
        mean = labels.mean(0)
        y = torch.from_numpy(labels - mean)
        gram = torch.cat([_kernel(table, *block) for block in table.similarities(table.own)]).double()
        gram.diagonal().add_(_penalty(gram[:TUNED_ON, :TUNED_ON], y[:TUNED_ON]))  # rows are in the order of a hash
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        coefficients = inverse @ y
        return cls(mean, coefficients.numpy()), labels - (coefficients / inverse.diagonal()[:, None]).numpy()

    def predict(self, table: Table, rows: Rows) -> np.ndarray:
        """[B, K]."""
        return np.concatenate([self.predict_block(table, *block) for block in table.similarities(rows)])

    def predict_block(self, table: Table, rows: Rows, similarity: Tensor) -> np.ndarray:
        """[b, K], given the `similarity` [b, n] of the rows to the table's."""
        return (_kernel(table, rows, similarity).double() @ torch.from_numpy(self.coefficients)).numpy() + self.mean


def _kernel(table: Table, rows: Rows, similarity: Tensor) -> Tensor:
    """With a context, it also acts alone and together with the structure."""
    if not (width := rows.context.shape[1]):
        return similarity
    distance = torch.cdist(torch.from_numpy(rows.context).double(), torch.from_numpy(table.own.context).double())
    near = distance.square_().div_(-2 * width).exp_()
    return (similarity + near + similarity * near) / 3


def _penalty(gram: Tensor, y: Tensor) -> float:
    """The one with the least leave-one-out error."""
    values, vectors = torch.linalg.eigh(gram)
    rotated, squares = vectors.T @ y, vectors.square()

    def error(penalty: float) -> float:
        shrink = 1 / (values + penalty)
        return float((vectors @ (rotated * shrink[:, None]) / (squares @ shrink)[:, None]).square().sum())

    return min(PENALTIES, key=error)
