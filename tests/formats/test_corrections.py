"""The correction loop, with each edit made as labelme and as CVAT would save it."""

import json
from xml.etree import ElementTree

import pytest

from hintseg.errors import HintsegError
from hintseg.formats import read, write, write_doubtful
from hintseg.hints import Dataset
from hintseg.labels import ImageLabels, Label
from hintseg.runs import read_record, write_record


class Editor:
    """An export, opened at the image `a.png`."""

    def __init__(self, format, path):
        self.format, self.path = format, path
        self.file = path if format == "cvat" else path / "a.json"

    def edit(self, change):
        """Change the list of the image's shapes."""
        if self.format == "labelme":
            document = json.loads(self.file.read_text())
            document["shapes"] = change(document["shapes"])
            self.file.write_text(json.dumps(document))
        else:
            tree = ElementTree.parse(self.file)
            image = tree.find("image[@name='a.png']")
            image[:] = change(list(image))
            tree.write(self.file)
        return self.path

    def add(self, label, points, group=None):
        kind = {1: "point", 2: "rectangle"}.get(len(points), "polygon")
        shape = {"label": label, "shape_type": kind, "points": points, "group_id": group}
        if self.format == "cvat":
            shape = ElementTree.Element({"point": "points", "rectangle": "box"}.get(kind, kind), label=label)
            shape.attrib |= {"group_id": str(group or 0), "points": ";".join(f"{x},{y}" for x, y in points)}
            shape.attrib |= dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, points[0] + points[-1]), strict=True))
        return self.edit(lambda shapes: [*shapes, shape])

    def relabel_first(self, label):
        def change(shapes):
            (shapes[0] if self.format == "labelme" else shapes[0].attrib)["label"] = label
            return shapes

        return self.edit(change)


class Loop:
    """Two cats in `a.png`, of which the first is in doubt, and one in `b.png`."""

    def __init__(self, desk, format, out):
        self.desk, self.format, self.out, self.exports = desk, format, out, 0
        cats = desk.click("cat", 20, 20) + desk.click("cat", 85, 65)
        self.hints = desk.cvat({"a.png": cats, "b.png": desk.click("cat", 50, 50)})
        self.dataset = read([self.hints])
        (first, second), (third,) = (sample.objects for sample in self.dataset.samples)
        self.labels = {
            "a.png": [
                Label(
                    first.id, "cat", "point", desk.mask((10, 10, 30, 30), (25, 25, 30, 30)), 0.1, "flagged", "Unsteady"
                ),
                Label(second.id, "cat", "point", desk.mask((80, 60, 90, 70)), 0.9),
            ],
            "b.png": [Label(third.id, "cat", "point", desk.mask((40, 40, 60, 60)), 0.5)],
        }

    def export(self, count=1, dataset=None):
        self.exports += 1
        path = self.out / f"export{self.exports}{'.xml' if self.format == 'cvat' else ''}"
        labels = {name: ImageLabels(name, tuple(found)) for name, found in self.labels.items()}.get
        if count:
            self.written = write_doubtful(self.format, dataset or self.dataset, labels, path, count)
        else:
            write(self.format, dataset or self.dataset, labels, path, "instance")
        return Editor(self.format, path)

    def given_back(self, path):
        """The dataset with the corrections, which is the same however they are given."""
        dataset = read([self.hints, path])
        write_record(self.out / "stored.json", dataset)
        stored = read_record(self.out / "stored.json", Dataset)
        for sources, previous in [
            ([path, self.hints], None),
            ([path], self.dataset),
            ([path], stored),
            ([self.hints], stored),
            ([self.hints, path], stored),
        ]:
            again = read(sources, previous=previous)
            assert (again.samples, again.classes) == (dataset.samples, dataset.classes)
        return dataset

    def objects(self, path):
        return self.given_back(path).samples[0].objects


@pytest.fixture(params=["labelme", "cvat"])
def loop(request, desk, tmp_path):
    return Loop(desk, request.param, tmp_path)


def test_the_worst_are_written_with_their_images(loop, tmp_path):
    loop.labels["b.png"] = [Label("x", "cat", "mask", loop.desk.mask((0, 0, 5, 5)), 0)]
    editor = loop.export(5)
    assert loop.written == 2 and "Unsteady" in editor.file.read_text()
    assert [path.name for path in tmp_path.glob("export*/*.png")] == ["a.png"]


@pytest.mark.parametrize("count", [1, 3, None])
def test_an_untouched_export_changes_nothing(loop, count):
    assert loop.given_back(loop.export(count).path) == loop.dataset


def test_an_untouched_review_alone_has_no_hints(loop):
    with pytest.raises(HintsegError, match="no correction"):
        read([loop.export().path])


def test_a_full_export_alone_is_finished_masks(loop):
    path, images = loop.export(None).path, loop.desk.root / "images"
    fresh = read([path], images)
    assert [item.mask for item in fresh.samples[0].objects] == [label.mask for label in loop.labels["a.png"]]
    assert read([path], images, previous=fresh) == fresh


@pytest.mark.parametrize("count", [1, None])
@pytest.mark.parametrize("group", [1, None])
def test_clicks_correct_their_object(loop, group, count):
    editor = loop.export(count)
    editor.add("cat", [(35, 20)], group)
    first, second = loop.objects(editor.add("background", [(12, 12)], group))
    assert (first.id, first.corrected, first.mask) == (loop.labels["a.png"][0].id, True, None)
    assert (first.inside.points, first.outside.points) == (((20, 20), (35, 20)), ((12, 12),))
    assert second == loop.dataset.samples[0].objects[1]


