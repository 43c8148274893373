"""Progress output, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

LOG_LINES_PER_TASK = 4  # without a terminal, lines replace the progress bar


class ProgressDisplay:
    """A progress bar for the current stage, and a line for each finished one.

    Args:
        show_reused: Whether reused stages get a line too.
    """

    def __init__(self, show_reused: bool = True) -> None:
        self._show_reused = show_reused
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._progress = Progress(
            "  {task.description:<10}",
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )

    @contextmanager
    def track_task(self, name: str) -> Iterator[None]:
        """Show a progress bar for the duration of a `with` block.

        Args:
            name: The bar's label.
        """
        task_id = self._progress.add_task(name, total=None)
        if not self._progress.disable:
            self._progress.start()
        try:
            yield
        finally:
            self._progress.remove_task(task_id)
            self._progress.live.stop()

    def report_progress(self, completed: int, total: int) -> None:
        """Move the current task's bar.

        Args:
            completed: The amount of work that is done.
            total: The whole amount.
        """
        if not self._progress.tasks:
            return
        [task] = self._progress.tasks
        previous_line = LOG_LINES_PER_TASK * task.completed // total
        line = LOG_LINES_PER_TASK * completed // total
        if self._progress.disable and line > previous_line and completed < total:
            self.log_message(f"{task.description:<10} {completed:,} of {total:,}")
        self._progress.update(task.id, completed=completed, total=total)

    def report_finished(self, stage: str, seconds: float | None) -> None:
        """Print the line of a finished stage.

        Args:
            stage: Its name.
            seconds: Its duration, or `None` if it was reused.
        """
        if seconds is not None:
            self._console.print(f"✓ {stage:<10} {seconds:.1f} s")
        elif self._show_reused:
            self._console.print(f"✓ {stage:<10} reused")

    def log_message(self, message: str) -> None:
        """Print a line below the finished stages.

        Args:
            message: Plain text.
        """
        self._console.print(f"  {message}", style="dim")
