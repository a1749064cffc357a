"""The built-in pools, each written as a plugin would be."""

from registry.pools import mincut, none, topk

__all__ = ["mincut", "none", "topk"]
