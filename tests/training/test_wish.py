"""WISH on drawn shapes, with a tiny ResNet and SAM 2.1 tiny at a small size."""

import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from safetensors.torch import load_file
from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, ResNetConfig, ResNetModel, SwinConfig

import hintseg
from hintseg import recipes
from hintseg.cache import TensorCache
from hintseg.labels import ImageLabels
from hintseg.masks import Rle
from hintseg.models.mask2former import Mask2Former
from hintseg.models.spec import Spec
from hintseg.runs import Run
from hintseg.training import loop
from hintseg.training.examples import Examples
from hintseg.training.job import Job
from hintseg.training.matching import Predicted
from hintseg.training.targets import instance_targets
from hintseg.training.wish import WishObjective

SIDE = 64
DISC, SQUARE = (6, 6, 30, 30), (36, 34, 58, 56)
CLICK = '<points label="disc" points="18,18"/>'
HINTS = {
    "box": '<box label="square" xtl="36" ytl="34" xbr="58" ybr="56"/>',
    "click-and-tag": CLICK + '<tag label="square"/>',
    "empty": '<tag label="background"/>',
    "mask": '<polygon label="square" points="36,34;58,34;58,56;36,56"/>',
    "scribble": '<polyline label="disc" points="10,18;26,18"/>',
    "tag": '<tag label="disc"/>',
}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wish")
    (folder / "images").mkdir()
    for name, hints in HINTS.items():
        image = Image.new("RGB", (SIDE, SIDE), "grey")
        if "disc" in hints:
            ImageDraw.Draw(image).ellipse(DISC, "red")
        if "square" in hints:
            ImageDraw.Draw(image).rectangle(SQUARE, "blue")
        image.save(folder / "images" / f"{name}.png")
    entries = (
        f'<image name="{name}.png" width="{SIDE}" height="{SIDE}">{hints}</image>' for name, hints in HINTS.items()
    )
    (folder / "hints.xml").write_text(f"<annotations><version>1.1</version>{''.join(entries)}</annotations>")
    torch.manual_seed(0)
    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16, 32, 64], depths=[1] * 4, layer_type="basic")
    ResNetModel(backbone).save_pretrained(folder / "resnet")
    settings = {
        "labelling": {"sam": "facebook/sam2.1-hiera-tiny", "sam_size": 128},
        "model": {
            "backbone": str(folder / "resnet"),
            "size": SIDE,
            "queries": 6,
            "decoder_layers": 1,
            "encoder_layers": 1,
        },
        "training": {"batch": 6, "epochs": 12, "learning_rate": 5e-4, "cam_warm_up": 0.25, "peak_refreshes": 2},
    }
    hintseg.label(folder / "hints.xml", folder / "run", recipe="wish", settings=settings, device="cpu")
    return folder


@pytest.fixture(scope="module")
def trained(labelled):
    path = shutil.copytree(labelled / "run", labelled / "trained")
    hintseg.train(path, device="cpu")
    return Run(path)


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


def objective_of(folder, **training):
    run = Run(folder / "run")
    settings = recipes.resolve("wish", "instance", run.manifest().settings)
    settings, dataset = recipes.override(settings, {"training": training}), run.dataset()
    spec = Spec("instance", dataset.classes, settings.model)
    job = Job(run, list(dataset.samples), spec, settings, torch.device("cpu"), 12, TensorCache(run.cache_folder, 1))
    torch.manual_seed(0)
    return WishObjective(Mask2Former(spec), job)


def example_of(objective, name):
    job = objective.job
    return Examples(replace(job, samples=[one for one in job.samples if one.name == f"{name}.png"]), False)[0]


def test_a_run_from_mixed_hints_learns_and_locates_its_tags(labelled, trained, tmp_path):
    history = trained.history()
    assert set(history.losses) == {"class", "prompt", "mask", "cam", "self"}
    assert history.losses["mask"][:3] == [0, 0, 0]
    assert history.losses["mask"][-1] < history.losses["mask"][3]
    assert all(curve[-1] > 0 for curve in history.losses.values())
    for name, category in ("tag.png", "disc"), ("click-and-tag.png", "square"):
        before, after = Run(labelled / "run").labels(name), trained.labels(name)
        kept = [label for label in before.labels if label.status != "pending"]
        found = after.labels[len(kept) :]
        assert after.key == before.key and list(after.labels[: len(kept)]) == kept
        assert found[0].id == f"tag-{category}-0"
        assert all(label.peak and label.mask in label.candidates for label in found)
    assert hintseg.predict(trained.path, labelled / "images", tmp_path, device="cpu") == len(HINTS)


def test_a_resumed_run_ends_with_the_same_weights_and_labels(labelled, trained, tmp_path, monkeypatch):
    run = Run(shutil.copytree(labelled / "run", tmp_path / "run"))
    save = loop.Loop._save

    def save_and_stop(self, step):
        if step == 5:  # between two refreshes of the peaks
            save(self, step)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(loop.Loop, "_save", save_and_stop)
        hintseg.train(run.path, device="cpu")
    assert run.checkpoint_file.is_file()
    hintseg.train(run.path, device="cpu")
    torch.testing.assert_close(load_file(run.weights_file), load_file(trained.weights_file), atol=0, rtol=0)
    assert run.labels("tag.png") == trained.labels("tag.png")


def test_a_peak_becomes_an_object_for_the_matcher(labelled):
    objective = objective_of(labelled, augmentation="none")
    example = example_of(objective, "tag")
    assert objective([example], 11)["mask"] == 0
    maps = torch.zeros(2, 8, 8)
    maps[:, 1, 2], maps[:, 3, 2] = 1, 0.9  # both on the disc
    objective.tags.refresh(lambda image: maps)
    [label] = objective.tags.found["tag.png"]
    assert label.mask.box == pytest.approx(DISC, abs=2)
    terms = objective([example], 11)
    assert terms["mask"] > 0 and terms["prompt"] > 0


