"""The one training loop."""

import json
import math
import os
import time
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import asdict
from statistics import fmean

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.utils.data import DataLoader

from hintseg import devices, files
from hintseg.errors import HintsegError
from hintseg.progress import say, track
from hintseg.recipes import TrainingSettings
from hintseg.runs import History, Run
from hintseg.training.examples import Example, Examples
from hintseg.training.objective import Objective

CHECKPOINT_SECONDS = 60
CURVE_POINTS = 100
CPU_PIXELS = 4 * 512**2
"""A CPU gains nothing from larger batches than this, so they are split and their gradients added."""


def rate_factor(step: int, steps: int, settings: TrainingSettings) -> float:
    """The share of the full learning rate: the papers' tenfold drops, or a short warm-up and a cosine."""
    if settings.decay_at is not None:
        return 0.1 ** sum(step >= share * steps for share in settings.decay_at)
    return min(1, (step + 1) / (0.05 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


def has_checkpoint(run: Run, key: str) -> bool:
    """Whether the run's checkpoint is that of the job with this key."""
    if not run.checkpoint_file.is_file():
        return False
    with safe_open(run.checkpoint_file, "pt") as stored:
        return json.loads(stored.metadata()["record"])["key"] == key


class Loop:
    """Trains an objective. `key` fingerprints the job: a checkpoint is resumed only under the same key.

    The loss curves go on from `history`, which took `after` steps.
    """

    def __init__(self, objective: Objective, key: str, history: History | None = None, after: int = 0) -> None:
        self.objective, self.job, self.key, self.after = objective, objective.job, key, after
        self.settings = self.job.settings.training
        self.accelerator = Accelerator(
            cpu=self.job.device.type == "cpu",
            device_placement=False,
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=objective.skips_parameters)],
        )
        if self.settings.batch % self.accelerator.num_processes:
            raise HintsegError(f"Set training.batch to a multiple of the {self.accelerator.num_processes} processes.")
        self.trained = {
            name: value for name, value in objective.to(self.job.device).named_parameters() if value.requires_grad
        }
        self.optimiser = torch.optim.AdamW(self._parameter_groups(), fused=True)
        self.model = self.accelerator.prepare_model(objective)
        self.history = history or History()
        self.recent: dict[str, list[float]] = defaultdict(list)
        share = self.settings.batch // self.accelerator.num_processes
        self.chunk = max(CPU_PIXELS // self.job.spec.settings.size**2, 1) if self.job.device.type == "cpu" else share

    def _parameter_groups(self) -> list[dict[str, object]]:
        backbone = set(self.objective.network.backbone.parameters())
        groups = defaultdict(list)
        for value in self.trained.values():
            rate = self.settings.learning_rate * (self.settings.backbone_rate if value in backbone else 1)
            groups[rate, self.settings.weight_decay * (value.ndim > 1)].append(value)
        return [{"params": group, "full_rate": rate, "weight_decay": decay} for (rate, decay), group in groups.items()]

    def run(self) -> History:
        first, steps, batch = self._resume(), self.job.steps, self.settings.batch
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        loader = DataLoader(
            Examples(self.job, self.objective.rotate),
            batch_sampler=[
                list(range(step * batch + rank, (step + 1) * batch, processes)) for step in range(first, steps)
            ],
            collate_fn=list,
            num_workers=min(8, (os.cpu_count() or 1) // processes) if self.job.device.type == "cuda" else 0,
        )
        saved = time.monotonic()
        for step, examples in enumerate(track(loader, "Training", steps, first), first):
            self._step(examples, step)
            if self.accelerator.is_main_process and time.monotonic() - saved > CHECKPOINT_SECONDS:
                self._save(step + 1)
                saved = time.monotonic()
        self.objective.eval()
        return self.history

    def _step(self, examples: list[Example], step: int) -> None:
        torch.manual_seed(self.job.settings.seed << 32 | step)
        self.objective.before_step(step)
        self.objective.train()
        terms = devices.shrinking(lambda chunk: self._gradients(chunk, examples, step), self.chunk)
        if not math.isfinite(sum(terms.values())):
            raise HintsegError(f"The loss diverged at step {step}. Lower training.learning_rate.")
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.trained.values(), self.settings.clip)
        for group in self.optimiser.param_groups:
            group["lr"] = group["full_rate"] * rate_factor(step, self.job.steps, self.settings)
        self.optimiser.step()
        for name, value in terms.items():
            self.recent[name].append(value)
        if (step + 1) % math.ceil(self.job.steps / CURVE_POINTS) == 0 or step + 1 == self.job.steps:
            self.history.steps.append(self.after + step + 1)
            for name, values in self.recent.items():
                self.history.losses.setdefault(name, []).append(fmean(values))
            self.recent.clear()

    def _gradients(self, chunk: int, examples: list[Example], step: int) -> dict[str, float]:
        """Accumulate the batch's gradient in chunks. Running out of memory calls this again with smaller ones."""
        self.chunk = chunk
        self.optimiser.zero_grad()
        totals: dict[str, Tensor] = {}
        for start in range(0, len(examples), chunk):
            part = examples[start : start + chunk]
            last = start + chunk >= len(examples)
            with nullcontext() if last else self.accelerator.no_sync(self.model):
                with devices.fast_precision(self.job.device):
                    terms = self.model(part, step)
                self.accelerator.backward(sum(terms.values()) * len(part) / len(examples))
            for name, term in terms.items():
                totals[name] = totals.get(name, 0) + term.detach() * len(part) / len(examples)
        means = self.accelerator.reduce(torch.stack(list(totals.values())), "mean")
        return dict(zip(totals, means.tolist(), strict=True))

    def _save(self, step: int) -> None:
        tensors: dict[str, Tensor] = {}
        for name, value in self.trained.items():
            tensors[f"value/{name}"] = value
            tensors |= {f"{part}/{name}": moment for part, moment in self.optimiser.state.get(value, {}).items()}
        record = {"key": self.key, "step": step, "history": asdict(self.history), "recent": self.recent}
        metadata = {"record": json.dumps(record | {"objective": self.objective.state()})}
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        files.write(self.job.run.checkpoint_file, save(tensors, metadata))

    @torch.no_grad()
    def _resume(self) -> int:
        """Load the checkpoint, if it is this job's, and return the step to go on from."""
        if not has_checkpoint(self.job.run, self.key):
            return 0
        with safe_open(self.job.run.checkpoint_file, "pt") as stored:
            record = json.loads(stored.metadata()["record"])
            for entry in stored.offset_keys():
                part, name = entry.split("/")
                value, tensor = self.trained[name], stored.get_tensor(entry).to(self.job.device)
                if part == "value":
                    value.copy_(tensor)
                else:
                    self.optimiser.state[value][part] = tensor.clone()
        self.history = History(**record["history"])
        self.recent.update(record["recent"])
        self.objective.restore(record["objective"])
        say(f"Training goes on from step {record['step']}.")
        return record["step"]
