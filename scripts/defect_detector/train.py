"""Trains the defect detector on one CPU core. The model card has the command and the photos."""

import argparse
import time
from collections import deque
from pathlib import Path

import cv2
import numpy as np
import torch
from backgrounds import sample_background
from network import DefectNetwork, export_network
from sampling import Sampler
from synthesis import create_sample
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from pgdg_inpaint.masks.defects.scoring import compute_features
from pgdg_inpaint.training.muon import Muon

WARMUP_STEPS = 60
CHECKPOINT_INTERVAL = 250
MAX_HARD_NEGATIVES = 1500
PHOTO_POOL_SIZE = 400
CROPS_PER_DECODE = 4


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", help="DIRECTORY:WEIGHT, where WEIGHT is its sampling weight")
    parser.add_argument("--out", type=Path, required=True, help="directory for the checkpoint and the model")
    parser.add_argument("--start", type=Path, help="checkpoint to continue from")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--crop-size", type=int, default=128)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--learning-rates", type=float, nargs=2, default=[4e-3, 0], metavar=("FIRST", "LAST"))
    parser.add_argument("--fine-tune", action="store_true", help="frozen batch norm and sparser dust")
    parser.add_argument(
        "--loss-weights", type=float, nargs=3, default=[4, 1.5, 0.5], help="one for each kind"
    )
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def iter_backgrounds(rng, sources, size):
    directories, weights = zip(*(source.rsplit(":", 1) for source in sources), strict=True)
    path_lists = [sorted(Path(directory).iterdir()) for directory in directories]
    photos = deque(maxlen=PHOTO_POOL_SIZE)
    while True:
        paths = rng.choices(path_lists, [float(weight) for weight in weights])[0]
        photos.append(cv2.imread(rng.choice(paths), cv2.IMREAD_COLOR_RGB))
        for _ in range(CROPS_PER_DECODE):
            yield sample_background(rng, rng.choice(photos), size)


def create_batch(rng, backgrounds, is_fine_tuning):
    images, targets, weights = zip(
        *(create_sample(rng, image, is_fine_tuning) for image in backgrounds), strict=True
    )
    features = torch.from_numpy(np.stack([compute_features(image) for image in images]))
    return features.contiguous(memory_format=torch.channels_last), *(
        torch.from_numpy(np.stack(arrays)) for arrays in (targets, weights)
    )


def create_optimizers(network):
    kernels = [p for name, p in network.named_parameters() if p.ndim == 4 and "head" not in name]
    others = [p for name, p in network.named_parameters() if p.ndim != 4 or "head" in name]
    return Muon(kernels, 0.03, 0.95, torch.float32), torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)


def main():
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(arguments.seed)
    rng = Sampler(arguments.seed)
    network = DefectNetwork().to(memory_format=torch.channels_last)
    if arguments.start:
        network.load_state_dict(torch.load(arguments.start))
    network.train(not arguments.fine_tune)
    ema = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.97), use_buffers=True)
    optimizers = create_optimizers(network)
    new_backgrounds = iter_backgrounds(rng, arguments.photos, arguments.crop_size)
    channel_weights = torch.tensor(arguments.loss_weights)
    hard_negatives, loss_sum = [], torch.zeros(3)
    for step in range(1, arguments.steps + 1):
        replay_count = arguments.batch_size // 4 if len(hard_negatives) > 100 else 0
        backgrounds = [hard_negatives.pop(rng.randrange(len(hard_negatives))) for _ in range(replay_count)]
        backgrounds += [next(new_backgrounds) for _ in range(arguments.batch_size - replay_count)]
        features, targets, weights = create_batch(rng, backgrounds, arguments.fine_tune)
        logits = network(features).contiguous()
        losses = functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="none")
        channel_losses = losses.mean((0, 2, 3))
        network.zero_grad()
        (channel_losses @ channel_weights).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        learning_rate = np.interp(step, [0, arguments.steps], arguments.learning_rates)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = float(learning_rate) * min(step / WARMUP_STEPS, 1)
            optimizer.step()
        if step % 4 == 0:
            ema.update_parameters(network)

        # The backgrounds with the most false positives return later, with other defects.
        false_positive_counts = ((logits > -0.5) & (targets == 0) & (weights >= 1)).sum((2, 3)).float()
        hardness = (false_positive_counts.sqrt() @ channel_weights) * torch.rand(len(logits))
        hard_negatives += [backgrounds[index] for index in hardness.topk(arguments.batch_size // 4).indices]
        del hard_negatives[:-MAX_HARD_NEGATIVES]

        loss_sum += channel_losses.detach()
        if step % CHECKPOINT_INTERVAL == 0 or step == arguments.steps:
            print(step, f"{time.process_time():.0f} s", (loss_sum / CHECKPOINT_INTERVAL).numpy(), flush=True)
            loss_sum.zero_()
            torch.save(ema.module.state_dict(), arguments.out / "checkpoint.pt")
            export_network(ema.module, arguments.out / "detector.onnx")


if __name__ == "__main__":
    main()
