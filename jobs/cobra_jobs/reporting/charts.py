"""The report's charts, as Plotly's JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from cobra_jobs.registry import gate
from cobra_jobs.registry.promotion_log import MetricEstimates, PromotionEvent

type Json = dict[str, Any]

BLUE = "#0a5bb5"
ORANGE = "#d9730d"
GREY = "#8a94a3"
RED = "#b3261e"
SYSTEM_COLOURS = {
    gate.MODEL: BLUE,
    gate.RETRIEVAL: "#6fa8e8",
    gate.CHAMPION: ORANGE,
    gate.POPULAR: GREY,
    "trending": "#b59a2b",
    "repeat": "#3f9b8b",
    "item_knn": "#a678c2",
    "blend": "#49525f",
}
LABELS = {
    gate.MODEL: "COBRA",
    gate.RETRIEVAL: "Before reranking",
    "item_knn": "Item kNN",
    "id": "ID",
    "ndcg": "NDCG",
}
MILLISECONDS_PER_DAY = 86_400_000
MAX_DATE_TICKS = 8
MAX_LABELLED_SHARDS = 64


def format_label(key: str) -> str:
    """Format the key of a system, metric, group or loss for display.

    Args:
        key: A key such as `item_knn`.

    Returns:
        A label such as `Item kNN`.
    """
    return LABELS.get(key, key.replace("_", " ").capitalize())


def list_cutoffs(estimates: Mapping[str, MetricEstimates]) -> list[int]:
    """List the values of K at which metrics were computed.

    Args:
        estimates: The metrics of each system.

    Returns:
        The values, in ascending order.
    """
    names = estimates[gate.MODEL]["all"]
    return [int(name.removeprefix("recall_at_")) for name in names if name.startswith("recall")]


def build_chart(
    traces: Sequence[Json], x_axis: Json, y_axis: Json, height: int = 300, **layout: Any
) -> Json:
    """Build a chart in the report's style.

    Args:
        traces: Plotly's traces.
        x_axis: Settings of the x axis.
        y_axis: Settings of the y axis.
        height: In pixels.
        **layout: Other keys of Plotly's layout.

    Returns:
        An object with `data` and `layout`.
    """
    axis = {"automargin": True, "fixedrange": True, "gridcolor": "#e9ecf1", "zeroline": False}
    default_layout = {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1c2430"},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "xaxis": axis | x_axis,
        "yaxis": axis | y_axis,
    }
    return {"data": traces, "layout": default_layout | layout}


def build_axis(title: str, **settings: Any) -> Json:
    """Build an axis with a title.

    Args:
        title: The title.
        **settings: Other keys of Plotly's axis.

    Returns:
        The axis.
    """
    return {"title": {"text": title, "standoff": 6}} | settings


def build_vertical_line(x: float, **style: Any) -> Json:
    """Build a line across the whole height of a chart.

    Args:
        x: Its position.
        **style: Keys of Plotly's line, such as `color`.

    Returns:
        A shape for the layout.
    """
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": style}


def plot_gains(comparisons: gate.Comparisons, margin: float) -> Json:
    """Plot a model's paired gain on the best baseline and the champion.

    Args:
        comparisons: The model's comparisons. Weaker baselines would compress the axis.
        margin: `promotion.margin`.

    Returns:
        The chart.
    """
    traces = []
    for name in (gate.find_best_baseline(comparisons), gate.CHAMPION):
        if name not in comparisons:
            continue
        comparison = comparisons[name]
        gain, _, high = comparison.compute_relative_gain()
        traces.append(
            {
                "x": [gain],
                "y": [f"{format_label(name)} "],
                "mode": "markers",
                "marker": {"size": 11, "color": RED if comparison.is_worse(margin) else BLUE},
                "error_x": {"array": [high - gain], "color": GREY},
                "hovertemplate": f"{comparison}<extra></extra>",
            }
        )
    lines = [
        build_vertical_line(0, color=GREY, width=1),
        build_vertical_line(-margin, color=RED, dash="dot"),
    ]
    x_axis = build_axis(
        f"Gain in NDCG@{gate.GATE_K}; dotted: the margin",
        tickformat="+.0%",
        autorangeoptions={"include": [-1.5 * margin, margin]},
    )
    return build_chart(traces, x_axis, {}, 70 + 35 * len(traces), shapes=lines, showlegend=False)


def plot_metric_by_k(estimates: Mapping[str, MetricEstimates], metric: str) -> Json:
    """Plot a metric against K, with confidence intervals.

    Args:
        estimates: The metrics of each system.
        metric: `recall` or `ndcg`.

    Returns:
        The chart.
    """
    cutoffs = list_cutoffs(estimates)
    traces = []
    for system, groups in estimates.items():
        points = [groups["all"][f"{metric}_at_{k}"] for k in cutoffs]
        trace = _build_line(system, cutoffs, [mean for mean, _ in points])
        trace["error_y"] = {"array": [error for _, error in points], "thickness": 1, "width": 2}
        traces.append(trace)
    x_axis = build_axis("K", type="log", tickvals=cutoffs)
    y_axis = build_axis(f"{format_label(metric)}@K", rangemode="tozero")
    return build_chart(traces, x_axis, y_axis, 340, hovermode="x unified")


def plot_daily_scores(decisions: Sequence[PromotionEvent]) -> Json:
    """Plot the gate's metric for each day's model and its references.

    Args:
        decisions: The gate's decision on each day, in order.

    Returns:
        The chart.
    """
    models = [decision.model for decision in decisions if decision.model]
    dates = [str(model.date) for model in models]
    days = [model.comparisons for model in models]
    model_trace = _build_line(gate.MODEL, dates, [day[gate.POPULAR].model_score for day in days])
    model_trace["marker"] = {
        "size": 9,
        "symbol": ["circle" if decision.action == "promote" else "x" for decision in decisions],
        "color": [RED if decision.action == "refuse" else BLUE for decision in decisions],
    }
    traces = [model_trace]
    for system in SYSTEM_COLOURS:
        if any(system in day for day in days):
            scores = [day[system].reference_score if system in day else None for day in days]
            traces.append(_build_line(system, dates, scores))
    days_per_tick = 1 + len(dates) // MAX_DATE_TICKS
    x_axis = {"type": "date", "tickformat": "%d %b", "dtick": MILLISECONDS_PER_DAY * days_per_tick}
    y_axis = build_axis(f"NDCG@{gate.GATE_K}", rangemode="tozero")
    return build_chart(traces, x_axis, y_axis, hovermode="x unified")


def plot_losses(loss_curve: Sequence[Mapping[str, float]]) -> Json:
    """Plot the training losses.

    Args:
        loss_curve: Points that have `step` and each loss.

    Returns:
        The chart.
    """
    steps = [point["step"] for point in loss_curve]
    traces = []
    for name in loss_curve[0] if loss_curve else ():
        if name != "step":
            values = [point[name] for point in loss_curve]
            traces.append({"name": format_label(name), "x": steps, "y": values, "mode": "lines"})
    y_axis = build_axis("Loss", rangemode="tozero")
    return build_chart(traces, build_axis("Step"), y_axis, hovermode="x unified")


def plot_stage_seconds(seconds: Mapping[str, float]) -> Json:
    """Plot the duration of each stage.

    Args:
        seconds: By stage.

    Returns:
        The chart.
    """
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": list(seconds.values()),
        "y": list(seconds),
        "texttemplate": "%{x:.0f}",
        "hoverinfo": "skip",
        "marker": {"color": BLUE},
    }
    return build_chart([trace], build_axis("Seconds"), {"autorange": "reversed", "ticksuffix": " "})


def plot_shard_sizes(shards: Sequence[Json]) -> Json:
    """Plot the number of items of each semantic ID.

    Args:
        shards: Objects that have `id` and `size`.

    Returns:
        The chart.
    """
    trace = {
        "type": "bar",
        "x": [shard["id"] for shard in shards],
        "y": [shard["size"] for shard in shards],
        "marker": {"color": BLUE},
    }
    show_labels = len(shards) <= MAX_LABELLED_SHARDS
    x_axis = build_axis("Semantic ID", type="category", showticklabels=show_labels)
    return build_chart([trace], x_axis, build_axis("Items"), 220)


def _build_line(system: str, x: Sequence[object], y: Sequence[float | None]) -> Json:
    is_model = system == gate.MODEL
    return {
        "name": format_label(system),
        "x": x,
        "y": y,
        "mode": "lines+markers",
        "line": {"color": SYSTEM_COLOURS[system], "width": 3 if is_model else 1.5},
        "zorder": 1 if is_model else 0,  # the champion's line would otherwise cover it
        "yhoverformat": ".4f",
    }
