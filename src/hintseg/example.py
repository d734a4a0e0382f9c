"""The demo: coins, from a few hints each, on photographs that scikit-image installs.

"Greek coins from Pompeii" is from the Brooklyn Museum Collection, with no known copyright restrictions. The gravel is
from CC0Textures, under CC0. The hints here are model-labelled.
"""

from pathlib import Path
from xml.etree import ElementTree

from PIL import Image
from skimage import data

from hintseg import files, pipeline, recipes
from hintseg.errors import HintsegError
from hintseg.hints import Dataset
from hintseg.progress import say
from hintseg.runs import Run

CREDIT = (
    "Photographs, as installed by scikit-image: Greek coins from Pompeii, Brooklyn Museum Collection (no known "
    "copyright restrictions), and gravel from CC0Textures (CC0). The hints are model-labelled.\n"
)
COINS = (
    ((44, 54), (100, 56), (155, 51), (215, 51), (276, 52), (335, 44)),
    ((45, 124), (102, 125), (153, 127), (205, 123), (270, 119), (336, 124)),
    ((43, 197), (102, 195), (154, 197), (212, 193), (274, 193), (347, 186)),
    ((46, 259), (114, 265), (172, 261), (244, 263), (301, 262), (358, 268)),
)
"""The coins' centres, by row."""
TILES = {
    "clicks-1": ((10, 14, 128, 160), "points"),
    "boxes": ((128, 14, 241, 160), "box"),
    "new-1": ((241, 8, 376, 152), None),
    "scribbles": ((10, 165, 135, 300), "polyline"),
    "clicks-2": ((140, 229, 384, 300), "points"),
    "new-2": ((246, 152, 384, 229), None),
}
ZOOM = 3
SMALL = {
    "labelling.sam_size": 512,
    "labelling.features_size": 280,
    "model.size": 280,
    "training.cached_views": 10,
    "training.epochs": 60,
}


def write_example(folder: Path) -> Path:
    """Write tiles of the photographs, two of them with no hint, and a CVAT file of hints. Returns that file."""
    root = ElementTree.Element("annotations")

    def add(name: str, photograph: Image.Image, window: tuple[int, int, int, int]) -> ElementTree.Element:
        tile = photograph.crop(window)
        tile = tile.resize((tile.width * ZOOM, tile.height * ZOOM), Image.Resampling.LANCZOS)
        files.write_png(folder / "images" / f"{name}.png", tile)
        return ElementTree.SubElement(root, "image", name=f"{name}.png", width=str(tile.width), height=str(tile.height))

    for name, (window, kind) in TILES.items():
        image = add(name, Image.fromarray(data.coins()), window)
        left, top, right, bottom = window
        for x, y in (centre for row in COINS for centre in row):
            if kind and left < x < right and top < y < bottom:
                ElementTree.SubElement(image, kind, _hint(kind, (x - left) * ZOOM, (y - top) * ZOOM), label="coin")
    ElementTree.SubElement(add("gravel", Image.fromarray(data.gravel()), (0, 0, 140, 140)), "tag", label="background")
    ElementTree.indent(root)
    files.write(folder / "hints.xml", ElementTree.tostring(root, "utf-8"))
    files.write(folder / "CREDIT.txt", CREDIT)
    return folder / "hints.xml"


def _hint(kind: str, x: int, y: int) -> dict[str, str]:
    if kind == "box":
        reach = 24 * ZOOM
        return {"xtl": str(x - reach), "ytl": str(y - reach), "xbr": str(x + reach), "ybr": str(y + reach)}
    return {"points": f"{x},{y}" if kind == "points" else f"{x - 30},{y + 20};{x},{y - 15};{x + 30},{y + 10}"}


def run_demo(out: Path, device: str | None) -> Path:
    """A binary run in `out`, and an instance run on the same hints in `out/instances`."""
    run, folder = Run(out), out / "example"
    if run.has_dataset and any(sample.path.parent.parent.name != folder.name for sample in run.dataset().samples):
        raise HintsegError(f"{out} is a run of other images, and will not be overwritten. Choose another --out.")
    with run.locked():
        if not run.exists:
            run.start(Dataset((), {}), "binary", "default", recipes.Settings().model_dump())
        hints = write_example(folder)
    say(CREDIT)
    pipeline.run(hints, out, task="binary", settings=SMALL, device=device)
    say("\nNow the same hints, with each coin as an object of its own.")
    pipeline.run(hints, out / "instances", task="instance", settings=SMALL, device=device)
    page = run.report_folder / "index.html"
    say(f"\nOpen {page}, and then the report in {out / 'instances'}.")
    return page
