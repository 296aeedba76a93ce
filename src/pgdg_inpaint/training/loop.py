"""The training loop: setup or resume, steps, checkpoints and validation."""

import time
from contextlib import ExitStack, closing
from pathlib import Path

import torch

from pgdg_inpaint.backends.serialization import save_generator
from pgdg_inpaint.checkpoints.model_file import ModelFile
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata
from pgdg_inpaint.core.dataset_names import is_face_dataset
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.datasets.loading import open_dataset
from pgdg_inpaint.datasets.mask_generators import open_mask_sampler
from pgdg_inpaint.training.allocator import configure_malloc
from pgdg_inpaint.training.config import TrainConfig
from pgdg_inpaint.training.distributed import DistributedContext
from pgdg_inpaint.training.image_cache import load_image_cache
from pgdg_inpaint.training.initialization import initialize_generator
from pgdg_inpaint.training.monitor import Console, Monitor
from pgdg_inpaint.training.presets import get_preset_values
from pgdg_inpaint.training.provenance import build_metadata, describe_dataset
from pgdg_inpaint.training.run_directory import RunDirectory, TrainState
from pgdg_inpaint.training.sampling import iter_batches
from pgdg_inpaint.training.signals import catch_stop_signals
from pgdg_inpaint.training.trainer import Trainer
from pgdg_inpaint.training.validation import Validator

_MAX_NONFINITE_STEP_COUNT = 10


