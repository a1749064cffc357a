"""Node-classification graphs whose labels come from planted motifs, after Ying et al. (2019)."""

import random
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:  # both are slow to import, and most runs need only the names in NODE_SETS
    import networkx as nx
    from torch_geometric.data import Data

MOTIFS = 80
FEATURES = 10


def ba_shapes(seed: int) -> "Data":
    """Houses on a Barabási-Albert graph. Classes: base, a house's middle, its bottom, its top."""
    import networkx as nx

    rng = random.Random(seed)
    house = nx.Graph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 4), (1, 4)])
    return _plant(nx.barabasi_albert_graph(300, 5, seed=rng), house, [1, 1, 2, 2, 3], rng)


def ba_community(seed: int) -> "Data":
    """Two BA-Shapes graphs joined at random, and told apart by the first two features. Eight classes."""
    from torch_geometric.data import Data
    from torch_geometric.utils import to_undirected

    first, second = ba_shapes(2 * seed), ba_shapes(2 * seed + 1)
    size = len(first.y)
    generator = torch.Generator().manual_seed(seed)
    bridges = torch.randint(size, (2, 350), generator=generator) + torch.tensor([[0], [size]])
    x = torch.randn(2 * size, FEATURES, generator=generator)
    x[:, :2] = x[:, :2] / 2 + torch.tensor([-1.0, 1.0]).repeat_interleave(size)[:, None]
    return Data(
        x=x,
        edge_index=to_undirected(torch.cat([first.edge_index, second.edge_index + size, bridges], dim=1)),
        y=torch.cat([first.y, second.y + 4]),
        motif=torch.cat([first.motif, torch.where(second.motif < 0, -1, second.motif + MOTIFS)]),
    )


def tree_cycles(seed: int) -> "Data":
    """Six-node cycles on a binary tree. Classes: tree, cycle."""
    import networkx as nx

    return _plant(nx.balanced_tree(2, 8), nx.cycle_graph(6), [1] * 6, random.Random(seed))


def tree_grid(seed: int) -> "Data":
    """3 × 3 grids on a binary tree. Classes: tree, grid."""
    import networkx as nx

    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3))
    return _plant(nx.balanced_tree(2, 8), grid, [1] * 9, random.Random(seed))


def _plant(base: "nx.Graph", motif: "nx.Graph", roles: list[int], rng: random.Random) -> "Data":
    """Hang copies of `motif` on `base` by their first node, then add 1% more edges at random."""
    from torch_geometric.data import Data
    from torch_geometric.utils import to_undirected

    edges = list(base.edges)
    for copy, host in enumerate(rng.sample(range(len(base)), MOTIFS)):
        first = len(base) + copy * len(motif)
        edges += [(host, first), *((first + u, first + v) for u, v in motif.edges)]
    size = len(base) + MOTIFS * len(motif)
    edges += [rng.sample(range(size), 2) for _ in range(len(edges) // 100)]
    return Data(
        x=torch.ones(size, FEATURES),
        edge_index=to_undirected(torch.tensor(edges).T),
        y=torch.tensor([0] * len(base) + roles * MOTIFS),
        motif=torch.cat([torch.full((len(base),), -1), torch.arange(MOTIFS).repeat_interleave(len(motif))]),
    )


NODE_SETS: dict[str, Callable[[int], "Data"]] = {
    "ba_shapes": ba_shapes,
    "ba_community": ba_community,
    "tree_cycles": tree_cycles,
    "tree_grid": tree_grid,
}
