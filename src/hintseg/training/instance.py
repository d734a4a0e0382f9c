"""The losses of the default instance network. Queries start inside their objects, so nothing needs matching."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hintseg.models.instance import Scene, log_odds
from hintseg.models.layers import WIDTH
from hintseg.models.prompt_head import prompt_head
from hintseg.training.examples import Example, stack_images
from hintseg.training.job import Job
from hintseg.training.latent import PromptLatent, matched_kld
from hintseg.training.losses import matched_mask_distance, self_loss
from hintseg.training.objective import Objective
from hintseg.training.targets import InstanceTargets, instance_targets

SMALL = 150
"""The cells of an object with fewer than this weigh more."""
DROPOUT = 0.2
QUERIES = 32
STRAYS = 8
"""Queries that start where the network wrongly sees an object, so that it learns to score them low."""


class InstanceObjective(Objective):
    skips_parameters = False

    def __init__(self, network: Any, job: Job) -> None:
        super().__init__(network, job)
        if job.settings.training.beta:
            self.latent = PromptLatent(job.settings.labelling.sam)
            self.prompt_head = prompt_head(WIDTH, self.latent.channels)

    def forward(self, examples: list[Example], step: int) -> dict[str, Tensor]:
        # Each example draws its own dropout, so that its gradient does not depend on how the batch is split.
        channels = self.network.backbone.channels
        draws = [torch.rand(channels, 1, 1, generator=torch.Generator().manual_seed(one.seed)) for one in examples]
        kept = (torch.stack(draws) > DROPOUT).to(self.job.device) / (1 - DROPOUT)
        scenes = self.network.scenes(stack_images(examples, self.job.device), self.frozen_features(examples), kept)
        with torch.autocast(self.job.device.type, enabled=False):
            each = [self._terms(Scene(*parts), example) for example, *parts in zip(examples, *scenes, strict=True)]
        return {name: torch.stack([terms[name] for terms in each]).mean() for name in each[0]}

    def _terms(self, scene: Scene, example: Example) -> dict[str, Tensor]:
        settings, device, grid = self.job.settings.training, self.job.device, self.network.backbone.side
        classes, side = list(self.job.spec.classes), scene.detail.shape[-1]
        targets = instance_targets(example, classes, side, settings.candidates).to(device)
        trust = targets.confidence.clamp(min=0.05)

        def cells(maps: Tensor) -> Tensor:
            return maps.unflatten(-2, (grid, -1)).unflatten(-1, (grid, -1)).mean((-3, -1)).flatten(-2)

        valid, candidates = cells(targets.valid), cells(targets.masks)
        covered = candidates[:, 0] * valid  # the label's own mask, unless `candidates` names a level
        terms = {"class_map": self._class_map_loss(scene, targets, covered, trust, valid)}
        own = targets.masks[:, 0]
        gap = (own.sum(0) == 0) | (F.max_pool2d(own[:, None], 3, 1, 1).sum((0, 1)) > 1)
        terms["gaps"] = 2 * F.binary_cross_entropy_with_logits(scene.gaps, gap.float(), targets.valid)

        random = torch.Generator().manual_seed(example.seed)
        owners = torch.randperm(len(targets), generator=random).repeat(6)[:QUERIES].to(device)
        seeds = torch.multinomial(covered[owners].cpu() ** 2 + 1e-12, 1, generator=random)[:, 0].to(device)
        wrong = (1 - scene.class_logits.detach().softmax(1)[:, 0]) * (1 - covered.sum(0)).clamp(min=0) * valid
        strays = torch.multinomial(wrong.cpu() ** 2 + 1e-12, STRAYS, generator=random).to(device)
        groups, count = self.network.group(scene, torch.cat([seeds, strays])), len(seeds)

        belief = (groups.rounds[-1].detach() > 0) * valid
        shared = belief @ covered.T
        overlap = F.pad(shared / (belief.sum(1)[:, None] + covered.sum(1) - shared + 1e-6), (0, 1)).amax(1)
        terms["quality"] = F.binary_cross_entropy_with_logits(groups.quality, overlap)

        def mean(values: Tensor) -> Tensor:
            return (values * trust[owners]).sum() / max(count, 1)

        fine = self.network.refine(scene, groups.rounds[-1], groups.queries)[:count]
        distances = matched_mask_distance(fine.flatten(1), targets.masks[owners].flatten(2), targets.valid.flatten())
        for logits in groups.rounds:
            distances = distances + matched_mask_distance(logits[:count], candidates[owners], valid) / 2
        terms["mask"] = settings.gamma * mean(distances) / 2
        found = F.cross_entropy(groups.class_logits[:count], targets.classes[owners] + 1, reduction="none")
        terms["class"] = settings.alpha * mean(found) / 4
        if settings.beta:
            latents = self.latent(targets).take(owners)
            terms["prompt"] = settings.beta * mean(matched_kld(self.prompt_head(groups.queries[:count]), latents))
        if settings.self_weight:
            maps = log_odds(scene.class_logits)[:, 1:].T.unflatten(1, (grid, grid))
            terms["self"] = settings.self_weight * self_loss(maps, fine, targets.classes[owners], targets.valid)
        return terms

    def _class_map_loss(
        self, scene: Scene, targets: InstanceTargets, covered: Tensor, trust: Tensor, valid: Tensor
    ) -> Tensor:
        """Cross-entropy by cell. Outside every label, a present class may be an object that nobody clicked."""
        weights = trust * (SMALL / covered.sum(1).clamp(min=1)).clamp(min=1).sqrt()
        shares = covered.T * weights @ F.one_hot(targets.classes + 1, scene.class_logits.shape[1]).float()
        outside = (1 - covered.sum(0)).clamp(min=0) * valid
        chances = scene.class_logits.log_softmax(1)
        possible = (chances.exp() @ F.pad(targets.present, (1, 0), value=1) + 1e-9).log()
        doubt = (1 - trust.mean()) if len(targets) else 0
        background = (1 - doubt) * chances[:, 0] + doubt * possible
        return -2 * ((shares * chances).sum(1) + outside * background).mean()
