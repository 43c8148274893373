"""The paper's Figures 4, 5 and 6, as Plotly's JSON."""

from collections import defaultdict
from html import escape
from statistics import fmean

from plotly.colors import qualitative

from cobra_jobs.reporting.charts import (
    BLUE,
    GREY,
    RED,
    Json,
    build_axis,
    build_chart,
    build_vertical_line,
)


def plot_analyses(analyses: Json) -> dict[str, Json]:
    """Plot the stored analyses of a run.

    Args:
        analyses: The content of its `analyses.json`.

    Returns:
        The charts, by the id of their element in the page.
    """
    charts = {
        "tau_recall": _plot_tau_sweep(analyses["taus"], "recall", "Recall@K"),
        "tau_diversity": _plot_tau_sweep(
            analyses["taus"], "diversity", "Distinct IDs in the top K"
        ),
        "map": _plot_item_map(analyses["map"]),
    }
    cosines = analyses["cosines"]
    for index, matrix in enumerate(cosines["matrices"].values()):
        charts[f"cosines_{index}"] = _plot_cosine_matrix(matrix, cosines["ids"])
    return charts


def _plot_tau_sweep(sweep: Json, metric: str, title: str) -> Json:
    traces = [
        {"name": f"K = {k}", "x": sweep["taus"], "y": values, "yhoverformat": ".3f"}
        for k, values in sweep[metric].items()
    ]
    tuned_tau = build_vertical_line(sweep["tuned"], color=GREY, dash="dot")
    y_axis = build_axis(title, rangemode="tozero")
    return build_chart(traces, build_axis("τ"), y_axis, shapes=[tuned_tau], hovermode="x unified")


def _plot_cosine_matrix(matrix: list[list[float]], semantic_ids: list[str]) -> Json:
    groups = _group_indices(semantic_ids)
    x_axis = {
        "tickvals": [fmean(indices) for indices in groups.values()],
        "ticktext": list(groups),
        "constrain": "domain",
    }
    trace = {
        "type": "heatmap",
        "z": matrix,
        "zmin": -1,
        "zmax": 1,
        "colorscale": [[0, BLUE], [0.5, "white"], [1, RED]],
        "colorbar": {"thickness": 8},
        "hovertemplate": "%{z}<extra></extra>",
    }
    return build_chart([trace], x_axis, x_axis | {"autorange": "reversed", "scaleanchor": "x"})


def _plot_item_map(points: Json) -> Json:
    traces = [
        {
            "name": f"ID {semantic_id}",
            "mode": "markers",
            "marker": {"size": 6, "opacity": 0.8},
            "x": [points["x"][index] for index in indices],
            "y": [points["y"][index] for index in indices],
            # Plotly interprets HTML tags in labels, including links.
            "text": [escape(points["titles"][index], quote=False) for index in indices],
            "hoverinfo": "text+name",
        }
        for semantic_id, indices in _group_indices(points["ids"]).items()
    ]
    axis = {"visible": False}
    return build_chart(traces, axis, axis, 560, colorway=qualitative.Dark24, hovermode="closest")


def _group_indices(semantic_ids: list[str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for index, semantic_id in enumerate(semantic_ids):
        groups[semantic_id].append(index)
    return groups