def test_the_choice_among_candidates_opens_after_its_warm_up(labelled):
    def mask_loss(step, candidates):
        objective = objective_of(labelled, candidates=candidates, candidates_warm_up=0.5)
        example = example_of(objective, "box")
        [label] = example.labels.labels
        wrong = replace(
            label,
            mask=Rle.from_array(~label.mask.to_array()),
            candidates=(Rle.from_array(np.ones((SIDE, SIDE), bool)), label.mask),
        )
        return objective([replace(example, labels=ImageLabels("box.png", (wrong,)))], step)["mask"]

    assert mask_loss(7, "best") == mask_loss(7, "label")
    assert mask_loss(8, "best") != mask_loss(8, "label")


def test_a_tag_that_finds_nothing_is_rejected(labelled):
    untrained = {labels.name: labels for labels in objective_of(labelled).found_labels()}
    [label] = untrained["tag.png"].labels
    assert (label.status, label.mask) == ("rejected", None)
    assert "No object was found" in label.reason


def test_a_view_with_no_object_has_a_finite_loss(labelled):
    objective = objective_of(labelled)
    terms = objective([example_of(objective, "empty")], 11)
    sum(terms.values()).backward()
    assert 0 < terms["class"].item() < math.inf
    assert terms["mask"] == terms["prompt"] == terms["self"] == 0
    assert all(value.grad.isfinite().all() for value in objective.parameters() if value.grad is not None)


def test_ignore_regions_add_no_loss(labelled):
    objective = objective_of(labelled, augmentation="none")
    example, ignore = example_of(objective, "box"), np.zeros((SIDE, SIDE), bool)
    ignore[:, :32] = True
    example = replace(example, sample=replace(example.sample, ignore=Rle.from_array(ignore)))
    masks = torch.full((3, 16, 16), -5.0)
    masks[0, 9:14, 9:14], masks[1, :, :8], masks[2, :4, 8:] = 5, 5, 5  # the object, the region, and a false alarm
    classes, maps = torch.zeros(3, 3, requires_grad=True), torch.zeros(2, 16, 16, requires_grad=True)
    layer = Predicted(classes, torch.zeros(3, 3, 256), masks.requires_grad_().flatten(1))
    terms = objective.query_terms([layer], maps, instance_targets(example, objective.classes, 16, "best"), 0)
    sum(term for _, term in terms).backward()
    assert classes.grad.any(1).tolist() == [True, False, True]
    for gradient in masks.grad, maps.grad:
        assert gradient[..., 8:].any() and not gradient[..., :8].any()

    ignored = replace(example.sample, ignore=Rle.from_array(ignore | True))
    terms = objective([replace(example, sample=ignored, labels=ImageLabels("box.png"))], 11)
    assert {name: term.item() for name, term in terms.items()} == dict.fromkeys(terms, 0)


def test_a_loss_does_not_depend_on_batch_mates(labelled, monkeypatch):
    monkeypatch.setattr("hintseg.training.sampling.POINTS", 64)
    objective = objective_of(labelled).train()
    examples = [example_of(objective, name) for name in ("box", "scribble")]
    first, second = (objective([example], 11) for example in examples)
    apart = {name: (first[name] + second[name]) / 2 for name in first}
    torch.testing.assert_close(objective(examples, 11), apart, rtol=1e-3, atol=1e-4)


def test_tags_without_class_maps_are_refused(labelled):
    with pytest.raises(hintseg.HintsegError, match="cam_weight"):
        objective_of(labelled, cam_weight=0)


def test_a_checkpoint_gets_new_classes_and_rebuilds_without_its_folder(tmp_path, offline):
    swin = SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[1, 2, 3, 4])
    sizes = dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim", "dim_feedforward"), 32)
    config = Mask2FormerConfig(backbone_config=swin, encoder_layers=1, decoder_layers=2, num_queries=5, **sizes)
    source = Mask2FormerForUniversalSegmentation(config).eval()
    source.save_pretrained(tmp_path / "source")
    spec = Spec("instance", {"a": 1, "b": 2, "c": 3}, recipes.ModelSettings(checkpoint=str(tmp_path / "source")))
    network = Mask2Former(spec).eval()
    torch.testing.assert_close(network.model.state_dict(), source.model.state_dict())
    shutil.rmtree(tmp_path / "source")

    stored = json.dumps(spec.config)
    assert tmp_path.name not in stored
    foreign = {"attn_implementation": "no/kernel", "backbone": "no/model", "auto_map": {"AutoBackbone": "no.Code"}}
    config = json.loads(stored) | foreign
    config["backbone_config"] |= foreign
    rebuilt = Mask2Former(replace(spec, config=config)).eval()
    assert "no/" not in rebuilt.model.config.to_json_string(use_diff=False)
    rebuilt.load_state_dict(network.state_dict())
    images = torch.rand(2, 3, SIDE, SIDE)
    instances = rebuilt(images)
    torch.testing.assert_close(instances, network(images))
    assert instances.masks.shape == (2, 5, 16, 16) and instances.classes.max() < 3


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"backbone": "no/model"}, "needs a transformers backbone"),
        ({"backbone_config": {"model_type": "timm_backbone"}}, "needs a transformers backbone"),
        ({"backbone_config": {"model_type": "resnet"}, "num_queries": "many"}, "damaged"),
    ],
)
def test_a_foreign_configuration_is_refused(config, message, offline):
    with pytest.raises(hintseg.HintsegError, match=message):
        Mask2Former(Spec("instance", {"a": 1}, recipes.ModelSettings(), config))
