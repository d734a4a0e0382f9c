import pytest

from hintseg.hints import Dataset, HintedObject, Marks, Sample
from hintseg.labelling.encoders import sam_size
from hintseg.recipes import LabellingSettings

CLICK = HintedObject("1", "moth", inside=Marks(points=((4, 4),)))
BOX = HintedObject("1", "moth", box=(1, 1, 6, 6))


@pytest.mark.parametrize(
    ("images", "objects", "asked", "size"),
    [
        (1, [CLICK], None, 1024),
        (10, [CLICK, BOX], None, 1024),
        (11, [CLICK], None, 512),
        (1, [CLICK] * 51, None, 512),
        (1, [BOX], None, 512),
        (1, [CLICK], 256, 256),
    ],
)
def test_only_a_few_clicks_get_sam_s_full_size(images, objects, asked, size, tmp_path):
    samples = [Sample("a.png", tmp_path / "a.png", 8, 8, objects=tuple(objects))] * images
    assert sam_size(Dataset(tuple(samples), {"moth": 1}), LabellingSettings(sam_size=asked)) == size
