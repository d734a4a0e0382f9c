"""The command line: what it prints, and how a user's mistakes end."""

import json
import subprocess
import sys

import pytest

from hintseg import cli, pretrained
from hintseg.runs import Run


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a command, and returns its exit value (0, or the message) and what it printed."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["hintseg", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, capsys.readouterr()

    return run


def test_help_and_inspect_do_not_import_pytorch(scenes):
    hints = scenes.hints(["point", "box", "box"])
    for words in ["--help"], ["inspect", hints, "--json"]:
        done = subprocess.run([sys.executable, "-X", "importtime", "-m", "hintseg", *words], capture_output=True)
        assert done.returncode == 0 and b" torch\n" not in done.stderr
    assert json.loads(done.stdout)["hints"] == {"tag": 0, "point": 3, "box": 6, "scribble": 0, "mask": 0}


def test_bad_images_are_reported_and_the_rest_go_on(command, copy, scenes):
    hints = scenes.hints(["point", "box", "scribble"])
    (scenes.folder / "images" / "00.png").unlink()
    cut = scenes.folder / "images" / "01.png"
    cut.write_bytes(cut.read_bytes()[:2000])
    code, printed = command("run", hints, "--out", copy.path, "--set", "training.epochs=1")
    assert code == 0 and printed.out == ""
    assert "00.png" in printed.err and "01.png cannot be read" in printed.err
    assert "7 labels" in printed.err and "Training on 7 images" in printed.err


def test_a_broken_annotation_file_is_named(command, scenes, tmp_path):
    hints = scenes.hints(["point"])
    hints.write_text(hints.read_text()[:200])
    code, _ = command("label", hints, "--out", tmp_path / "run")
    assert "hints.xml" in code and not (tmp_path / "run").exists()


def test_weights_that_cannot_be_downloaded_give_the_cause_and_the_fix(command, scenes, tmp_path, monkeypatch):
    def offline(*given, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(pretrained, "snapshot_download", offline)
    code, _ = command("label", scenes.hints(["point"]), "--out", tmp_path / "run", "--set", "labelling.sam=a/b")
    assert "a/b could not be downloaded (no route)" in code and "--local-dir" in code


@pytest.mark.parametrize(
    "options, message",
    [
        (["--set", "labelling.veiws=2"], "no setting 'labelling.veiws'"),
        (["--set", "training.batch=0"], "training.batch cannot be 0"),
        (["--recipe", "wish", "--task", "binary"], "no task 'binary'"),
        (["--device", "abacus"], "no device 'abacus'"),
    ],
)
def test_bad_options_are_refused_before_labelling(command, scenes, tmp_path, options, message):
    assert message in command("run", scenes.hints(["point"]), "--out", tmp_path / "run", *options)[0]
    assert not (tmp_path / "run" / "labels").exists()


def test_a_tag_on_every_image_is_refused(command, scenes, tmp_path):
    assert (
        "Every labelled image is tagged 'disc'" in command("label", scenes.hints(["tag"]), "--out", tmp_path / "r")[0]
    )


def test_a_busy_run_is_refused(command, copy):
    with Run(copy.path).locked():
        assert "Another hintseg command is using" in command("train", copy.path)[0]


def test_the_users_files_are_never_overwritten(command, binary_run, scenes, unseen):
    hints, photos = scenes.hints(["point"]), scenes.folder / "images"
    before = {path: path.read_bytes() for path in scenes.folder.rglob("*") if path.is_file()}
    for words in (
        ["label", hints, "--out", scenes.folder],
        ["demo", "--out", scenes.folder],
        ["predict", binary_run.path, unseen.folder / "images", "--out", photos],
        ["export", binary_run.path, "--format", "png", "--out", photos],
        *(["export", binary_run.path, "--format", format, "--out", hints] for format in ("coco", "cvat", "onnx")),
    ):
        assert "Choose" in command(*words)[0]
    assert {path: path.read_bytes() for path in scenes.folder.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("format, pattern", [("overlay", "*.png"), ("yolo", "labels/**/*.txt"), ("labelme", "*.json")])
def test_predictions_come_in_other_formats(command, instance_run, unseen, tmp_path, format, pattern):
    assert (
        command("predict", instance_run.path, unseen.folder / "images", "--out", tmp_path, "--format", format)[0] == 0
    )
    assert len(list(tmp_path.glob(pattern))) == 3
