"""Every stage on simulated logs, each in its own process, as under Airflow."""

import sys
from functools import partial
from typing import Any, TypedDict

from benchmark_context import LOG_SIZES, SIMULATION_OVERRIDES, BenchmarkContext
from cobra_jobs.pipeline.stages import STAGE_NAMES
from markdown_tables import print_header, print_row
from measurement import measure_seconds, run_with_memory_sampling


class StageMeasurement(TypedDict):
    """One stage on one log."""

    seconds: float
    peak: float  # Resident memory, in GB.
    summary: dict[str, Any]  # The output of `--json`.


type MeasurementsByStage = dict[str, StageMeasurement]


def run_benchmark(context: BenchmarkContext) -> None:
    """Print each stage's time and memory, each log's results, and the time of a no-op rerun.

    Args:
        context: Provides the logs up to its `size`.
    """
    all_sizes = list(LOG_SIZES)
    sizes = all_sizes[: all_sizes.index(context.size) + 1]
    for size in sizes:
        context.prepare_simulated_log(size)
    measurements: dict[str, MeasurementsByStage] = {size: {} for size in sizes}
    for size in reversed(sizes):
        for stage in STAGE_NAMES:
            measure = partial(_measure_stage, context, size, stage)
            measurements[size][stage] = context.get_or_measure(f"{size}/{stage}", measure)

    _print_stage_table(measurements, context.size)
    print()
    _print_result_table(measurements)
    rerun_command = _build_command(context, context.size, "run")
    rerun_seconds = measure_seconds(partial(run_with_memory_sampling, rerun_command))
    print(f"\nA rerun with nothing changed: {rerun_seconds:.1f} s")


def _measure_stage(context: BenchmarkContext, size: str, stage: str) -> StageMeasurement:
    result = run_with_memory_sampling(_build_command(context, size, stage))
    return StageMeasurement(
        seconds=result.output["stages"][stage]["seconds"],
        peak=result.peak_gigabytes,
        summary=result.output,
    )


def _build_command(context: BenchmarkContext, size: str, subcommand: str) -> list[str]:
    config_path = context.prepare_simulated_log(size)
    overrides = [f"--set={override}" for override in SIMULATION_OVERRIDES]
    return [sys.executable, "-m", "cobra_jobs", subcommand, str(config_path), *overrides, "--json"]


def _print_stage_table(measurements: dict[str, MeasurementsByStage], largest_size: str) -> None:
    time_titles = [f"{size}, s" for size in measurements]
    print_header("Stage", *time_titles, "Peak GB", "Time per event, over tenth's")
    for stage in STAGE_NAMES:
        seconds = {size: by_stage[stage]["seconds"] for size, by_stage in measurements.items()}
        time_cells = [f"{value:.0f}" for value in seconds.values()]
        peak_gigabytes = measurements[largest_size][stage]["peak"]
        growth_cell = ""
        if "full" in seconds:
            full_cost = _compute_seconds_per_event(seconds, "full")
            tenth_cost = _compute_seconds_per_event(seconds, "tenth")
            growth_cell = f"{full_cost / tenth_cost:.2f}"
        print_row(stage, *time_cells, f"{peak_gigabytes:.1f}", growth_cell)


def _compute_seconds_per_event(seconds: dict[str, float], size: str) -> float:
    """Subtract the small log's time, which estimates start-up and other fixed costs."""
    extra_seconds = seconds[size] - seconds["small"]
    extra_event_count = LOG_SIZES[size].event_count - LOG_SIZES["small"].event_count
    return extra_seconds / extra_event_count


def _print_result_table(measurements: dict[str, MeasurementsByStage]) -> None:
    print_header("Log", "5-core", "Training step, ms", "R@100", "Popularity's", "Users published")
    for size, by_stage in measurements.items():
        summary = by_stage["publish"]["summary"]
        publication = summary.get("published")  # Absent if the gate refused the model.
        print_row(
            size,
            summary["counts"],
            f"{1000 * summary['training']['step_seconds']:.0f}",
            f"{summary['metrics']['recall_at_100']:.4f}",
            f"{summary['baselines']['popular']['recall_at_100']:.4f}",
            publication["users"] if publication else 0,
        )
