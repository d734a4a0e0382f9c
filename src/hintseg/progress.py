"""Messages and progress bars, on standard error."""

import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
FIRST_PROCESS = os.environ.get("RANK", "0") == "0"


def say(message: str) -> None:
    """Of several processes, only the first speaks."""
    if FIRST_PROCESS:
        console.print(message)


def duration(seconds: float) -> str:
    """A rough length of time in words."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def track(items: Iterable[T], what: str, total: int, done: int = 0) -> Iterator[T]:
    """Yield the items under a bar with the time left. Early in long work, say how long it will take."""
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, disable=total == done or not FIRST_PROCESS, redirect_stdout=False) as bars:
        bar = bars.add_task(what, total=total, completed=done)
        task, estimated = bars.tasks[0], False
        for item in items:
            yield item
            bars.advance(bar)
            if not estimated and (task.elapsed or 0) > 4 and task.time_remaining is not None:
                estimated = True
                if task.time_remaining > 15:
                    say(f"{what} will take about {duration(task.time_remaining)} at this pace.")