def run_training(
    config: TrainConfig,
    pretrained_model: ModelFile | None,
    output_directory: Path,
    context: DistributedContext,
    console: Console,
) -> bool:
    """Train until the run ends (True) or a signal stops it (False). Both save a checkpoint."""
    if config.batch_size % context.world_size:
        raise InpaintError(
            f"--batch-size is the total and must be divisible by the {context.world_size} devices, "
            f"got {config.batch_size}."
        )
    if context.device.type == "cpu":
        configure_malloc()
    elif context.device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    generator = initialize_generator(config, pretrained_model)
    mask_sampler = open_mask_sampler(config.masks)
    directory = RunDirectory(output_directory)
    with ExitStack() as stack:
        with context.main_process_first():
            if previous_record := directory.read_record():
                directory.check_resumable(previous_record, config, pretrained_model, mask_sampler)
            train_dataset, validation_dataset = (
                open_dataset(config.data, split, log=console.info, repositories=config.repositories)
                for split in ("train", "validation")
            )
            dataset_info = describe_dataset(train_dataset.info, config)
            if context.is_main_process:
                stack.enter_context(directory.acquire_lock())
            # Read again under the lock: another run may have used the directory during a download.
            if previous_record := directory.read_record():
                directory.check_resumable(
                    previous_record, config, pretrained_model, mask_sampler, dataset_info
                )
            trainer = Trainer(generator, config, context)
        trainer.wrap_ddp()
        record = previous_record or {
            "preset": get_preset_values(config.preset, bool(pretrained_model)),
            "inherited": pretrained_model.metadata.to_dict() if pretrained_model else {},
            "start_fingerprint": pretrained_model.fingerprint if pretrained_model else None,
            "skipped_masks": [],
        }
        record |= {"settings": config.model_dump(mode="json"), "data": dataset_info}
        parent_metadata = ModelMetadata.from_dict(record["inherited"])
        state = TrainState()
        if previous_record:
            trainer_state, state = directory.load_checkpoint()
            trainer.load_state_dict(trainer_state)
            console.info(f"resumed at step {state.step}")
            if state.get_progress_fraction(config) == 1:
                console.info("The run has already reached that length. More steps or minutes extend it.")
        console.info(
            f"Training on {len(train_dataset):,} images ({len(validation_dataset):,} more for validation) on "
            f"{context.describe_devices()} in {'bfloat16' if trainer.use_bf16 else 'float32'}. "
            f"The run directory is {output_directory}."
        )
        loses_face_mode = parent_metadata.face_mode and not is_face_dataset(dataset_info)
        if config.face_mode is None and loses_face_mode:
            console.info(
                f"{config.start} is in face mode, but this run's model will not be. "
                f"If {dataset_info['name']} contains aligned portraits, add --face-mode: it also applies to "
                "a resumed or finished run."
            )
        cache = load_image_cache(train_dataset, context.device, config.run.cache_dataset)
        if context.is_main_process:
            directory.write_record(record, mask_sampler)
        stop_event = stack.enter_context(catch_stop_signals())
        log_directory = directory.log_directory if context.is_main_process else None
        monitor = stack.enter_context(Monitor(config, state, log_directory, console))
        validator = Validator(
            validation_dataset, mask_sampler, config, context.device, monitor.report_skipped_file
        )

        def save_checkpoint() -> None:
            if not trainer.has_finite_weights():
                raise _create_divergence_error(state)
            if context.is_main_process:
                if mask_sampler.errors.keys() - record["skipped_masks"]:
                    directory.write_record(record, mask_sampler)
                directory.save_checkpoint(trainer.state_dict(), state)
                metadata = build_metadata(
                    config, dataset_info, parent_metadata, state, context.describe_devices()
                )
                save_generator(trainer.ema_model, directory.model_path, metadata)

        def run_validation() -> None:
            if context.is_main_process:
                grid_path = directory.sample_directory / f"{state.step:08d}.png"
                monitor.report_validation(validator(trainer.ema_model, grid_path))

        if config.start and state.step == 0:
            run_validation()
        batches = stack.enter_context(
            closing(iter_batches(train_dataset, mask_sampler, config, context, cache, state.step))
        )
        checkpoint_seconds = validation_seconds = state.seconds
        nonfinite_step_count, is_stopping = 0, False
        try:
            while state.get_progress_fraction(config) < 1 and not is_stopping:
                start_time, start_cpu_time = time.perf_counter(), time.process_time()
                batch = next(batches)
                losses = trainer.step(
                    batch.images, batch.masks, state.step, state.get_progress_fraction(config)
                )
                # Every rank gets the same sums, so all share one clock and stop at the same step.
                local_values = [
                    stop_event.is_set(),
                    (time.perf_counter() - start_time) * context.is_main_process,
                    time.process_time() - start_cpu_time,
                ]
                signal_count, seconds, core_seconds = context.all_reduce_sum(torch.tensor(local_values))
                is_stopping = signal_count > 0
                state.step += 1
                state.seconds += seconds
                state.core_seconds += core_seconds
                nonfinite_step_count = 0 if losses else nonfinite_step_count + 1
                mask_sampler.errors.update(batch.mask_errors)
                monitor.report_step(losses, [*batch.image_errors, *mask_sampler.errors.values()])

                if nonfinite_step_count == _MAX_NONFINITE_STEP_COUNT:
                    raise _create_divergence_error(state)
                if (
                    losses
                    and state.seconds - checkpoint_seconds >= 60 * config.run.checkpoint_interval_minutes
                ):
                    save_checkpoint()
                    checkpoint_seconds = state.seconds
                is_validation_due = (
                    state.seconds - validation_seconds >= 60 * config.run.validation_interval_minutes
                )
                if is_validation_due and not is_stopping and state.get_progress_fraction(config) < 1:
                    run_validation()
                    validation_seconds = state.seconds
        except OSError:  # After a hangup, printing to the terminal or pipe fails.
            if nonfinite_step_count <= 1:
                save_checkpoint()
            raise
        if nonfinite_step_count > 1:  # One may be caused by its batch; more mean that the weights diverged.
            raise _create_divergence_error(state)
        save_checkpoint()
        if is_stopping:
            console.info(f"Saved at step {state.step}. The same command resumes.")
            return False
        run_validation()
        console.info(f"Finished at step {state.step}. The model is {directory.model_path}")
        return True


def _create_divergence_error(state: TrainState) -> InpaintError:
    return InpaintError(
        f"Stopped at step {state.step}: the losses or weights are not finite. The last finite checkpoint "
        "is kept. Try a lower optimizer.learning_rate, with another --out."
    )
