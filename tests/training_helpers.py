"""Builds trainers and batches, and runs one rank of a distributed test."""

import os
import signal

import torch
from torch import distributed
from torch.nn import functional

from pgdg_inpaint.nn.generator import Generator
from pgdg_inpaint.training.distributed import DistributedContext
from pgdg_inpaint.training.loop import run_training
from pgdg_inpaint.training.monitor import Console
from pgdg_inpaint.training.overrides import resolve_config
from pgdg_inpaint.training.trainer import Trainer

PAPER_LOSS_NAMES = (
    *("pyramid", "l1_branches", "l1", "perceptual"),
    *("style", "adversarial", "gradient", "gradient_branches"),
)
"""In the order of eq. 18."""
NO_SHIFT = torch.zeros(2, dtype=torch.long)


def create_trainer(preset, *assignments, device="cpu"):
    config = resolve_config({"data": "sample", "preset": preset}, ["run.precision=float32", *assignments])
    torch.manual_seed(0)
    return Trainer(Generator(config.network), config, DistributedContext(torch.device(device)))


def create_batch(batch_size=2, size=64):
    coarse = torch.rand(batch_size, 3, size // 8, size // 8, generator=torch.Generator().manual_seed(1))
    masks = torch.zeros(batch_size, 1, size, size)
    masks[..., 8:30, 20:44] = 1
    return functional.interpolate(coarse, size, mode="bilinear"), masks


def create_vgg_assignments(weights_path):
    return ["loss.backbone=vgg16", f"loss.backbone_weights={weights_path}"]


def run_rank(rank, directory, assignments):
    """Rank 1 gets a NaN batch at step 1 and SIGTERM at step 3."""
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{directory}/rendezvous", rank=rank, world_size=2)
    original_step, history = Trainer.step, []

    def run_failing_step(self, images, masks, step, progress_fraction):
        if rank == 1 and step == 1:
            images = images * torch.nan
        if rank == 1 and step == 3:
            os.kill(os.getpid(), signal.SIGTERM)
        losses = original_step(self, images, masks, step, progress_fraction)
        parameters = [*self.generator_with_loss.generator.parameters(), *self.discriminators.parameters()]
        history.append(
            (losses is None, torch.nn.utils.parameters_to_vector(p.contiguous() for p in parameters))
        )
        return losses

    Trainer.step = run_failing_step
    flags = {"data": "sample", "preset": "base", "size": 64, "batch_size": 2, "steps": 50}
    config = resolve_config(flags, [*assignments, "loss.adversarial=0.1", "run.precision=float32"])
    context = DistributedContext(torch.device("cpu"), rank, 2)
    is_finished = run_training(config, None, directory / "run", context, Console())
    torch.save((is_finished, history), directory / f"{rank}.pt")
    distributed.destroy_process_group()
