"""Microseconds for A h on a batch of each dataset, in each way that torch offers, on the GPU if there is one.

python -m benchmarks.sparse_products [DATASET ...]
"""

import sys

import torch
from torch.utils.benchmark import Timer

from lightning_gnn import GraphDataModule
from registry.batch.linear import scatter_rows, sum_rows

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def microseconds(product, *arguments):
    product(*arguments)
    return Timer("product(*arguments)", globals=locals()).blocked_autorange().median * 1e6


if __name__ == "__main__":
    for dataset in sys.argv[1:] or ["NCI1", "DD", "REDDIT-BINARY"]:
        graphs = next(iter(GraphDataModule(dataset, batch_size=32).train_dataloader())).graphs.to(DEVICE)
        edges, h = graphs.adjacency.sparse, torch.rand(len(graphs.x), 32, device=DEVICE)
        matrix = torch.sparse_csr_tensor(edges.rowptr, edges.source, h.new_ones(len(edges.source)), (len(h), len(h)))
        times = {
            "embedding_bag": microseconds(sum_rows, h, edges.source, edges.rowptr),
            "compiled scatter": microseconds(torch.compile(scatter_rows, dynamic=False), h, edges.source, edges.rowptr),
            "CSR": microseconds(torch.matmul, matrix, h),
        }
        print(dataset, DEVICE, *(f"{name} {time:.0f}" for name, time in times.items()), sep="  ")
