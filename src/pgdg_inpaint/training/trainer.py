"""The networks and optimizers of a run, and the training step."""

import copy
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from pgdg_inpaint.backends.device import supports_native_bf16
from pgdg_inpaint.nn.discriminator import (
    DinoDiscriminator,
    PatchDiscriminator,
    PixelDiscriminator,
    VggDiscriminator,
)
from pgdg_inpaint.nn.generator import Generator
from pgdg_inpaint.training.adversarial import (
    compute_adversarial_loss,
    compute_adversarial_scale,
    compute_discriminator_loss,
)
from pgdg_inpaint.training.balancing import compute_loss_weight, measure_gradient_norms, smooth_gradient_norms
from pgdg_inpaint.training.config import TrainConfig
from pgdg_inpaint.training.cuda_graph import CudaGraphCallable
from pgdg_inpaint.training.distributed import DistributedContext
from pgdg_inpaint.training.losses import GeneratorWithLoss, LossOutput
from pgdg_inpaint.training.muon import Muon
from pgdg_inpaint.training.optimizers import compute_learning_rate_factor, create_optimizers, step_optimizer

_BALANCING_BATCH_SIZE = 8
_LOSS_NAMES = (
    "l1",
    "l1_branches",
    "gradient",
    "gradient_branches",
    "perceptual",
    "style",
    "pyramid",
    "lpips",
    "dino",
    "adversarial",
    "adversarial_vgg",
    "adversarial_dino",
    "adversarial_pixel",
)


