"""A rerun redoes what changed and nothing else, and an interrupted job ends as it would have."""

import errno
import json
import shutil
import subprocess
import sys
import time

import pytest
import torch
from PIL import Image, ImageOps
from safetensors import SafetensorError
from safetensors.torch import load_file

import hintseg
from hintseg import files
from hintseg.labelling.sam import Sam
from hintseg.models import store
from hintseg.models.backbones import Transformer
from hintseg.runs import Run
from hintseg.training import loop

SHORT = {"training.epochs": 3}


@pytest.fixture
def encoded(monkeypatch):
    """Lists each call of an encoder."""
    calls = []
    for owner, name in (Sam, "encode"), (Transformer, "frozen"):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, real=real, name=name: calls.append(name) or real(*given))
    return calls


def all_labels(run):
    return {sample.name: run.labels(sample.name).labels for sample in run.dataset().samples}


def test_nothing_changed_encodes_and_trains_nothing(copy, scenes, encoded):
    before = all_labels(copy), copy.weights_file.stat().st_mtime_ns
    shutil.rmtree(copy.cache_folder)
    hintseg.run(scenes.hints(["point", "box", "scribble"]), copy.path)
    assert (all_labels(copy), copy.weights_file.stat().st_mtime_ns) == before
    assert encoded == []


def test_a_changed_image_is_labelled_afresh(copy, scenes, encoded):
    path = scenes.folder / "images" / "01.png"
    ImageOps.invert(Image.open(path)).save(path)
    with pytest.raises(hintseg.HintsegError, match=r"01\.png is not labelled, or has changed"):
        hintseg.train(copy.path, images=scenes.folder / "images")
    hintseg.label(scenes.hints(["point", "box", "scribble"]), copy.path)
    assert encoded.count("frozen") == 1 and "encode" in encoded


def test_changed_hints_and_settings_reach_the_labels(copy, scenes, encoded):
    hintseg.label(scenes.hints(["box"], ("square",)), copy.path)
    assert scenes.iou(copy.labels("01.png").masks[0].to_array(), "01.png", "square") > 0.9
    assert copy.labels("00.png") is None
    assert "frozen" not in encoded
    encoded.clear()
    hintseg.label(scenes.folder / "hints.xml", copy.path, settings={"labelling.sam_size": 192})
    assert encoded.count("encode") >= 6


def test_training_shares_the_pass_that_labelling_made(copy, encoded):
    hintseg.train(copy.path, settings=SHORT | {"training.augmentation": "none", "training.finishing_blocks": 0})
    assert encoded == []


def test_finishing_changes_the_last_four_blocks_and_no_other(copy):
    finished = load_file(copy.weights_file)
    hintseg.train(copy.path, settings={"training.epochs": 0.5, "training.finishing_blocks": 0})
    frozen = load_file(copy.weights_file)
    changed = [name for name in frozen if name.startswith("backbone") and not torch.equal(frozen[name], finished[name])]
    assert {name.split(".")[3] for name in changed} == {"8", "9", "10", "11"}


def test_a_correction_wins_and_leaves_the_other_labels(copy, seen, tmp_path, encoded):
    before = all_labels(copy)
    hintseg.export(copy.path, "labelme", tmp_path / "fixes", doubtful=1)
    (path,) = (tmp_path / "fixes").rglob("*.json")
    document = json.loads(path.read_text())
    document["shapes"][0]["points"] = [[10, 10], [50, 10], [50, 40], [10, 40]]
    path.write_text(json.dumps(document))
    for source in tmp_path / "fixes", seen.folder / "hints.xml":
        hintseg.label(source, copy.path)
        after = all_labels(copy)
        (fixed,) = after.pop(f"{path.stem}.png")
        assert (fixed.kind, fixed.mask.box, fixed.confidence) == ("mask", (10, 10, 50, 40), 1)
        assert after.items() < before.items()
    assert encoded == []


def test_labelling_goes_on_after_a_full_disk(binary_run, seen, small, tmp_path, monkeypatch):
    real, out = files.write, tmp_path / "run"

    def write(path, content):
        if len(list(out.glob("labels/*.json"))) == 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(files, "write", write)
        hintseg.label(seen.folder / "hints.xml", out, settings=small)
    hintseg.label(seen.folder / "hints.xml", out)
    assert all_labels(Run(out)) == all_labels(binary_run)


