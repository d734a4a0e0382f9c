"""What hints mean, whichever format they come in."""

import pytest
from PIL import Image

from hintseg.errors import HintsegError
from hintseg.formats import read
from hintseg.hints import MAX_SCRIBBLE_POINTS, Marks


def only(path):
    return read([path]).samples[0]


def test_unlabelled_and_empty_images_differ(desk):
    shapes = {
        "a.png": desk.click("cat", 5, 5),
        "b.png": "",
        "c.png": desk.click("background", 5, 5),
        "d.png": '<tag label="Background"/>',
        "e.png": '<cuboid label="cat"/>',
    }
    dataset = read([desk.cvat(shapes)])
    assert [sample.labelled for sample in dataset.samples] == [True, False, True, True, False]
    assert [sample.known_empty for sample in dataset.samples] == [False, False, True, True, False]
    assert dataset.classes == {"cat": 1}
    told = read([desk.cvat(shapes)], missing_as_empty=True)
    assert [sample.known_empty for sample in told.samples] == [False, True, True, True, False]


def test_groups_and_the_points_of_one_element_are_one_object(desk):
    pose = desk.click("nose", 20, 20, 1) + desk.box("person", 10, 10, 30, 30, 1) + desk.click("background", 11, 11, 1)
    dataset = read([desk.cvat(pose + '<points label="cat" points="1,2;3,4"/>' + desk.click("background", 90, 70))])
    person, cat = dataset.samples[0].objects
    assert (person.box, person.inside.points, person.outside.points) == ((10, 10, 30, 30), ((20, 20),), ((11, 11),))
    assert cat.inside.points == ((1, 2), (3, 4))
    assert dataset.samples[0].background.points == ((90, 70),)
    assert list(dataset.classes) == ["cat", "person"]


def test_a_click_joins_the_one_box_of_its_class_that_holds_it(desk):
    boxes = desk.box("cat", 0, 0, 40, 40) + desk.box("cat", 30, 30, 70, 70)
    sample = only(desk.cvat(desk.click("cat", 5, 5) + boxes + desk.click("cat", 35, 35) + desk.click("dog", 6, 6)))
    assert [(item.category, item.kind, item.inside.points) for item in sample.objects] == [
        ("cat", "box", ((5, 5),)),
        ("cat", "box", ()),
        ("cat", "point", ((35, 35),)),
        ("dog", "point", ((6, 6),)),
    ]


def test_only_an_objects_closed_line_is_an_outline(desk):
    ring = "10,10;50,10;50,50;10,50;10,11"
    lines = [("cat", ring), ("background", ring), ("cat", "10,70;30,70;60,70;30,70;11,70")]
    sample = only(desk.cvat("".join(f'<polyline label="{label}" points="{points}"/>' for label, points in lines)))
    outline, back_and_forth = sample.objects
    assert outline.mask == desk.mask((10, 10, 50, 50))
    assert back_and_forth.kind == "scribble"
    assert len(sample.background.scribbles[0]) == 159


def test_a_long_scribble_is_thinned_evenly(desk):
    zigzag = ";".join(f"{99 * (row % 2)},{row * 8}" for row in range(10))
    (stroke,) = only(desk.cvat(f'<polyline label="cat" points="{zigzag}"/>')).objects[0].inside.scribbles
    assert len(set(stroke)) == MAX_SCRIBBLE_POINTS
    assert (stroke[0], stroke[-1]) == ((0.5, 0.5), (99.5, 72.5))


def test_a_background_box_is_a_negative_and_not_an_object(desk):
    sample = only(desk.cvat(desk.click("cat", 50, 50) + desk.box("background", 0, 0, 2, 1)))
    assert sample.background == Marks(scribbles=(((0.5, 0.5), (1.5, 0.5)),))
    assert len(sample.objects) == 1


def test_ids_do_not_depend_on_other_objects(desk):
    first = only(desk.cvat(desk.click("cat", 5, 5) + desk.click("cat", 9, 9)))
    later = only(desk.cvat(desk.click("cat", 1, 1) + desk.click("cat", 9, 9) * 2 + desk.click("cat", 5, 5)))
    assert [item.id for item in first.objects] == [later.objects[3].id, later.objects[1].id]
    assert len({item.id for item in later.objects}) == 4


