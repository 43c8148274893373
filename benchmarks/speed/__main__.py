"""Measures speed and memory, each figure beside a peer or a baseline on the same machine.

    python benchmarks/speed DIRECTORY --real CONFIG [--only PART...] [--size tenth]

DIRECTORY receives the simulated logs, their workspaces and the peers' environment. At full size it
needs 40 GB. Slow measurements are cached there, so delete it to measure them again.
CONFIG is a leave-one-out data set, such as the one that `cobra download beauty` writes.
"""

import argparse
from importlib import import_module
from pathlib import Path

from benchmark_context import LOG_SIZES, BenchmarkContext
from cobra_jobs.cli import silence_libraries

PARTS = ("pipeline", "k_core", "embedding", "training", "retrieval")


def main() -> None:
    """Run the selected parts, which print their results as Markdown."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--real", type=Path, required=True, metavar="CONFIG")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--size", choices=LOG_SIZES, default="full", help="size of the largest simulated log"
    )
    arguments = parser.parse_args()
    silence_libraries()

    context = BenchmarkContext(arguments.directory.absolute(), arguments.real, arguments.size)
    context.directory.mkdir(parents=True, exist_ok=True)
    for part in arguments.only:
        print(f"\n## {part}\n", flush=True)
        import_module(part).run_benchmark(context)


if __name__ == "__main__":
    main()
