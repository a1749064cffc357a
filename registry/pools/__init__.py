"""The built-in pools, each written as a plugin would be."""

from registry.pools import asap, diffpool, dmon, edge, gmt, justbalance, kmis, mincut, none, sag, set2set, sort, topk

__all__ = [
    "asap",
    "diffpool",
    "dmon",
    "edge",
    "gmt",
    "justbalance",
    "kmis",
    "mincut",
    "none",
    "sag",
    "set2set",
    "sort",
    "topk",
]