def test_unused_kinds_are_counted_and_alone_are_an_error(desk):
    cuboids = '<cuboid label="cat"/>' * 2
    assert "'cuboid': 2" in read([desk.cvat(cuboids + desk.click("cat", 5, 5))]).problems[0]
    with pytest.raises(HintsegError, match=r"(?s)No usable hint.*'cuboid': 2"):
        read([desk.cvat(cuboids)])


@pytest.mark.parametrize("x", ["nan", "inf", "-500", "1e300"])
def test_a_wild_coordinate_is_rejected(desk, x):
    dataset = read([desk.cvat(desk.click("cat", x, 5) + desk.click("cat", 100, 80))])
    assert [item.inside.points for item in dataset.samples[0].objects] == [((99.5, 79.5),)]
    assert "far outside" in dataset.problems[0]


def test_bad_images_are_reported_and_the_rest_go_on(desk):
    path = desk.cvat({f"{name}.png": desk.click("cat", 5, 5) for name in "abcd"})
    (desk.root / "images/b.png").unlink()
    desk.file("images/c.png", "not an image")
    desk.image("images/d.png", size=(50, 40))
    dataset = read([path])
    assert [sample.name for sample in dataset.samples] == ["a.png"]
    unreadable, resized, missing = dataset.problems
    assert "c.png cannot be read" in unreadable and "'b.png' is missing" in missing
    assert "50 x 40" in resized and "100 x 80" in resized


@pytest.mark.parametrize("orientation", range(1, 9))
def test_hints_are_in_the_upright_frame(desk, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    upright, sideways = (100, 80), (80, 100)
    desk.image("images/a.jpg", size=sideways if orientation > 4 else upright, exif=exif)
    desk.image("images/b.jpg", size=upright if orientation > 4 else sideways, exif=exif)
    dataset = read([desk.cvat(dict.fromkeys(["a.jpg", "b.jpg"], desk.click("cat", 95, 5)))])
    assert [(sample.name, sample.width, sample.height) for sample in dataset.samples] == [("a.jpg", 100, 80)]
    assert "EXIF" in dataset.problems[0]


def test_sources_are_joined_by_image_and_class(desk, tmp_path):
    boxes = desk.cvat({"a.png": desk.box("cat", 0, 0, 40, 40), "b.png": ""})
    table = desk.file("../sheets/more.csv", "image,label,x,y\na.png,cat,5,5\nb,dog,,\n")
    for sources in ([boxes, table], [table, boxes]):
        a, b = read(sources).samples
        assert [(item.box, item.inside.points) for item in a.objects] == [((0, 0, 40, 40), ((5, 5),))]
        assert b.tags == ("dog",)


def test_different_images_with_one_name_stay_apart_and_copies_are_joined(desk):
    desk.image("x/1.png", "y/1.png")
    tables = [desk.file(f"{name}/t.csv", f"image,label\n1.png,{name}") for name in "xy"]
    assert [(sample.name, sample.tags) for sample in read(tables).samples] == [("x/1.png", ("x",)), ("y/1.png", ("y",))]
    (desk.root / "y/1.png").write_bytes((desk.root / "x/1.png").read_bytes())
    assert [(sample.name, sample.tags) for sample in read(tables).samples] == [("1.png", ("x", "y"))]


def test_hints_never_land_on_a_namesake(desk):
    desk.image("images/a/1.png", "images/b/1.png", "images/2.png")
    rows = "a/1.png,right\n1.png,unsure\nc/1.png,missing\n2.png,right\nc/2.png,missing"
    dataset = read([desk.file("t.csv", f"image,label\n{rows}")])
    assert list(dataset.classes) == ["right"]
    assert len(dataset.problems) == 3 and "could be a/1.png or b/1.png" in dataset.problems[0]


def test_classes_that_look_alike_are_pointed_out(desk):
    dataset = read([desk.cvat(desk.click("Tom cat", 5, 5) + desk.click("tom_cat", 9, 9))])
    assert len(dataset.classes) == 2 and "'Tom cat' and 'tom_cat'" in dataset.problems[0]


def test_splits_are_kept_unless_nothing_would_train(desk):
    desk.image("a.png", "b.png", "c.png")
    rows = ["image,label,split", "a.png,cat,Validation", "b.png,cat,test", "c.png,cat,Training"]
    assert [sample.split for sample in read([desk.file("t.csv", "\n".join(rows))]).samples] == ["val", "test", "train"]
    assert [sample.split for sample in read([desk.file("t.csv", "\n".join(rows[:3]))]).samples] == [None, None]
