"""The report: one HTML page that needs no other file, network or script."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lightning_gnn.report.charts import Survey, curves, pruned_against_all


def render(history: list[dict[str, float]], metric: str, pruning: Survey, **content: Any) -> str:
    """Fill `report.html.jinja`, which escapes everything that it is given."""
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["inline"] = lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return environment.get_template("report.html.jinja").render(
        curves=history and curves(history, metric),
        pruning=any(any(flags) for _, flags in pruning) and pruned_against_all(pruning),
        surveyed=len(pruning),
        **content,
    )
