"""Builds a network from its spec, and keeps a trained one in a run folder, whole, so that it predicts offline."""

from dataclasses import dataclass
from importlib import import_module

from safetensors import SafetensorError
from safetensors.torch import load_model, save_model
from torch import nn

from hintseg import files
from hintseg.errors import HintsegError
from hintseg.models.spec import Spec
from hintseg.runs import Run, read_record, write_record

NETWORKS = {
    ("dense", "binary"): ("dense", "DenseBinary"),
    ("dense", "instance"): ("instance", "DenseInstance"),
    ("refiner", "binary"): ("refiner", "Refiner"),
    ("mask2former", "instance"): ("mask2former", "Mask2Former"),
}


@dataclass(frozen=True)
class Trained:
    """`key` fingerprints the labels and settings that the weights came from."""

    spec: Spec
    key: str


def build(spec: Spec) -> nn.Module:
    module, name = NETWORKS[spec.settings.network, spec.task]
    return getattr(import_module(f"hintseg.models.{module}"), name)(spec)


def describe(run: Run) -> Trained | None:
    return read_record(run.model_file, Trained) if run.model_file.is_file() and run.weights_file.is_file() else None


def save(run: Run, network: nn.Module, trained: Trained) -> None:
    with files.replacing(run.weights_file) as partial:
        try:
            save_model(network, str(partial))
        except SafetensorError as error:  # its name for a full disk
            raise OSError(f"{run.weights_file} could not be written: {error}") from None
        run.model_file.unlink(missing_ok=True)  # never leave new weights under an old description
    write_record(run.model_file, trained)


def load(run: Run) -> tuple[nn.Module, Spec]:
    if (trained := describe(run)) is None:
        raise HintsegError(f"{run.path} has no trained model yet. Run: hintseg train {run.path}")
    try:
        if not trained.spec.config:
            raise KeyError("the architecture is missing")
        network = build(trained.spec)
        load_model(network, run.weights_file)
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise HintsegError(
            f"The model in {run.weights_file.parent} is damaged ({error}). Delete it and train."
        ) from None
    return network.eval(), trained.spec
