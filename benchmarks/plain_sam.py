"""The loop that hintseg is compared with: transformers' SAM at 1,024 px in float32, and its top-scored mask."""

import time

import torch
from measuring import Objects
from transformers import Sam2Model, Sam2Processor, SamModel, SamProcessor

from hintseg import images, pretrained
from hintseg.hints import Sample
from hintseg.labelling import prompts
from hintseg.masks import Rle

TINY, VIT_B = "facebook/sam2.1-hiera-tiny", "facebook/sam-vit-base"


class PlainLoop:
    def __init__(self, name: str, device: str = "cpu") -> None:
        self.first_generation = "sam2" not in name
        model, processor = (SamModel, SamProcessor) if self.first_generation else (Sam2Model, Sam2Processor)
        weights = pretrained.fetch(name)
        self.model = pretrained.from_transformers(model, weights).to(device).eval()
        self.processor = processor.from_pretrained(weights.folder)

    @torch.no_grad()
    def label(self, *variants: Sample) -> list[Objects]:
        """One image's masks, for each of several sets of hints on it. The image is encoded once."""
        image, device = images.load(variants[0].path), self.model.device
        inputs = self.processor(images=image, return_tensors="pt").to(device)
        embedding = self.model.get_image_embeddings(inputs["pixel_values"])
        sizes = [inputs[key] for key in ("original_sizes", "reshaped_input_sizes")[: 1 + self.first_generation]]
        scale = sizes[1][0].flip(0) if self.first_generation else 1024
        results: list[Objects] = [[] for _ in variants]
        for sample, found in zip(variants, results, strict=True):
            for item in sample.objects:
                prompt, given = prompts.from_hints(item, sample), {}
                if prompt.inside:
                    given["input_points"] = torch.tensor([[prompt.inside + prompt.outside]], device=device) * scale
                    given["input_labels"] = torch.tensor(
                        [[[1] * len(prompt.inside) + [0] * len(prompt.outside)]], device=device
                    )
                if prompt.box:
                    given["input_boxes"] = (torch.tensor(prompt.box, device=device).view(2, 2) * scale).view(1, 1, 4)
                output = self.model(image_embeddings=embedding, **given)
                best = output.pred_masks[:, :, [int(output.iou_scores.argmax())]]
                mask = self.processor.post_process_masks(best, *sizes)[0][0, 0]
                found.append((item.category, Rle.from_array(mask.cpu().numpy())))
        return results

    def seconds(self, samples: list[Sample]) -> float:
        """Per image, with the model already loaded."""
        start = time.perf_counter()
        for sample in samples:
            self.label(sample)
        return (time.perf_counter() - start) / len(samples)
