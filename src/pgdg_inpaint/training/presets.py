"""The presets, as `--set` keys that override the defaults in `config.py`."""

from typing import Any

_SHARED: dict[str, Any] = {
    "network.pixel_unshuffle_factor": 2,
    "network.norm": "batch",
    "network.prefill": True,
    "network.directional_interpolation": True,
    "network.relief": True,
    "network.head_gain": 0.1,
    "network.upsample_kernel_size": 1,
    "loss.composite": True,
    "loss.backbone": "vgg16",
    "loss.style": 0,
    "loss.adversarial": 0,
    "optimizer.name": "muon",
    "optimizer.weight_decay": 0.05,
    "optimizer.max_grad_norm": 5,
}

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"steps": 1_000_000},
    "compact": _SHARED
    | {
        "steps": 200_000,
        "network.channels": (32, 64, 128, 192),
        "network.gradient_channels": 16,
        "network.fusion_channels": 16,
        "loss.first_feature_layer": 2,
        "loss.last_feature_layer": 3,
        "loss.backbone_share": 0.25,
        "loss.gradient": 1,
        "loss.gradient_branches": 0,
        "loss.discriminator_channels": 32,
        "optimizer.learning_rate": 3e-3,
        "optimizer.betas": (0.9, 0.99),
        "optimizer.warmup_steps": 40,
        "optimizer.decay_fraction": 0.6,
        "optimizer.ema_decay": 0.995,
        "augment.min_crop_scale": 0.5,
        "augment.color_jitter": 0.15,
    },
    "base": _SHARED
    | {
        "steps": 100_000,
        "batch_size": 48,
        "size": 224,
        "masks": "mixed-large",
        "network.channels": (64, 128, 256, 384),
        "network.mafg_modules": 4,
        "network.fusion_channels": 32,
        "loss.l1": 3,
        "loss.l1_branches": 0.1,
        "loss.pyramid": 0,
        "loss.perceptual": 0,
        "loss.gradient_loss": False,
        "loss.lpips": 1,
        "loss.dino": 0.6,
        "loss.adversarial_vgg": 0.4,
        "loss.adversarial_dino": 0.4,
        "loss.adversarial_pixel": 0.25,
        "loss.adversarial_start_fraction": 0.08,
        "loss.adversarial_warmup_fraction": 0.08,
        "loss.balance_interval": 300,
        "loss.max_shift": 8,
        "optimizer.learning_rate": 2e-3,
        "optimizer.discriminator_learning_rate": 5e-3,
        "optimizer.betas": (0.8, 0.99),
        "optimizer.discriminator_betas": (0.3, 0.99),
        "optimizer.muon_momentum": 0.9,
        "optimizer.warmup_steps": 200,
        "optimizer.decay_fraction": 0.85,
        "optimizer.ema_decay": 0.998,
        "augment.min_crop_scale": 0.875,
        "augment.max_crop_scale": 0.875,
        "augment.color_jitter": 0.1,
    },
}

# The learning rate for a new model would move a trained one out of its minimum.
_FINE_TUNING: dict[str, dict[str, Any]] = {
    "paper": {"steps": 20_000},
    "compact": {"steps": 2000, "optimizer.learning_rate": 1e-3},
    "base": {"steps": 4000, "optimizer.learning_rate": 1e-3},
}


def get_preset_values(preset: str, is_fine_tuning: bool) -> dict[str, Any]:
    return PRESETS[preset] | (_FINE_TUNING[preset] if is_fine_tuning else {})
