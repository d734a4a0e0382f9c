import json

import numpy as np
import pytest
from PIL import Image

from hintseg.masks import Rle


class Desk:
    """Writes small annotation files about images of 100 x 80 pixels."""

    def __init__(self, root):
        self.root = root
        self.shade = 0

    def path(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def image(self, *names, size=(100, 80), **options):
        for name in names:
            self.shade += 9
            Image.new("RGB", size, (self.shade % 256, 120, 90)).save(self.path(name), **options)
        return self.root / names[0]

    def file(self, name, content):
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(self.path(name))
        else:
            self.path(name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return self.root / name

    def cvat(self, shapes, name="hints.xml"):
        """`shapes` is the XML for each image, or for `a.png` alone. Images that are not there yet are made."""
        shapes = {"a.png": shapes} if isinstance(shapes, str) else shapes
        for image in shapes:
            if not (self.root / "images" / image).exists():
                self.image(f"images/{image}")
        body = "".join(f'<image name="{image}" width="100" height="80">{xml}</image>' for image, xml in shapes.items())
        return self.file(name, f"<annotations>{body}</annotations>")

    @staticmethod
    def click(label, x, y, group=0):
        return f'<points label="{label}" points="{x},{y}" group_id="{group}"/>'

    @staticmethod
    def box(label, left, top, right, bottom, group=0):
        return f'<box label="{label}" xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}" group_id="{group}"/>'

    @staticmethod
    def mask(*boxes):
        """The pixels in an odd number of the boxes."""
        pixels = np.zeros((80, 100), bool)
        for left, top, right, bottom in boxes:
            pixels[top:bottom, left:right] ^= True
        return Rle.from_array(pixels)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "data")
