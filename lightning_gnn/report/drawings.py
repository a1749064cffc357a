"""One explanation as a picture: TraP2's scores on the left, the pruned nodes on the right."""

import io
from importlib.util import find_spec
from typing import Any

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from lightning_gnn.report.canvas import BLUE, GREY, png

MOST_NODES = 600  # a larger graph is cut down to the surroundings of its explanation
MOST_NAMES = 60  # more names than this would cover each other
NEIGHBOURHOOD = 60  # how many nodes are drawn around an explained node
HEAT = colormaps["OrRd"]


def draw(record: dict[str, Any]) -> bytes:
    """A PNG of one entry of `explanations.json`."""
    graph = nx.empty_graph(len(record["node_scores"]))
    graph.add_weighted_edges_from(
        ((u, v, score) for (u, v), score in zip(record["edges"], record["edge_scores"], strict=True)), "score"
    )
    shown = _surroundings(graph, record, NEIGHBOURHOOD if "node" in record else MOST_NODES)
    panels = 2 if record["pruned"] else 1
    side = 4.2 if len(shown) <= MOST_NAMES else 6.5
    figure = Figure((side * panels, side * 0.85))
    figure.subplots_adjust(0.01, 0.01, 0.99, 0.91, wspace=0.03)
    part = "" if len(shown) == len(graph) else f" ({len(shown):,} of {len(graph):,} nodes)"
    titles = [f"TraP2's scores{part}", f"Pruned: {len(record['pruned'])} of {len(graph):,} nodes"]
    for axes, title in zip(figure.subplots(1, panels, squeeze=False)[0], titles, strict=False):
        axes.set_title(title, fontsize=11)
        axes.set_axis_off()
    if not (record.get("smiles") and find_spec("rdkit") and _draw_molecule(figure.axes, record)):
        _draw_graph(figure.axes, shown, record)
    return png(figure)


def _surroundings(graph: nx.Graph, record: dict[str, Any], most: int) -> nx.Graph:
    if len(graph) <= most:
        return graph
    centres = [record["node"], *record["subgraph"]] if "node" in record else record["subgraph"] or [0]
    layers = nx.bfs_layers(graph, list(dict.fromkeys(centres)))
    nearest = [node for layer in layers for node in sorted(layer, key=lambda node: -record["node_scores"][node])]
    return nx.Graph(graph.subgraph(nearest[:most]))


def _layout(graph: nx.Graph) -> np.ndarray:
    """Positions [n, 2] whose distances follow the graph's: classical scaling, refined by stress majorisation."""
    hops = shortest_path(nx.to_scipy_sparse_array(graph, weight=None), directed=False, unweighted=True)
    hops[np.isinf(hops)] = 0.7 * hops[np.isfinite(hops)].max() + 2  # separate parts lie side by side
    centring = np.eye(len(hops)) - 1 / len(hops)
    values, vectors = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    positions = np.random.default_rng(0).normal(0, 0.05, (len(hops), 2))  # parts twins, which scaling would stack
    positions[:, -len(hops) :] += (vectors * np.sqrt(values.clip(0)))[:, :-3:-1]
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    solve = np.linalg.pinv(np.diag(weights.sum(1)) - weights, hermitian=True)
    for _ in range(60):
        pull = weights * hops / cdist(positions, positions).clip(1e-9)
        positions = solve @ (pull.sum(1, keepdims=True) * positions - pull @ positions)
    return positions


def _draw_graph(panels: list[Axes], graph: nx.Graph, record: dict[str, Any]) -> None:
    nodes, positions = list(graph), _layout(graph)
    place, (x, y) = dict(zip(nodes, positions, strict=True)), positions.T
    edges = sorted(graph.edges(data="score"), key=lambda edge: edge[2])
    lines, edge_scores = [(place[u], place[v]) for u, v, _ in edges], np.array([score for _, _, score in edges])
    scores, pruned = np.array(record["node_scores"])[nodes], np.isin(nodes, record["pruned"])
    area, thin = float(np.clip(4500 / len(nodes), 14, 240)), 1.0 if len(edges) < 300 else 0.4

    colours = [HEAT(0.3 + 0.7 * score) if score > 0.1 else GREY for score in edge_scores]
    widths = thin + edge_scores * min(2, 40 / max(edge_scores.sum(), 1))  # a hub's edges must not fill the picture
    panels[0].add_collection(LineCollection(lines, colors=colours, linewidths=widths, zorder=1))
    order = scores.argsort()  # the important nodes go on top, and in a crowd they are larger too
    sizes = area * (1 + 4 * scores[order] * (len(nodes) > MOST_NAMES))
    panels[0].scatter(x[order], y[order], s=sizes, c=HEAT(0.9 * scores[order]), edgecolors="#555", linewidths=0.5)
    if "node" in record:
        panels[0].scatter(
            x[(centre := nodes.index(record["node"]))],
            y[centre],
            s=area * 2.6,
            c="none",
            edgecolors="black",
            linewidths=1.5,
        )
    for axes in panels[1:]:
        axes.add_collection(LineCollection(lines, colors=GREY, linewidths=thin, zorder=1))
        axes.scatter(x[~pruned], y[~pruned], s=area, c="white", edgecolors="#555", linewidths=0.5)
        axes.scatter(x[pruned], y[pruned], s=max(area, 36), c=BLUE)
    names = record.get("node_names") if len(nodes) <= MOST_NAMES else None
    for axes, dark in zip(panels, (scores > 0.65, pruned), strict=False):
        axes.set_aspect("equal", "datalim")
        axes.margins(0.07)
        for node, on_dark in zip(nodes if names else [], dark, strict=False):
            style: dict[str, Any] = {
                "color": "white" if on_dark else "black",
                "fontsize": min(8, area**0.5 * 0.7),
                "parse_math": False,
            }
            axes.annotate(record["node_names"][node][:3], place[node], ha="center", va="center_baseline", **style)


def _draw_molecule(panels: list[Axes], record: dict[str, Any]) -> bool:
    """Whether RDKit reads the SMILES as these atoms, and so could draw them."""
    from rdkit import Chem, rdBase
    from rdkit.Chem.Draw import rdMolDraw2D

    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(record["smiles"])
    if molecule is None or molecule.GetNumAtoms() != len(record["node_scores"]):
        return False
    scored = {atom: HEAT(0.7 * score)[:3] for atom, score in enumerate(record["node_scores"]) if score > 0.05}
    light_blue = tuple((np.array(to_rgb(BLUE)) + 1) / 2)
    for axes, colours in zip(panels, (scored, dict.fromkeys(record["pruned"], light_blue)), strict=False):
        drawer = rdMolDraw2D.MolDraw2DCairo(900, 700)
        drawer.drawOptions().useBWAtomPalette()
        drawer.drawOptions().highlightRadius = 0.45
        rdMolDraw2D.PrepareAndDrawMolecule(
            drawer, molecule, highlightAtoms=list(colours), highlightAtomColors=colours, highlightBonds=[]
        )
        drawer.FinishDrawing()
        axes.imshow(imread(io.BytesIO(drawer.GetDrawingText())))
    return True
