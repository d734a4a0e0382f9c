"""Showing people their hints and labels: overlays, and the review report."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hintseg.runs import Run


def write_report(run: "Run") -> Path:
    """Write the run's report, and return the path of its page. The caller holds the run's lock."""
    from hintseg.review.report import write  # not at the top, so that `drawing` alone imports quickly

    return write(run)
