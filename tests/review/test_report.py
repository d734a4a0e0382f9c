import csv
import re
import subprocess
import sys
from dataclasses import replace

from PIL import Image

from hintseg.labels import ImageLabels
from hintseg.review import write_report
from hintseg.runs import History


def text_of(html):
    return " ".join(re.sub(r"<[^>]*>", " ", html).split())


def table(run):
    with (run.report_folder / "labels.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def pictures(run):
    return {path.name: path.stat().st_mtime_ns for path in (run.report_folder / "pictures").iterdir()}


def test_every_hint_is_counted_once(run):
    page = write_report(run).read_text("utf-8")
    assert [text_of(line) for line in re.findall(r"(?s)<tr.*?</tr>", page)] == [
        "Hint In rejected flagged ok merged pending failed Masks out",
        "tag 2 0 0 1 1 0 0 2",
        "point 4 1 0 1 0 1 1 2",
        "box 2 0 1 0 1 0 0 1",
        "all 8 1 1 2 2 1 1 5",
        "masks out 1 2 2 0 0 0 5",
    ]
    assert "6 with hints, 1 known to be empty, 1 without hints" in text_of(page)


def test_the_table_is_most_doubtful_first(run):
    write_report(run)
    assert [(row["image"], row["confidence"]) for row in table(run)[:5]] == [
        ("worst.png", "0.1"),
        ("tagged.png", "0.4"),
        ("boxes.png", "0.5"),
        ("tagged.png", "0.8"),
        ("good.png", "0.9"),
    ]


def test_names_are_not_formulas_in_the_table(make_run, clicked):
    run = make_run({'=1+1,"é".png': clicked("@cat")})
    write_report(run)
    assert [(row["image"], row["class"]) for row in table(run)] == [('\'=1+1,"é".png', "'@cat")]


def test_problems_and_missing_images_are_listed(run):
    write_report(run)
    run.dataset().samples[0].path.unlink()
    problems = text_of(re.search(r'(?s)<section id="problems">.*?</section>', write_report(run).read_text("utf-8"))[0])
    for expected in ("Two cuboids were skipped.", "broken.png is cut short.", "good.png :", "0.png is missing"):
        assert expected in problems


def test_training_adds_curves_and_predictions(run):
    assert "No model yet" in write_report(run).read_text("utf-8")
    predicted = tuple(replace(label, kind=None) for label in run.labels("good.png").labels)
    held_back = [ImageLabels("good.png", predicted), ImageLabels("worst.png"), ImageLabels("unseen.png", predicted)]
    run.save_results(History([10, 20], {"total": [2.0, 0.5], "idle": [0, 0]}), held_back)
    page = write_report(run).read_text("utf-8")
    assert 'points="50.00,0.00 100.00,75.00' in page
    assert "On the 2 that have labels, its masks overlap them with a mean IoU of 0.50" in text_of(page)
    assert "accuracy" not in page.lower()


def test_only_changed_pictures_are_drawn_again(run):
    write_report(run)
    (run.report_folder / "pictures" / "mine.png").touch()
    before = pictures(run)
    write_report(run)
    assert pictures(run) == before

    Image.new("RGB", (80, 60), "red").save(run.dataset().samples[0].path, "BMP")
    labels = run.labels("worst.png")
    run.save_labels(replace(labels, labels=(replace(labels.labels[0], category="dog"),)), run.fused_map("worst.png"))
    write_report(run)
    after = pictures(run)
    assert sorted(name[-3:] for name, _ in after.items() - before.items()) == ["jpg", "png"]
    assert len(after) == len(before)
    assert "mine.png" in after


def test_a_run_without_hints_has_a_report(make_run):
    assert "0 hints in" in text_of(write_report(make_run({"a.png": ({}, None)})).read_text("utf-8"))


def test_torch_is_not_imported():
    modules = "hintseg.review.report, hintseg.evaluation.folders, hintseg.evaluation.instances"
    code = f"import sys, {modules}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
