"""The frozen encoders behind the run's cache: each view of an image goes through each of them once."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

import torch
from PIL import Image
from torch import Tensor

from hintseg import devices, images
from hintseg.cache import TensorCache
from hintseg.hints import Dataset, Sample
from hintseg.labelling.sam import TRAINED_SIZE, Embedding, Sam
from hintseg.labelling.views import View
from hintseg.masks import Box
from hintseg.models.backbones import to_tensor
from hintseg.models.features import FrozenFeatures
from hintseg.rasters import WHOLE
from hintseg.recipes import LabellingSettings
from hintseg.runs import fingerprint

T = TypeVar("T")

USUAL_SIZE = 512
FEW_IMAGES, FEW_HINTS = 10, 50


def sam_size(dataset: Dataset, settings: LabellingSettings) -> int:
    """A few clicks teach little, so unless a size is set, SAM answers them at the size that it knows best."""
    samples = dataset.as_first_hinted
    kinds = [item.kind for sample in samples for item in sample.objects if item.mask is None]
    few = len(samples) <= FEW_IMAGES and len(kinds) <= FEW_HINTS and {"point", "scribble"} & {*kinds}
    return settings.sam_size or (TRAINED_SIZE if few else USUAL_SIZE)


def file_digest(path: Path) -> str:
    """A fingerprint of a file's content; empty if it cannot be read, which loading it will then report."""
    with suppress(OSError), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha1").hexdigest()
    return ""


def sample_key(sample: Sample, digest: str) -> str:
    """A fingerprint of an image and its hints, wherever the file lies."""
    return fingerprint(digest, sample.name, sample.objects, sample.tags, sample.background, sample.ignore)


class Picture:
    """A sample's image, decoded only if an encoder needs it. `digest` fingerprints its file."""

    def __init__(self, sample: Sample, digest: str) -> None:
        self.sample, self.digest = sample, digest
        self._decoded: dict[int | None, Image.Image] = {}

    @property
    def image(self) -> Image.Image:
        """The whole image. A large JPEG comes reduced, which is several times as fast."""
        return self._load(images.WHOLE_VIEW)

    def _load(self, at_least: int | None) -> Image.Image:
        if at_least not in self._decoded:
            self._decoded[at_least] = images.load(self.sample.path, at_least)
        return self._decoded[at_least]

    def crop(self, window: Box) -> Image.Image:
        if window == WHOLE:
            return self.image
        full = self.image if self.image.size == (self.sample.width, self.sample.height) else self._load(None)
        left, top, right, bottom = (edge * side for edge, side in zip(window, full.size * 2, strict=True))
        size = max(round(right - left), 1), max(round(bottom - top), 1)
        return full.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom))


class Encoders:
    def __init__(self, dataset: Dataset, settings: LabellingSettings, device: torch.device, cache: TensorCache) -> None:
        self.settings, self.device, self.cache = settings, device, cache
        self.batch = devices.batch(device)
        self.sam = Sam(settings.sam, sam_size(dataset, settings), device)
        self.revisions = {settings.sam: self.sam.weights.revision}
        if settings.method == "learned":
            self._frozen = FrozenFeatures(settings.features, settings.features_size, device, cache)
            self.revisions[settings.features] = self._frozen.revision

    def embeddings(self, requests: Sequence[tuple[Picture, Box, View]]) -> list[Embedding]:
        """SAM's embedding of each view of a window of a picture."""
        model = self.sam.weights.revision, self.sam.size, self.sam.frame
        return self.cache.fill(
            [fingerprint(model, picture.digest, window, view) for picture, window, view in requests],
            lambda missing: self.sam.encode(
                [requests[i][2].image(requests[i][0].crop(requests[i][1])) for i in missing]
            ),
            self.batch,
        )

    def embedding(self, picture: Picture, window: Box = WHOLE) -> Embedding:
        return self.embeddings([(picture, window, View())])[0]

    def features(self, pictures: Sequence[Picture]) -> list[Tensor]:
        """The appearance features of each picture: (channels, side, side), on the CPU."""
        size = self.settings.features_size, self.settings.features_size
        tokens = self._frozen.of([one.digest for one in pictures], lambda i: to_tensor(pictures[i].image, size))
        return [self._frozen.vit.patches(one[None, -1].float())[0].half().cpu() for one in tokens]

    def each(self, work: Callable[[Picture], T], pictures: Iterable[Picture], workers: int) -> Iterator[T]:
        """The work's result for each picture, in order, with the device kept busy."""
        if self.batch > 1:
            return map(work, self._prepared(pictures))
        if workers > 1:  # load the models before threads can race to
            _ = self.sam.encoder, self.settings.method == "learned" and self._frozen.vit
        return devices.side_by_side(work, pictures, workers)

    def _prepared(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        """Yield the pictures, while threads decode the next ones, and fill the cache a batch at a time."""

        def readable(picture: Picture) -> bool:
            with suppress(images.ImageError):
                return bool(picture.image) and picture.sample.needs_sam
            return False

        stream = iter(pictures)
        with ThreadPoolExecutor(self.batch) as pool:
            coming = [(picture, pool.submit(readable, picture)) for picture in islice(stream, self.batch)]
            while group := coming:
                coming = [(picture, pool.submit(readable, picture)) for picture in islice(stream, self.batch)]
                if self.cache.has_room and (self.settings.method == "learned" or self.settings.views == 1):
                    ready = [picture for picture, decoded in group if decoded.result()]
                    self.embeddings([(picture, WHOLE, View()) for picture in ready])
                    self.features(ready if self.settings.method == "learned" else [])
                yield from (picture for picture, _ in group)
