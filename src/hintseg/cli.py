"""The command line: a thin layer over the verbs."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from hintseg import pipeline
from hintseg.errors import HintsegError

app = typer.Typer(
    help="From tags, clicks, boxes and scribbles to masks and a trained segmenter.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[list[Path], typer.Argument(help="Annotation files or folders.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
RunOut = Annotated[Path, typer.Option(metavar="RUN", help="The run folder: new, empty, or a run to bring up to date.")]
Images = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the images are, if not where expected.")]
Recipe = Annotated[str | None, typer.Option(help="default, best, ws-sam or wish.")]
Task = Annotated[str | None, typer.Option(help="binary or instance. Chosen from the hints if left out.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Override a setting. Repeatable.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:N or mps. The best one if left out.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
MissingAsEmpty = Annotated[bool, typer.Option("--missing-as-empty", help="Images with no hints have no objects.")]


@app.command()
def demo(out: RunOut = Path("hintseg-demo"), device: Device = None) -> None:
    """Do the whole job on a built-in example."""
    pipeline.demo(out, device=device)


@app.command()
def inspect(
    data: Data,
    images: Images = None,
    as_json: AsJson = False,
    preview: Annotated[Path | None, typer.Option(metavar="DIR", help="Draw the hints of a few images here.")] = None,
    missing_as_empty: MissingAsEmpty = False,
) -> None:
    """Say what was understood of the annotations, without loading a model."""
    found = pipeline.inspect(data, images=images, preview=preview, missing_as_empty=missing_as_empty)
    typer.echo(json.dumps(found.to_json()) if as_json else found.to_text())


def _from_hints(verb: Any, summary: str) -> None:
    """`run` and `label` take the same arguments."""

    @app.command(verb.__name__, help=summary)
    def command(
        data: Data,
        out: RunOut,
        images: Images = None,
        recipe: Recipe = None,
        task: Task = None,
        assignments: Set = None,
        config: Config = None,
        device: Device = None,
        missing_as_empty: MissingAsEmpty = False,
    ) -> None:
        settings = _settings(assignments, config)
        verb(
            data,
            out,
            images=images,
            recipe=recipe,
            task=task,
            settings=settings,
            device=device,
            missing_as_empty=missing_as_empty,
        )


_from_hints(pipeline.run, "Label, train and report.")
_from_hints(pipeline.label, "Turn hints into masks, each with a confidence.")


@app.command()
def train(
    run: RunFolder, images: Images = None, assignments: Set = None, config: Config = None, device: Device = None
) -> None:
    """Train the prompt-free model on a run's labels."""
    pipeline.train(run, images=images, settings=_settings(assignments, config), device=device)


@app.command()
def predict(
    run: RunFolder,
    images: Annotated[list[Path], typer.Argument(help="Images, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    format: Annotated[str | None, typer.Option(help="png, coco, yolo, labelme, cvat or overlay.")] = None,
    soft: Annotated[bool, typer.Option("--soft", help="Write 8-bit probabilities (binary task).")] = False,
    min_score: Annotated[float | None, typer.Option(min=0, max=1, help="Leave out objects that score less.")] = None,
    device: Device = None,
) -> None:
    """Segment new images, with no hints."""
    count = pipeline.predict(run, images, out, format=format, soft=soft, min_score=min_score, device=device)
    typer.echo(f"Predictions for {count} images are in {out}", err=True)


@app.command("eval")
def evaluate(
    predictions: Annotated[Path, typer.Argument(metavar="PRED", help="A folder of PNG masks, or a COCO file.")],
    truth: Annotated[Path, typer.Argument(help="The same for the truth.")],
    as_json: AsJson = False,
) -> None:
    """Score masks against the truth."""
    from hintseg.evaluation import to_text

    scores = pipeline.eval(predictions, truth)
    typer.echo(json.dumps(scores) if as_json else to_text(scores))


@app.command()
def report(run: RunFolder, images: Images = None) -> None:
    """Write RUN/report/index.html."""
    pipeline.report(run, images=images)


@app.command()
def export(
    run: RunFolder,
    format: Annotated[str, typer.Option(help="Labels: png, coco, yolo, labelme or cvat. The model: onnx.")],
    out: Annotated[Path, typer.Option(help="A file for coco, cvat and onnx; otherwise a folder.")],
    images: Images = None,
    doubtful: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the N worst labels, to correct.")
    ] = None,
) -> None:
    """Write the labels, or the model, for other tools."""
    typer.echo(f"Wrote {pipeline.export(run, format, out, images=images, doubtful=doubtful)}", err=True)


@app.command()
def weaken(
    truth: Annotated[Path, typer.Argument(help="A COCO file, or a folder of masks.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CVAT XML file to write.")],
    images: Images = None,
    mix: Annotated[str | None, typer.Option(help="Shares of each kind, like tag=2,point=1.")] = None,
    budget: Annotated[float | None, typer.Option(help="What all hints together may cost.")] = None,
    prices: Annotated[str | None, typer.Option(help="Cost per image. Default: tag=1,point=6,box=12.")] = None,
    seed: int = 0,
) -> None:
    """Make hints from full masks, in a chosen mix or under a budget."""
    counts = pipeline.weaken(
        truth, out, images=images, mix=_amounts(mix), budget=budget, prices=_amounts(prices), seed=seed
    )
    typer.echo(f"Wrote {out}. Images by kind: {', '.join(f'{kind} {n}' for kind, n in counts.items())}.", err=True)


def _settings(assignments: list[str] | None, config: Path | None) -> dict[str, Any]:
    from hintseg import recipes

    return recipes.parse(assignments or [], config)


def _amounts(text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    try:
        return {
            kind.strip(): float(amount or 1) for kind, _, amount in (part.partition("=") for part in text.split(","))
        }
    except ValueError:
        raise HintsegError(f"{text!r} is not a list of kinds and numbers. Write it like tag=2,point=1.") from None


def main() -> None:
    try:
        app(prog_name="hintseg")
    except HintsegError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error}. Check the path, its permissions and the free space, then run the same command again."
        )
