"""The review report: one page, its pictures, and the same labels as a table."""

import csv
import io
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hintseg import files, progress
from hintseg.hints import KINDS, Sample
from hintseg.review import drawing
from hintseg.review.cards import Card, label_card, prediction_card
from hintseg.review.outcomes import MEANINGS, Row, outcomes
from hintseg.review.pictures import FOLDER, Pictures
from hintseg.runs import History, Run

_THREADS = 4
_TABLE = "labels.csv"


def write(run: Run) -> Path:
    dataset = run.dataset()
    pictures = Pictures(run.report_folder, list(dataset.classes))
    samples = {sample.name: sample for sample in dataset.samples}
    hinted = [sample for sample in dataset.samples if sample.objects or sample.tags]
    held_back = [predicted for predicted in run.held_back() if predicted.name in samples]

    def review(sample: Sample) -> tuple[Card, Counter[Any]]:
        labels = run.labels(sample.name)
        found = outcomes(sample, labels)
        return label_card(run, pictures, sample, labels, found.rows), found.hints

    cards, hints = [], Counter[Any]()
    with ThreadPoolExecutor(_THREADS) as pool:
        for card, counts in progress.track(pool.map(review, hinted), "The report", len(hinted)):
            cards.append(card)
            hints.update(counts)
        predictions = list(pool.map(lambda item: prediction_card(run, pictures, samples[item.name], item), held_back))
    cards.sort(key=lambda card: card.rows[0].trust)
    ranked = sorted(((card.name, row) for card in cards for row in card.rows), key=lambda entry: entry[1].trust)
    masked = [row for _, row in ranked if row.confidence is not None]
    seen = {status for _, status in hints} | {row.status for row in masked}

    faults = {card.name: card.fault for card in (*cards, *predictions) if card.fault}
    if faults:
        progress.say(f"The report lacks the photo of {len(faults)} of its images. {next(iter(faults.values()))}")
    faults |= {name: row.reason for name, row in ranked if row.status == "failed"}
    faults |= {predicted.name: predicted.error for predicted in held_back if predicted.error}
    empty = [sample for sample in dataset.samples if sample.labelled and not sample.present]
    faults |= {sample.name: labels.error for sample in empty if (labels := run.labels(sample.name)) and labels.error}

    page = _render(
        title=run.path.resolve().name,
        manifest=run.manifest(),
        images={"all": len(samples), "hinted": len(hinted), "empty": len(empty)},
        tally=_tally(hints, Counter(row.kind for row in masked)),
        masks=Counter(row.status for row in masked),
        statuses=[status for status in MEANINGS if status in seen],
        faults=faults,
        problems=dataset.problems,
        curves=_curves(run.history() or History()),
        overlaps=[card.overlap for card in predictions if card.overlap is not None],
        data={
            "folder": FOLDER,
            "classes": list(zip(dataset.classes, cycle(drawing.CLASS_COLOURS))),
            "fields": [*Row._fields, "trust"],
            "labels": [_plain(card) for card in cards],
            "predictions": [_plain(card) for card in predictions],
        },
    )
    path = run.report_folder / "index.html"
    files.write(run.report_folder / _TABLE, _table(ranked))
    files.write(path, page)
    pictures.remove_unused()
    return path


def _plain(card: Card) -> dict[str, Any]:
    """Rows are lists, which keeps a page with 100,000 of them small."""
    return vars(card) | {"rows": [[*row, row.trust] for row in card.rows]}


def _tally(hints: Counter[Any], masks: Counter[Any]) -> dict[str, dict[str, int]]:
    """A line for each kind of hint and one for all: how many went in and ended each way, and the masks out."""
    lines: dict[str, dict[str, int]] = {}
    for kind in KINDS:
        ends: dict[str, int] = {status: hints[kind, status] for status in MEANINGS}
        if any(ends.values()) or masks[kind]:
            lines[kind] = {"in": sum(ends.values()), **ends, "out": masks[kind]}
    return lines | {"all": {key: sum(line[key] for line in lines.values()) for key in ("in", *MEANINGS, "out")}}


def _curves(history: History) -> list[dict[str, Any]]:
    """Each loss as points in a square of side 100, with the values at its edges."""
    curves = []
    for name, losses in history.losses.items():
        points = [(step, loss) for step, loss in zip(history.steps, losses, strict=False) if math.isfinite(loss)]
        if points:
            steps, values = zip(*points, strict=True)
            low, high = min(0, *values), max(0, *values)
            line = " ".join(
                f"{100 * step / (steps[-1] or 1):.2f},{100 * (high - loss) / (high - low or 1):.2f}"
                for step, loss in points
            )
            curves.append(
                {"name": name, "line": line, "low": low, "high": high, "last": values[-1], "steps": steps[-1]}
            )
    return curves


def _table(ranked: list[tuple[str, Row]]) -> bytes:
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(["image", "object", "class", "hint", "status", "confidence", "reason"])
    for name, row in ranked:
        texts = [_as_text(text) for text in (name, row.id, row.category, row.reason)]
        writer.writerow([*texts[:3], row.kind, row.status, row.confidence, texts[3]])
    return stream.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _render(**values: Any) -> str:
    loader = PackageLoader("hintseg.review", "page")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["grouped"] = "{:,}".format
    template = environment.get_template("index.html")
    return template.render(signature=files.SIGNATURE, meanings=MEANINGS, drawing=drawing, table=_TABLE, **values)
