"""Labelling as both papers do it: SAM's top-scored mask, fused over views, and WS-SAM's selection of images."""

from dataclasses import replace

import torch
from torch import Tensor

from hintseg import rasters
from hintseg.hints import HintedObject, Marks, Task
from hintseg.labelling import prompts
from hintseg.labelling.encoders import Encoders, Picture
from hintseg.labelling.fusion import Uncertainty
from hintseg.labelling.outcomes import Outcome, as_merged, label_of
from hintseg.labelling.sam import Candidates
from hintseg.labelling.views import View, draw_views
from hintseg.labels import Label
from hintseg.recipes import Settings


def label_image(picture: Picture, encoders: Encoders, settings: Settings, task: Task) -> Outcome:
    """Label the objects that have no finished mask. Tags are left for training to resolve."""
    sample, labelling = picture.sample, settings.labelling
    objects = [item for item in sample.objects if item.mask is None]
    joined = [item for item in objects if item.box is None] if labelling.joint_prompt else []
    if joined:
        inside, outside = (sum((getattr(item, side) for item in joined), Marks()) for side in ("inside", "outside"))
        objects = [replace(joined[0], inside=inside, outside=outside), *(item for item in objects if item.box)]
    views = draw_views(labelling.views if labelling.fusion else 1, f"{settings.seed} {sample.name}")
    embeddings = encoders.embeddings([(picture, rasters.WHOLE, view) for view in views]) if objects else []

    labels, fused_map = [], torch.zeros(())
    for item in objects:
        prompt = prompts.from_hints(item, sample)
        answers = [
            encoders.sam.decode(embedding, view.prompt(prompt))
            for view, embedding in zip(views, embeddings, strict=True)
        ]
        label, fused = _fuse(item, answers, views, (sample.width, sample.height), task)
        labels.append(label)
        fused_map = fused_map.maximum(fused)
    if objects and labelling.selection:
        labels = _select(labels, Uncertainty.of(fused_map), labelling.tau_a, labelling.tau_r)
    for item in joined[1:]:
        label = replace(labels[0], id=item.id, category=item.category, kind=item.kind, user_id=item.user_id)
        labels.append(as_merged(label, f"Its hints are in one prompt with those of object {labels[0].id}."))
    for category in sample.unlocated:
        labels.append(Label(f"tag-{category}-0", category, "tag", None, 0, "pending", "Training finds its masks."))
    return Outcome(labels, fused_map.numpy() if objects and len(views) > 1 else None)


def _fuse(
    item: HintedObject, answers: list[Candidates], views: list[View], size: tuple[int, int], task: Task
) -> tuple[Label, Tensor]:
    """An object's label and its fused map M."""
    logits = torch.stack([view.restore(answer.logits[answer.top]) for view, answer in zip(views, answers, strict=True)])
    fused = (rasters.resize(logits, max(logits.shape[-1], 512)) >= 0).float().mean(dim=0)
    mask = rasters.to_rle(logits[0] if len(views) == 1 else fused - 0.5 + 1e-4, *size)
    agreement = float(fused.sum() / (fused > 0).sum().clamp(min=1))
    score = sum(float(answer.scores.max()) for answer in answers) / len(answers)
    doubt = "SAM's mask changes when the image is turned." if agreement < score else "SAM gives its mask a low score."
    levels = views[0].restore(answers[0].logits) if task == "instance" else ()
    return label_of(
        item, mask, score * agreement, doubt, tuple(rasters.to_rle(level, *size) for level in levels)
    ), fused


def _select(labels: list[Label], uncertainty: Uncertainty, tau_a: float, tau_r: float) -> list[Label]:
    if uncertainty.keeps(tau_a, tau_r):
        return labels
    reason = (
        f"SAM's masks disagree too much between views (U_a {uncertainty.absolute:.2f}, U_r {uncertainty.relative:.2f})."
    )
    return [
        replace(label, status="rejected", confidence=round(label.confidence / 4, 4), reason=reason) for label in labels
    ]