@pytest.mark.parametrize("group", [1, None])
def test_a_box_wins_over_a_click_that_missed(loop, group):
    first, _ = loop.objects(loop.export().add("cat", [(5, 5), (18, 28)], group))
    assert (first.box, first.inside.points, first.corrected) == ((5, 5, 18, 28), (), True)


@pytest.mark.parametrize(("group", "delete"), [(1, True), (None, True), (None, False)])
def test_a_redrawn_mask_is_finished(loop, group, delete):
    editor = loop.export()
    editor.edit(lambda shapes: shapes[delete:])
    first, _ = loop.objects(editor.add("cat", [(8, 8), (40, 8), (40, 30), (8, 30)], group))
    assert first.mask == loop.desk.mask((8, 8, 40, 30)) and first.corrected


def test_a_new_object_leaves_the_others_alone(loop):
    editor = loop.export()
    editor.add("cat", [(90, 5)])
    *old, cat, dog = loop.objects(editor.add("dog", [(20, 20)]))
    assert tuple(old) == loop.dataset.samples[0].objects
    assert [(item.category, item.corrected) for item in (cat, dog)] == [("cat", True), ("dog", True)]


def test_two_boxes_split_an_object_and_a_new_group_is_a_new_object(loop):
    editor = loop.export()
    editor.add("cat", [(15, 10), (30, 30)])
    editor.add("cat", [(10, 10), (15, 30)])
    first, _, *new = loop.objects(editor.add("cat", [(33, 33)], 7))
    assert first.box == (15, 10, 30, 30)
    assert {item.box or item.inside.points for item in new} == {(10, 10, 15, 30), ((33, 33),)}


def test_relabelling_changes_the_class_or_removes_the_object(loop):
    first, second = loop.objects(loop.export().relabel_first("dog"))
    assert (first.category, first.kind) == ("dog", "point")
    assert loop.objects(loop.export().relabel_first("background")) == (second,)


def test_relabelling_one_object_does_not_name_the_other_unnamed_ones(loop):
    loop.hints = loop.desk.cvat({"a.png": loop.desk.click("", 20, 20) + loop.desk.click("", 85, 65)})
    loop.dataset = read([loop.hints])
    first = loop.dataset.samples[0].objects[0]
    loop.labels = {"a.png": [Label(first.id, "object", "point", loop.desk.mask((10, 10, 30, 30)), 0.1)]}
    assert [item.category for item in loop.objects(loop.export().relabel_first("dog"))] == ["dog", "object"]


def test_a_deleted_mask_is_reported(loop):
    dataset = loop.given_back(loop.export().edit(lambda shapes: shapes[1:]))
    assert dataset.samples == loop.dataset.samples and "Deleted masks" in dataset.problems[0]


def test_an_empty_mask_can_be_corrected(loop):
    loop.labels["a.png"][0] = Label(loop.labels["a.png"][0].id, "cat", "point", loop.desk.mask(), 0, "flagged")
    first, _ = loop.objects(loop.export().add("cat", [(5, 5), (40, 40)]))
    assert first.box == (5, 5, 40, 40)


def test_the_later_round_wins_and_the_earlier_is_kept(loop):
    early = loop.export()
    early.add("background", [(12, 12)])
    once = read([early.add("cat", [(5, 5), (35, 35)])], previous=loop.dataset)
    late = loop.export(dataset=once).add("cat", [(8, 8), (32, 32)])
    twice = read([late], previous=once)
    for dataset in (twice, read([early.path], previous=twice), read([late, early.path, loop.hints])):
        first, _ = dataset.samples[0].objects
        assert (first.box, first.outside.points) == ((8, 8, 32, 32), ((12, 12),))


def test_a_mistaken_correction_can_be_moved(loop):
    editor = loop.export()
    once = read([editor.add("cat", [(35, 20)])], previous=loop.dataset)
    editor.edit(lambda shapes: shapes[:-1])
    assert read([editor.add("cat", [(20, 35)])], previous=once).samples[0].objects[0].inside.points == (
        (20, 20),
        (20, 35),
    )


def test_corrections_outlast_an_image_that_is_away(loop):
    once = read([loop.export().add("cat", [(35, 20)])], previous=loop.dataset)
    away = read([loop.desk.cvat({"b.png": loop.desk.click("cat", 50, 50)}, "fewer.xml")], previous=once)
    assert [sample.name for sample in away.samples] == ["b.png"]
    assert read([loop.hints], previous=away).samples == once.samples


def test_correcting_an_object_from_a_tag_keeps_the_others(loop):
    loop.hints = loop.desk.cvat({"a.png": '<tag label="cat"/><tag label="dog"/>', "b.png": '<tag label="background"/>'})
    loop.dataset, mask = read([loop.hints]), loop.desk.mask
    loop.labels = {
        "a.png": [
            Label("tag-cat-0", "cat", "tag", mask((10, 10, 30, 30)), 0.1, peak=(20, 20)),
            Label("tag-cat-1", "cat", "tag", mask((80, 60, 90, 70)), 0.9, peak=(85, 65)),
            Label("tag-dog-0", "dog", "tag", mask((50, 0, 60, 9)), 0.9, peak=(55, 5)),
        ]
    }
    editor = loop.export()
    assert loop.given_back(editor.path) == loop.dataset
    sample = loop.given_back(editor.add("background", [(12, 12)])).samples[0]
    assert [(item.id, item.inside.points, item.outside.points, item.corrected) for item in sample.objects] == [
        ("tag-cat-0", ((20, 20),), ((12, 12),), True),
        ("tag-cat-1", ((85, 65),), (), False),
    ]
    assert sample.unlocated == ["dog"]
