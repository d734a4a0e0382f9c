import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from hintseg.formats import read
from hintseg.inspection import choose_task, inspect


def test_counts_and_words(desk):
    shapes = {
        "a.png": desk.click("cat", 5, 5) + desk.click("background", 90, 5) + desk.box("cat", 20, 20, 40, 40),
        "b.png": '<tag label="dog"/><polyline label="cat" points="1,1;9,9"/>'
        '<polygon label="cat" points="1,1;9,1;9,9"/>',
        "c.png": '<tag label="background"/>',
        "d.png": '<cuboid label="cat"/>',
    }
    result = inspect([desk.cvat(shapes)])
    summary = json.loads(json.dumps(result.to_json()))
    assert (summary["images"], summary["classes"], len(summary["problems"])) == (4, ["cat", "dog"], 1)
    assert summary["hints"] == {"tag": 1, "point": 1, "box": 1, "scribble": 1, "mask": 1}
    for words in ("CVAT", "2 with hints", "1 known to be empty", "1 not labelled", "1 background mark", "cuboid"):
        assert words in result.to_text()
    assert "instance, because there are 2 classes" in result.to_text()


def test_a_tag_on_every_image_is_a_problem(desk):
    assert "'cat' is on every labelled image" in inspect([desk.cvat('<tag label="cat"/>')]).problems[0]


@pytest.mark.parametrize(("counts", "task"), [([1, 1, 2, 0], "binary"), ([1, 2, 0, 0, 0, 0], "instance")])
def test_over_a_third_of_hinted_images_with_several_objects_is_instance(desk, counts, task):
    shapes = {f"{n}.png": "".join(desk.click("cat", x, 5) for x in range(count)) for n, count in enumerate(counts)}
    assert choose_task(read([desk.cvat(shapes)]))[0] == task


def test_the_preview_shows_scribbles_that_look_black(desk, tmp_path):
    pixels = np.zeros((80, 100), np.uint8)
    pixels[60, 10:90] = 1
    desk.file("Scribble/a.png", pixels)
    photo = np.asarray(Image.open(desk.image("Imgs/a.png")))
    result = inspect([desk.root], preview=tmp_path / "preview")
    changed = (np.asarray(Image.open(tmp_path / "preview/a.png")) != photo).any(axis=2)
    assert changed[60, 10:90].all() and not changed[:20].any()
    assert result.formats == ["scribble PNGs"]


def test_inspecting_loads_no_heavy_library(desk):
    code = (
        "import sys, pathlib, hintseg.inspection as i; i.inspect([pathlib.Path(sys.argv[1])]);"
        "print(*{'torch', 'scipy', 'skimage'} & set(sys.modules), end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", code, desk.cvat(desk.click("cat", 5, 5))]) == b""
