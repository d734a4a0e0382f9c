"""The default labelling of one image: each object's share of the class maps, its mask, more effort where it pays."""

import math
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor

from hintseg import rasters
from hintseg.hints import HintedObject, Task
from hintseg.labelling import choice, prompts, regions, zoom
from hintseg.labelling.appearance import Appearance
from hintseg.labelling.choice import SURE, Ask, Choice
from hintseg.labelling.encoders import USUAL_SIZE, Encoders, Picture
from hintseg.labelling.lessons import lesson_of
from hintseg.labelling.outcomes import DOUBTFUL, Outcome, label_of
from hintseg.labelling.prompts import Prompt
from hintseg.labelling.sam import TRAINED_SIZE, Candidates, Embedding
from hintseg.labelling.views import View, draw_views
from hintseg.labels import Label
from hintseg.masks import Box
from hintseg.recipes import Settings

FOUND_PER_TAG = 12
RIVALS = 8
PULL = 12.0
SAM_PULL = 0.6
LEAST_HINTS = 10
"""Fewer hints of a class teach less than SAM knows, if SAM sees the image at its full size."""
SURE_BOX = 0.8
"""The confidence from which a second pass hardly improves a box's mask."""


def label_image(picture: Picture, encoders: Encoders, model: Appearance, settings: Settings, task: Task) -> Outcome:
    return Labeller(picture, encoders, model, settings, task).outcome()


