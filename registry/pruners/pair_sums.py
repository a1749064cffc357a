"""Sums over all the node pairs of each graph, of functions of P = sigmoid(ZZᵀ): exact, and in linear memory.

They go tile by tile, and visit each pair of a graph's tiles once. On a CPU, large graphs are made smaller first.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from registry.batch.linear import sum_rows
from registry.batch.operators import argsort, operator
from registry.batch.padding import PaddedNodes
from registry.batch.segments import TILE_SIZES, Segments, Tiles

CHUNK_ENTRIES = {"cpu": 2**17, "cuda": 2**25}  # of P at a time: what a CPU's cache holds, or what fills a GPU
WORTH_SHRINKING = 2**18  # entries of P in a batch

Sums = tuple[Tensor, Tensor, Tensor]


def pair_sums(z: Tensor, nodes: Segments, factors: Tensor, slopes: bool = False) -> Sums:
    """For `z` [N, H] ≥ 0: Σⱼ pᵢⱼ² [N], terms [N] that add up to each graph's Σ log p, and Σⱼ pᵢⱼ fⱼ zⱼ [N, F, H].

    The last has a row for each column f of `factors` [N, F]. With `slopes`, it has p² (1 − p) in place of p.
    """
    if isinstance(nodes, PaddedNodes):
        if z.is_cpu and nodes.capacity.has_many_pairs:
            return shrunk_pair_sums(z, nodes.ptr[:-1], factors, slopes)  # the last graph is only padding
        tiles: Tiles = nodes.tiles
    elif z.is_cpu and nodes.sizes @ nodes.sizes > WORTH_SHRINKING:
        return shrunk_pair_sums(z, nodes.ptr, factors, slopes)
    else:
        tiles = _cheapest_tiles(nodes)
    return _tiled(z, tiles, z.new_ones(len(z)), factors, slopes)


def _zeros(z: Tensor, ptr: Tensor, factors: Tensor, slopes: bool) -> Sums:
    return z.new_zeros(len(z)), z.new_zeros(len(z)), z.new_zeros(*factors.shape, z.shape[1])


@operator(_zeros)
def shrunk_pair_sums(z: Tensor, ptr: Tensor, factors: Tensor, slopes: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Without Z's empty columns, and with each graph's equal rows as one. Rows past `ptr[-1]` get no true sums.

    Training soon switches many ReLUs off for good, and the leaves of one hub all have the same code.
    """
    nodes = Segments(ptr.diff().numpy(), z.device)
    order, starts = _equal_rows(z[: len(nodes.rows)], nodes)
    distinct, group_ptr = z.index_select(0, order[starts]), torch.constant_pad_nd(starts, (0, 1), len(order))
    used = distinct.amax(0) != 0
    used[0] = True
    columns, runs = used.nonzero().view(-1), Segments(torch.searchsorted(starts, ptr).diff().numpy(), z.device)
    summed = sum_rows(factors, order, group_ptr) if factors.shape[1] else factors[: len(starts)]
    narrow = distinct if used.all() else distinct.index_select(1, columns)
    squares, logs, products = _tiled(narrow, _cheapest_tiles(runs), group_ptr.diff().to(z.dtype), summed, slopes)
    if not used.all():
        products = products.new_zeros(*products.shape[:2], z.shape[1]).index_copy_(2, columns, products)
    group = order.new_zeros(len(z)).scatter_(0, order, Segments(group_ptr.diff().numpy(), z.device).index)
    return squares.index_select(0, group), logs.index_select(0, group), products.index_select(0, group)


def _equal_rows(z: Tensor, nodes: Segments) -> tuple[Tensor, Tensor]:
    """An order [N] that keeps each graph's equal rows together, and where each run of those starts."""
    mixed = (z @ torch.arange(2, z.shape[1] + 2, dtype=z.dtype).sqrt()).double().nan_to_num_(0, 0)
    key = nodes.index + mixed / (2 * mixed.max() + 1)
    order = argsort(key)
    alike = (key[order].diff() == 0).nonzero().view(-1)
    same = (z.index_select(0, order[alike]) - z.index_select(0, order[alike + 1])).abs_().sum(1) == 0
    return order, torch.ones_like(order, dtype=torch.bool).index_fill_(0, alike[same] + 1, False).nonzero().view(-1)


def _tiled(z: Tensor, tiles: Tiles, copies: Tensor, factors: Tensor, slopes: bool) -> Sums:
    """Each row stands for its `copies` [N], whose `factors` were added up."""
    codes, weight = tiles.pad(z), tiles.pad(copies)  # [T, size, H] and [T, size]; padding weighs 0
    values = (codes[:, :, None] * tiles.pad(factors)[..., None]).flatten(2) if factors.shape[1] else codes[..., :0]
    squares, logs, products = torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros_like(values)
    for rows, columns in _chunks(tiles, len(codes), z.device):
        p = torch.bmm(_tiles_at(codes, rows), _tiles_at(codes, columns).mT).sigmoid_()
        square, of_columns = p.square(), _tiles_at(weight, columns)[:, None]
        matrix, log = square * (1 - p) if slopes else p, p.log().mul_(of_columns).sum(2)
        if isinstance(rows, slice) or isinstance(columns, slice):  # a tile with itself
            squares[rows], logs[rows] = (square * of_columns).sum(2), log
            products[rows] = torch.bmm(matrix, values[rows])
            continue
        logs.index_add_(0, rows, log, alpha=2)
        squares.index_add_(0, rows, (square * of_columns).sum(2))
        squares.index_add_(0, columns, square.mul_(_tiles_at(weight, rows)[..., None]).sum(1))
        products.index_add_(0, rows, torch.bmm(matrix, _tiles_at(values, columns)))
        products.index_add_(0, columns, torch.bmm(matrix.mT, _tiles_at(values, rows)))
    return tiles.unpad(squares), tiles.unpad(logs), tiles.unpad(products).view(*factors.shape, z.shape[1])


def _tiles_at(tiled: Tensor, index: Tensor | slice) -> Tensor:
    return tiled[index] if isinstance(index, slice) else tiled.index_select(0, index)


def _chunks(tiles: Tiles, count: int, device: torch.device) -> Iterator[tuple[slice, slice] | tuple[Tensor, Tensor]]:
    """The row and column tiles of each chunk: the diagonal first, then each pair of two tiles of one graph."""
    step = max(CHUNK_ENTRIES.get(device.type, CHUNK_ENTRIES["cuda"]) // tiles.size**2, 1)
    for start in range(0, count, step):
        yield slice(start, start + step), slice(start, start + step)
    rows, columns = tiles.pairs
    for start in range(0, len(rows), step):
        yield rows[start : start + step], columns[start : start + step]


def _cheapest_tiles(nodes: Segments) -> Tiles:
    """Large tiles waste work on padding, and small ones on copying their rows."""
    count = -(-nodes.sizes // TILE_SIZES[:, None])
    diagonal, above = count.sum(1), (count * (count - 1)).sum(1) // 2
    cost = TILE_SIZES * (diagonal * (TILE_SIZES + 16) + above * (1.4 * TILE_SIZES + 64)) + 50_000 * (above > 0)
    return Tiles(nodes, int(TILE_SIZES[np.argmin(cost)]))
