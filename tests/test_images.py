import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from hintseg import images

UPRIGHT = np.kron(np.array([[10, 60, 110], [160, 210, 250]], np.uint8), np.ones((16, 16), np.uint8))
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.T,
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].T,
    8: np.rot90(UPRIGHT, -1),
}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_loads_upright(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    path = tmp_path / f"photo.{suffix}"
    Image.fromarray(STORED[orientation]).convert("RGB").save(path, exif=exif, lossless=True)
    loaded = images.load(path)
    assert images.upright_size(path) == loaded.size == (48, 32)
    assert np.abs(np.asarray(loaded)[..., 0] - UPRIGHT.astype(int)).max() <= 3
    assert images.to_rgb(loaded).tobytes() == loaded.tobytes()


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("LA", "png"), ("P", "png"), ("RGBA", "png"), ("CMYK", "tif"), ("CMYK", "jpg")]
)
def test_every_mode_becomes_the_same_rgb(tmp_path, mode, suffix):
    Image.fromarray(UPRIGHT).convert(mode).save(tmp_path / f"a.{suffix}")
    loaded = images.load(tmp_path / f"a.{suffix}")
    assert loaded.mode == "RGB"
    assert np.abs(np.asarray(loaded) - UPRIGHT[..., None].astype(int)).max() <= 3


@pytest.mark.parametrize(("dtype", "suffix"), [(np.uint16, "png"), (np.uint16, "tif"), (np.float32, "tif")])
def test_deep_grey_is_stretched_and_not_clipped(tmp_path, dtype, suffix):
    Image.fromarray(np.array([[1000, 1400, 3000]], dtype)).save(tmp_path / f"a.{suffix}")
    assert np.asarray(images.load(tmp_path / f"a.{suffix}"))[0, :, 1].tolist() == [0, 51, 255]


def test_png_data_named_jpg(tmp_path):
    Image.fromarray(UPRIGHT).save(tmp_path / "a.jpg", "PNG")
    assert np.array_equal(np.asarray(images.load(tmp_path / "a.jpg"))[..., 2], UPRIGHT)


def test_the_size_of_a_png_needs_no_decoding(tmp_path, monkeypatch):
    Image.fromarray(UPRIGHT).save(tmp_path / "a.png")
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", lambda _: pytest.fail("decoded"))
    assert images.upright_size(tmp_path / "a.png") == (48, 32)


def test_a_bad_image_is_named(tmp_path):
    Image.fromarray(UPRIGHT).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-30])
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255\n")
    for name, cause in [("cut.jpg", "cannot be read"), ("huge.pgm", "too large"), ("gone.jpg", "missing")]:
        with pytest.raises(images.ImageError, match=f"{name}.*{cause}"):
            images.load(tmp_path / name)


def test_find_leaves_out_hidden_files_and_runs(tmp_path):
    for name in ["b.JPG", "a/c.png", "._b.JPG", "notes.txt", "run/run.json", "run/dataset.json", "run/labels/x.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert images.find(tmp_path) == [tmp_path / "a/c.png", tmp_path / "b.JPG"]