class Labeller:
    def __init__(self, picture: Picture, encoders: Encoders, model: Appearance, settings: Settings, task: Task) -> None:
        self.sample, self.sam, self.settings, self.task = picture.sample, encoders.sam, settings, task
        self.size = self.sample.width, self.sample.height
        self.side, self.model = self.sam.size // 4, model

        @lru_cache(maxsize=8)
        def embedding(window: Box, view: View) -> Embedding:
            return encoders.embeddings([(picture, window, view)])[0]

        self.embedding = embedding
        self.ask = self._asker()
        self.prompts = {item.id: prompts.from_hints(item, self.sample) for item in self.sample.objects}
        marked = [item for item in self.sample.objects if item.kind in ("point", "scribble")]
        self.first = {item.id: self.ask(self.prompts[item.id], False) for item in marked}
        odds = self._odds(encoders.features([picture])[0]) if model.classes else {}
        self.odds = {name: rasters.resize(values, self.side) for name, values in odds.items()}
        self.settled = torch.zeros(self.side, self.side, dtype=torch.bool)
        self.fused: dict[str, Tensor] = {}

    def outcome(self) -> Outcome:
        labels = []
        for item in sorted(self.sample.objects, key=lambda item: item.id in self.first):  # masks and boxes first
            if item.mask:
                self.settled |= torch.from_numpy(item.mask.resized(self.side))
            else:
                labels.append(label := self._label(item))
                if item.box and label.mask:
                    self.settled |= torch.from_numpy(label.mask.resized(self.side))
        for category in self.sample.unlocated:
            labels += self._find(category)
        if not self.fused:
            return Outcome(labels)
        crisp = [label.mask.resized(2 * self.side) for label in labels if label.mask and label.id not in self.fused]
        return Outcome(labels, torch.stack([*self.fused.values(), *map(torch.from_numpy, crisp)]).amax(0).numpy())

    def _odds(self, features: Tensor) -> dict[str, Tensor]:
        """The class maps. Marks that the model has not learnt from correct them for their own image."""
        sample, own = self.sample, None
        if self.first and sample.name not in self.model.seen and not sample.unlocated:
            asked = {self.prompts[name]: answer for name, answer in self.first.items()}
            own = lesson_of(
                sample, features, sorted(sample.present), lambda one, single: asked.get(one) or self.ask(one, single)
            )
        return self.model.odds(features, sample.present, own)

    def _asker(self, window: Box = rasters.WHOLE, view: View | None = None) -> Ask:
        """SAM on a view of a window. Prompts and answers are in the window's own frame."""
        turned = view or View()

        def ask(prompt: Prompt, single: bool) -> Candidates:
            answer = self.sam.decode(self.embedding(window, turned), turned.prompt(prompt), single=single)
            return replace(answer, logits=turned.restore(answer.logits))

        return ask

    def _label(self, item: HintedObject) -> Label:
        prompt, odds = self.prompts[item.id], self.odds.get(item.category)
        window = self._window_for(prompt.box) if prompt.box else None
        if prompt.box and window:
            chosen = choice.from_box(prompt.moved(window.point), None, self._asker(window.box))
        elif prompt.box:
            chosen = choice.from_box(prompt, odds, self.ask)
        else:
            prompt, odds = self._share(item)
            if self.sam.size >= TRAINED_SIZE and self.model.hints[item.category] < LEAST_HINTS:
                chosen = choice.as_answered(self.prompts[item.id], self.first[item.id], self._taken(prompt))
            else:
                chosen = choice.from_marks(prompt, self.first[item.id], odds, self.ask, self.task == "instance")
            if (box := rasters.bounds(chosen.logits >= 0)) and (window := self._window_for(box)):
                chosen = self._closer(prompt, chosen, box, window)
        fusing = self.settings.labelling.fusion and self.settings.labelling.views > 1
        if not window and fusing and chosen.confidence < DOUBTFUL:
            chosen = self._fuse(item, prompt, odds, chosen)
        elif not window and prompt.box and chosen.confidence < SURE_BOX:
            window = zoom.around(prompt.box)
            chosen = self._second_look(prompt, odds, chosen, window)
        mask = rasters.to_rle(chosen.logits, *self.size, window.box if window else rasters.WHOLE)
        levels = self.first[item.id].logits if self.task == "instance" and item.id in self.first else ()
        candidates = tuple(rasters.to_rle(level, *self.size) for level in levels)
        return label_of(item, mask, chosen.confidence, chosen.doubt, candidates)

    def _window_for(self, box: Box) -> zoom.Window | None:
        return zoom.window_for(box, *self.size, zoom.SMALL[self.task] * min(USUAL_SIZE / self.sam.size, 1))

    def _taken(self, prompt: Prompt) -> Tensor:
        """The cells that masks and boxes took, which are not this object's unless it is marked on one."""
        return self.settled & ~regions.values_at(self.settled, prompt.inside).any()

    def _share(self, item: HintedObject) -> tuple[Prompt, Tensor]:
        """A marked object's part of its class map, and its prompt with its nearest neighbours as negative points."""
        prompt, first = self.prompts[item.id], self.first[item.id]
        top = first.logits[first.top].clamp(-SURE, SURE)
        odds = top.lerp(self.odds.get(item.category, top), self.model.trust)
        odds = odds.masked_fill(self._taken(prompt), -SURE)
        rivals = [
            o.id for o in self.sample.objects if o.id in self.first and o is not item and o.category == item.category
        ]
        rivals.sort(key=lambda other: math.dist(self.prompts[other].inside[0], prompt.inside[0]))
        # Two clicks whose best masks are the same are on one object, and do not compete for it.
        mine = top >= 0
        tops = {other: self.first[other].logits[self.first[other].top] >= 0 for other in rivals[:RIVALS]}
        rivals = [other for other, theirs in tops.items() if regions.soft_iou(theirs, mine) < 0.9]
        if not rivals:
            return prompt, odds

        def claim(name: str) -> Tensor:
            support = self.first[name].logits.clamp(-10, SURE).mean(0)
            return SAM_PULL * support - PULL * regions.distances(self.prompts[name].inside, self.side)

        lead = claim(item.id) - torch.stack([claim(other) for other in rivals]).amax(0)
        negatives = tuple(self.prompts[other].inside[0] for other in rivals[:3])
        return replace(prompt, outside=prompt.outside + negatives), odds.minimum(2 * lead)

    def _closer(self, prompt: Prompt, rough: Choice, box: Box, window: zoom.Window) -> Choice:
        """Ask again in a crop. The fewer cells the rough mask had, the more SAM's own score counts."""
        ask, moved = self._asker(window.box), replace(prompt, box=box).moved(window.point)
        answers = [ask(Prompt(box=moved.box), True)]
        if moved.inside:
            answers.append(ask(replace(moved, box=None), False))
        sam_weight = max(choice.SAM_WEIGHT, min(100 / float((rough.logits >= 0).sum()), 2))
        closer = choice.weigh(answers, moved, window.crop(rough.logits), sam_weight, blend=0)
        return replace(closer, likeness=rough.likeness)

    def _second_look(self, prompt: Prompt, odds: Tensor | None, first: Choice, window: zoom.Window) -> Choice:
        """A box's mask, averaged with that from a mirrored crop around it."""
        ask = self._asker(window.box, View(flip=True))
        second = choice.from_box(prompt.moved(window.point), None if odds is None else window.crop(odds), ask)
        return replace(first, logits=(window.crop(first.logits) + second.logits) / 2)

    def _fuse(self, item: HintedObject, prompt: Prompt, odds: Tensor | None, chosen: Choice) -> Choice:
        """WS-SAM's fusion, for a label in doubt."""
        views = draw_views(self.settings.labelling.views, f"{self.settings.seed} {self.sample.name}")
        choices = [chosen]
        for ask in (self._asker(view=view) for view in views[1:]):
            if prompt.box or odds is None:
                choices.append(choice.from_box(prompt, odds, ask))
            else:
                choices.append(choice.from_marks(prompt, ask(prompt, False), odds, ask, self.task == "instance"))
        logits = torch.stack([one.logits.clamp(-SURE, SURE) for one in choices])
        fused = (rasters.resize(logits, 2 * self.side) >= 0).float().mean(0)
        if self.task == "binary":
            self.fused[item.id] = fused
        return replace(chosen, logits=fused - 0.5 + 1e-4) if (fused >= 0.5).any() else chosen

    def _find(self, category: str) -> list[Label]:
        """A tag's objects: the largest region that looks like its class counts as clicked, and so on with the rest."""
        labels: list[Label] = []
        odds = self.odds.get(category, torch.full((self.side, self.side), -SURE))
        left, least = odds > min(0, float(odds.max()) - 0.5), 0.0
        for _ in range(FOUND_PER_TAG if category in self.odds else 0):
            numbers = regions.pieces(left)
            sizes = numbers.flatten().bincount(minlength=2)[1:]
            region = numbers == 1 + sizes.argmax()
            if not region.any() or regions.depth(region).max() < least:
                break
            least = least or max(float(regions.depth(region).max()) * 0.35, 0.015)
            prompt = Prompt((regions.deepest(region),), prompts.sampled(self.sample.background, self.sample))
            first = self.ask(prompt, False)
            chosen = choice.from_marks(prompt, first, odds, self.ask, alone=True)
            chosen = choice.one_of_several(chosen, first)
            taken = (chosen.logits >= 0) | (regions.distances(prompt.inside, self.side) < choice.NEAR)
            left &= regions.gap(taken) > 0.02
            odds = odds.masked_fill(taken, -SURE)
            item = HintedObject(f"tag-{category}-{len(labels)}", category)
            label = label_of(item, rasters.to_rle(chosen.logits, *self.size), 0.9 * chosen.confidence, chosen.doubt)
            peak = prompt.inside[0][0] * self.size[0], prompt.inside[0][1] * self.size[1]
            labels.append(replace(label, kind="tag", peak=peak))
        nothing = Label(
            f"tag-{category}-0", category, "tag", None, 0, "rejected", "Nothing here looks like this class."
        )
        return labels or [nothing]