class Trainer:
    def __init__(self, generator: Generator, config: TrainConfig, context: DistributedContext) -> None:
        self.config, self.context = config, context
        device, run = context.device, config.run
        self.use_bf16 = supports_native_bf16(device) if run.precision == "auto" else run.precision == "bf16"
        self._use_cuda_graphs = run.replay and device.type == "cuda" and context.world_size == 1
        self._backward_passes: dict[bool, Callable[..., tuple[list[str], Tensor]]] = {}
        memory_format = torch.channels_last if run.channels_last else torch.contiguous_format
        self.generator_with_loss = GeneratorWithLoss(generator.train(), config.loss, memory_format)
        self.discriminators = self._create_discriminators()
        self.ema_model = copy.deepcopy(generator).eval().requires_grad_(False)
        for module in (self.generator_with_loss, self.discriminators, self.ema_model):
            module.to(device, memory_format=memory_format)  # type: ignore[call-overload]

        muon_dtype = torch.bfloat16 if self.use_bf16 else torch.float32
        self._optimizers = create_optimizers(self.generator_with_loss, config.optimizer, muon_dtype)
        if isinstance(muon := self._optimizers[0], Muon):
            muon.compute_updates = self._wrap_cuda_graph(muon.compute_updates)
        betas = config.optimizer.discriminator_betas or config.optimizer.betas
        self._discriminator_optimizer = torch.optim.Adam(
            self.discriminators.parameters(), betas=betas, fused=True
        )
        self.gradient_norms: dict[str, float] = {}

        if run.compile:
            self.generator_with_loss.compile(dynamic=False)
        compile_loss = partial(torch.compile, dynamic=False, disable=not run.compile)
        self._compute_adversarial_loss = compile_loss(compute_adversarial_loss)
        self._compute_discriminator_loss = compile_loss(compute_discriminator_loss)
        self._ddp_generator: nn.Module = self.generator_with_loss
        self._ddp_discriminators = dict(self.discriminators.items())
        self._norm_statistics = _select_floats(generator.buffers())
        self._finite_norm_statistics = [buffer.clone() for buffer in self._norm_statistics]
        self._generator_tensors, self._ema_tensors = (
            _select_floats(module.state_dict().values()) for module in (generator, self.ema_model)
        )

    def wrap_ddp(self) -> None:
        """Every rank must call this at the same point."""
        self._ddp_generator = self.context.wrap_ddp(self.generator_with_loss)
        for name, discriminator in self.discriminators.items():
            self._ddp_discriminators[name] = self.context.wrap_ddp(discriminator)

    def step(
        self, images: Tensor, masks: Tensor, step: int, progress_fraction: float
    ) -> dict[str, float] | None:
        """Train on (N, 3, H, W) `images` in [0, 1] and (N, 1, H, W) `masks`, and return the weighted losses.

        If any rank's losses are not finite, change nothing and return None.
        """
        loss_config, optimizer_config = self.config.loss, self.config.optimizer
        rng = np.random.default_rng([self.config.seed, step, 2])
        shift = torch.from_numpy(rng.integers(-loss_config.max_shift, loss_config.max_shift + 1, 2))
        inputs = [tensor.to(self.context.device, non_blocking=True) for tensor in (images, masks, shift)]
        if loss_config.balance_interval and step % loss_config.balance_interval == 0:
            self._update_gradient_norms(*inputs)
        scale = compute_adversarial_scale(loss_config, progress_fraction)
        weights = [
            compute_loss_weight(loss_config, name, self.gradient_norms)
            * (scale if name.startswith("adversarial") else 1)
            for name in _LOSS_NAMES
        ]
        is_adversarial = bool(scale or loss_config.adversarial_warmup_fraction)
        if is_adversarial not in self._backward_passes:
            backward_pass = self._wrap_cuda_graph(partial(self._compute_gradients, is_adversarial))
            self._backward_passes = {is_adversarial: backward_pass}
        names, values = self._backward_passes[is_adversarial](
            *inputs, torch.tensor(weights).to(self.context.device, non_blocking=True)
        )
        sums = self.context.all_reduce_sum(values)
        if not all(map(math.isfinite, sums)):
            _copy_tensors(self._norm_statistics, self._finite_norm_statistics)
            return None
        _copy_tensors(self._finite_norm_statistics, self._norm_statistics)

        factor = compute_learning_rate_factor(optimizer_config, step, progress_fraction)
        for optimizer in self._optimizers:
            step_optimizer(optimizer, optimizer_config.learning_rate * factor)
        step_optimizer(self._discriminator_optimizer, optimizer_config.discriminator_learning_rate * factor)
        self.update_ema(step)
        return {name: total / self.context.world_size for name, total in zip(names, sums, strict=False)}

    def update_ema(self, step: int) -> None:
        # The decay warms up, or the EMA would retain the initial weights.
        decay = min(self.config.optimizer.ema_decay, (1 + step) / (10 + step))
        get_ema_multi_avg_fn(decay)(self._ema_tensors, self._generator_tensors, None)

    def _compute_gradients(
        self, is_adversarial: bool, target: Tensor, mask: Tensor, shift: Tensor, weights: Tensor
    ) -> tuple[list[str], Tensor]:
        """The losses' names, and their weighted values followed by the gradient norm."""
        for optimizer in (*self._optimizers, self._discriminator_optimizer):
            optimizer.zero_grad(set_to_none=not self._use_cuda_graphs)
        self.discriminators.requires_grad_(False)
        with self._create_autocast():
            result: LossOutput = self._ddp_generator(target, mask, shift)
            inputs = result.discriminator_inputs if is_adversarial else {}
            losses = result.losses | {
                name: self._compute_adversarial_loss(self.discriminators[name], inputs[name])
                for name in inputs
            }
        losses = {name: weights[_LOSS_NAMES.index(name)] * loss for name, loss in losses.items()}
        torch.stack(list(losses.values())).sum().backward()
        max_norm = self.config.optimizer.max_grad_norm or math.inf
        norm = nn.utils.clip_grad_norm_(self.generator_with_loss.parameters(), max_norm)
        if inputs:
            self.discriminators.requires_grad_(True)
            with self._create_autocast():
                discriminator_losses = [
                    self._compute_discriminator_loss(self._ddp_discriminators[name], inputs[name])
                    for name in inputs
                ]
            losses["discriminator"] = torch.stack(discriminator_losses).sum()
            losses["discriminator"].backward()
            norm = norm + nn.utils.clip_grad_norm_(self.discriminators.parameters(), math.inf)
        return list(losses), torch.stack([*losses.values(), norm]).detach()

    def _update_gradient_norms(self, target: Tensor, mask: Tensor, shift: Tensor) -> None:
        target, mask = target[:_BALANCING_BATCH_SIZE], mask[:_BALANCING_BATCH_SIZE]
        # The EMA model is in eval mode, so this updates no batch norm statistics.
        with self._create_autocast():
            output = self.ema_model(target, mask).requires_grad_()
            losses, inputs = self.generator_with_loss.compute_feature_losses(output, target, mask, shift)
            for name in inputs:
                losses[name] = compute_adversarial_loss(self.discriminators[name], inputs[name])
        norms = self.context.all_reduce_sum(measure_gradient_norms(losses, output, mask))
        self.gradient_norms = smooth_gradient_norms(
            self.gradient_norms, dict(zip(losses, norms, strict=True))
        )

    def _create_discriminators(self) -> nn.ModuleDict:
        loss, dino = self.config.loss, self.generator_with_loss.dino
        channels = loss.discriminator_channels
        # Always present, because every checkpoint has its weights and optimizer state.
        discriminators = nn.ModuleDict({"adversarial": PatchDiscriminator(channels)})
        if loss.adversarial_vgg:
            discriminators["adversarial_vgg"] = VggDiscriminator(channels)
        if loss.adversarial_dino and dino is not None:
            discriminators["adversarial_dino"] = DinoDiscriminator(dino.channels, channels)
        if loss.adversarial_pixel:
            discriminators["adversarial_pixel"] = PixelDiscriminator(channels)
        return discriminators

    def _create_autocast(self) -> torch.autocast:
        return torch.autocast(self.context.device.type, torch.bfloat16, enabled=self.use_bf16)

    def _wrap_cuda_graph[Result](self, function: Callable[..., Result]) -> Callable[..., Result]:
        return CudaGraphCallable(function, self.context.device) if self._use_cuda_graphs else function

    def has_finite_weights(self) -> bool:
        """In float16, as a model file stores them."""
        return all(weight.half().isfinite().all() for weight in self.ema_model.parameters())

    def state_dict(self) -> dict[str, Any]:
        state = {name: part.state_dict() for name, part in self._get_stateful_parts().items()}
        return state | {"gradient_norms": self.gradient_norms}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._get_stateful_parts().items():
            part.load_state_dict(state[name])
        self.gradient_norms = state["gradient_norms"]
        _copy_tensors(self._finite_norm_statistics, self._norm_statistics)

    def _get_stateful_parts(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        return {
            "generator": self.generator_with_loss.generator,
            "projections": self.generator_with_loss.projections,
            "ema": self.ema_model,
            "discriminators": self.discriminators,
            "discriminator_optimizer": self._discriminator_optimizer,
            **{f"optimizer_{index}": optimizer for index, optimizer in enumerate(self._optimizers)},
        }


def _select_floats(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.is_floating_point()]


def _copy_tensors(destinations: list[Tensor], sources: list[Tensor]) -> None:
    if destinations:
        torch._foreach_copy_(destinations, sources)
