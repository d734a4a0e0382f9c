"""WISH (Kweon and Yoon, CVPR 2025): Mask2Former trained from any mix of tags, points and boxes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from hintseg import devices
from hintseg.errors import HintsegError
from hintseg.labelling.outcomes import DOUBTFUL
from hintseg.labels import ImageLabels, Label
from hintseg.masks import ious
from hintseg.models.backbones import to_tensor
from hintseg.models.cam_head import CamHead
from hintseg.models.mask2former import Mask2Former
from hintseg.models.prompt_head import prompt_head
from hintseg.models.spec import Instances
from hintseg.rasters import to_rle
from hintseg.training.examples import Example, stack_images
from hintseg.training.job import Job
from hintseg.training.latent import PromptLatent, matched_kld
from hintseg.training.losses import cam_loss, matched_mask_distance, self_loss
from hintseg.training.matching import Match, Predicted, Wanted, match
from hintseg.training.objective import Objective
from hintseg.training.sampling import CellSampler
from hintseg.training.tags import TagObjects, picture_of
from hintseg.training.targets import InstanceTargets, chosen_masks, instance_targets

NO_OBJECT_WEIGHT = 0.1


class WishObjective(Objective):
    def __init__(self, network: Mask2Former, job: Job) -> None:
        super().__init__(network, job)
        self.settings, self.classes = job.settings.training, list(job.spec.classes)
        self.latent = PromptLatent(job.settings.labelling.sam)
        self.prompt_head = prompt_head(network.width, self.latent.channels)
        shares = [fmean(name in sample.present for sample in job.samples) for name in self.classes]
        self.cam_head = CamHead(network.backbone.channels[-1], torch.tensor(shares))
        self.tags = TagObjects(job)
        self.warm_up, self.refreshes = 0, set[int]()
        if self.tags.samples:
            if not self.settings.cam_weight:
                raise HintsegError("Tags are located by class maps, so set training.cam_weight above 0.")
            self.warm_up = min(round(self.settings.cam_warm_up * job.steps), job.steps - 1)
            count = self.settings.peak_refreshes
            self.refreshes = {self.warm_up + (job.steps - self.warm_up) * index // count for index in range(count)}

    def before_step(self, step: int) -> None:
        if step in self.refreshes:
            self.eval()
            self.tags.refresh(self._class_maps)

    def state(self) -> Any:
        return self.tags.peaks()

    def restore(self, state: Any) -> None:
        self.tags.restore(state)

    def forward(self, examples: list[Example], step: int) -> dict[str, Tensor]:
        features = self.network.encode(stack_images(examples, self.job.device))
        targets = [self._targets(example, features[0].shape[-1], step) for example in examples]
        maps = self.cam_head(features[-1])
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=maps.device))
        for image_maps, target in zip(maps, targets, strict=True):
            totals["cam"] += cam_loss(image_maps, target.present, target.valid)
        if step >= self.warm_up:
            layers = [
                map(Predicted, layer.classes, self.prompt_head(layer.queries), layer.masks.flatten(2))
                for layer in self.network.decode(features)
            ]
            for example, target, image_maps, *predictions in zip(examples, targets, maps, *layers, strict=True):
                for name, term in self.query_terms(predictions, image_maps, target, example.seed):
                    totals[name] += term
        settings = self.settings
        weights = {"class": settings.alpha, "prompt": settings.beta, "mask": settings.gamma}
        weights |= {"cam": settings.cam_weight, "self": settings.self_weight}
        return {name: weight * totals[name] / len(examples) for name, weight in weights.items()}

    def _targets(self, example: Example, side: int, step: int) -> InstanceTargets:
        labels = self.tags.combined(example.sample, example.labels, self.tags.found.get(example.sample.name, ()))
        choice = self.settings.candidates
        if choice == "best" and step - self.warm_up < self.settings.candidates_warm_up * (
            self.job.steps - self.warm_up
        ):
            choice = "label"  # an untrained network is nearest to the smallest candidate, and would learn only parts
        return instance_targets(replace(example, labels=labels), self.classes, side, choice).to(self.job.device)

    def query_terms(
        self, layers: list[Predicted], maps: Tensor, targets: InstanceTargets, seed: int
    ) -> Iterator[tuple[str, Tensor]]:
        """One image's unweighted losses: three for each decoder layer, matched afresh, then self-enhancement."""
        wanted = Wanted(targets.classes, self.latent(targets), targets.masks.flatten(2))
        sampler, count = CellSampler(targets.valid, seed), max(len(targets), 1)
        for predicted in layers:
            pairs = match(predicted, wanted, sampler.uniform(), self.settings)
            yield "class", _class_loss(predicted, pairs, targets)
            latents = wanted.latents.take(pairs.objects)
            yield "prompt", matched_kld(predicted.latents[pairs.queries], latents).sum() / count
            masks, winners = predicted.masks[pairs.queries], wanted.masks[pairs.objects, pairs.candidates]
            cells = sampler.uncertain(masks)
            masks, winners = masks.gather(1, cells), winners.gather(1, cells)
            yield "mask", matched_mask_distance(masks, winners[:, None], torch.ones_like(winners)).sum() / count
        # The model's own masks: those just matched, and any other that it gives to a class of this image.
        classes = predicted.classes.argmax(1).index_put((pairs.queries,), targets.classes[pairs.objects])
        own = F.pad(targets.present, (0, 1))[classes] > 0
        yield (
            "self",
            self_loss(maps, predicted.masks[own].unflatten(1, targets.valid.shape), classes[own], targets.valid),
        )

    def _pixels(self, image: Image.Image) -> Tensor:
        size = self.job.spec.settings.size
        return to_tensor(image, (size, size))[None].to(self.job.device)

    @torch.no_grad()
    def _class_maps(self, image: Image.Image) -> Tensor:
        with devices.fast_precision(self.job.device):
            features = self.network.encode(self._pixels(image))[-1]
        return self.cam_head.activations(features)[0]  # in bfloat16, neighbouring cells would tie

    @torch.no_grad()
    def found_labels(self) -> Iterator[ImageLabels]:
        self.eval()
        for sample in filter(self.tags.sought, self.job.run.dataset().samples):
            stored = self.job.run.labels(sample.name)
            picture = picture_of(sample)
            if stored is None or stored.error or not picture.digest:
                continue
            with devices.fast_precision(self.job.device):
                instances = self.network(self._pixels(picture.image))
            found = [self._judged(label, instances) for label in self.tags.find(picture, self._class_maps)]
            reason = "No object was found for this tag. Click one, or remove the tag."
            found += [
                Label(f"tag-{name}-0", name, "tag", None, 0, "rejected", reason)
                for name in sorted(set(self.tags.sought(sample)) - {label.category for label in found})
            ]
            yield self.tags.combined(sample, stored, found)

    def _judged(self, label: Label, instances: Instances) -> Label:
        """The label with the candidate that the model agrees with most. Its confidence is that IoU times the score."""
        assert label.mask
        options = chosen_masks(label, label.mask, self.settings.candidates)
        same = instances.classes == self.classes.index(label.category)
        predicted = [to_rle(logits, label.mask.width, label.mask.height) for logits in instances.masks[same]]
        agreement = (ious(options, predicted) * instances.scores[same].cpu().numpy()).max(axis=1, initial=0)
        mask = options[agreement.argmax()] if agreement.any() else label.mask
        confidence = round(float(agreement.max()), 4)
        if confidence >= DOUBTFUL:
            return replace(label, mask=mask, confidence=confidence)
        reason = "The model is unsure of this object, which was found from a tag."
        return replace(label, mask=mask, confidence=confidence, status="flagged", reason=reason)


def _class_loss(predicted: Predicted, pairs: Match, targets: InstanceTargets) -> Tensor:
    """Cross-entropy over all queries. An unmatched one is "no object", unless it lies mostly where nothing is known."""
    count, none = len(predicted.classes), len(targets.present)
    classes = targets.classes.new_full((count,), none).index_put((pairs.queries,), targets.classes[pairs.objects])
    covered = predicted.masks >= 0
    known = 2 * (covered & (targets.valid.flatten() > 0)).sum(1) >= covered.sum(1)
    weights = torch.where(classes == none, NO_OBJECT_WEIGHT * (known & targets.valid.any()), 1)
    losses = F.cross_entropy(predicted.classes.float(), classes, reduction="none")
    return (losses * weights).sum() / weights.sum().clamp(min=NO_OBJECT_WEIGHT)