def test_a_full_disk_while_saving_a_model_is_named_and_leaves_the_last_one(copy, monkeypatch):
    def save_model(network, path):
        raise SafetensorError("No space left on device")

    before = copy.weights_file.read_bytes(), copy.model_file.read_bytes()
    monkeypatch.setattr(store, "save_model", save_model)
    with pytest.raises(OSError, match="could not be written: No space"):
        hintseg.train(copy.path, settings={"training.epochs": 0.5})
    assert (copy.weights_file.read_bytes(), copy.model_file.read_bytes()) == before


@pytest.mark.parametrize(
    ("task", "before", "after"),
    [
        ("binary", [0, 1, 2, 3], [3, 4, 5, 6, 0, 1]),
        ("binary", [0, 1, 2, 3, 4, 5, 6, 0, 1], [1]),  # while finishing
        ("instance", [0, 1, 2, 3], [3, 4, 5, 6]),
    ],
)
def test_interrupted_training_ends_with_the_same_weights(task, before, after, request, tmp_path, monkeypatch):
    source = request.getfixturevalue(f"{task}_run").path
    whole, broken = (Run(shutil.copytree(source, tmp_path / name)) for name in ("whole", "broken"))
    hintseg.train(whole.path, settings=SHORT)
    real, steps = loop.Loop._step, []

    def step(self, examples, number):
        steps.append(number)
        if steps == before:
            raise KeyboardInterrupt
        real(self, examples, number)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Loop, "_step", step)
    with pytest.raises(KeyboardInterrupt):
        hintseg.train(broken.path, settings=SHORT)
    shutil.rmtree(broken.cache_folder)
    hintseg.train(broken.path)
    assert steps == before + after
    torch.testing.assert_close(load_file(broken.weights_file), load_file(whole.weights_file), rtol=0, atol=0)
    assert broken.history() == whole.history()
    assert not broken.checkpoint_file.exists()


def test_running_out_of_memory_splits_the_batch(copy, monkeypatch):
    real, sizes = loop.Loop._gradients, []

    def gradients(self, chunk, *given):
        sizes.append(chunk)
        if chunk > 1:
            raise torch.OutOfMemoryError
        return real(self, chunk, *given)

    hintseg.train(copy.path, settings=SHORT)
    expected = copy.history().losses
    copy.weights_file.unlink()
    monkeypatch.setattr(loop.Loop, "_gradients", gradients)
    hintseg.train(copy.path)
    assert sizes[5:12] == [1] * 7 and sizes.count(1) == 9
    assert copy.history().losses == {name: pytest.approx(curve, rel=0.02) for name, curve in expected.items()}


def hintseg_command(run, out, settings):
    """The arguments that make a run like this one."""
    hints = run.dataset().samples[0].path.parents[1] / ("hints.xml" if run.manifest().task == "binary" else "two.xml")
    return ["-m", "hintseg", "run", hints, "--out", out, *(f"--set={name}={value}" for name, value in settings.items())]


def test_labelling_goes_on_after_sigkill(binary_run, seen, small, tmp_path):
    process = subprocess.Popen([sys.executable, *hintseg_command(binary_run, tmp_path, small)])
    while len(list(tmp_path.glob("labels/*.json"))) < 2 and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    assert process.wait() != 0
    hintseg.label(seen.folder / "hints.xml", tmp_path)
    assert all_labels(Run(tmp_path)) == all_labels(binary_run)


@pytest.mark.parametrize("task", ["binary", "instance"])
def test_two_processes_label_and_train_as_one_does(task, request, small, tmp_path):
    """Each step's loss depends on all the gradients before it."""
    reference, two = request.getfixturevalue(f"{task}_run"), Run(tmp_path / "two")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = hintseg_command(reference, two.path, small | {"training.epochs": 2})
    subprocess.run([*launch, *command, "--device=cpu"], check=True, timeout=300)
    for name, labels in all_labels(reference).items():
        for label, other in zip(labels, two.labels(name).labels, strict=True):
            assert (label.mask.to_array() != other.mask.to_array()).mean() < 0.001
            assert label.confidence == pytest.approx(other.confidence, abs=0.01)
    one = Run(shutil.copytree(two.path, tmp_path / "one"))
    one.weights_file.unlink()
    hintseg.train(one.path, device="cpu")
    expected = {name: pytest.approx(curve, rel=0.02, abs=0.002) for name, curve in one.history().losses.items()}
    assert two.history().losses == expected
