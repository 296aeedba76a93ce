"""Reports a run's progress, losses and validation metrics to the terminal and to TensorBoard."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self

from torch.utils.tensorboard import SummaryWriter

from pgdg_inpaint.training.config import TrainConfig
from pgdg_inpaint.training.run_directory import TrainState

_LOG_INTERVAL = 20


def _ignore_arguments(*arguments: object) -> None:
    pass


@dataclass(frozen=True)
class Console:
    """A run's output callbacks, silent by default."""

    info: Callable[[str], None] = _ignore_arguments
    warning: Callable[[str], None] = _ignore_arguments
    show_progress: Callable[[str, float, float], AbstractContextManager[Callable[[float, str], None]]] = (
        lambda label, total, completed: nullcontext(_ignore_arguments)
    )


class Monitor(ExitStack):
    def __init__(
        self, config: TrainConfig, state: TrainState, log_directory: Path | None, console: Console
    ) -> None:
        super().__init__()
        self._config, self._state, self._log_directory, self._console = config, state, log_directory, console
        self._reported_errors: set[str] = set()
        self._recent_losses: list[Mapping[str, float]] = []
        self._reported_loss_names: set[str] = set()
        self._logged_step, self._logged_seconds = state.step, state.seconds
        self._status = ""
        self._total = 60 * config.minutes if config.minutes else config.steps or 0
        self._completed = state.get_progress_fraction(config) * self._total

    def __enter__(self) -> Self:
        self._writer = None
        if self._log_directory:
            # Events after the checkpoint's step come from a killed run.
            writer = SummaryWriter(self._log_directory, purge_step=self._state.step + 1)
            self._writer = self.enter_context(writer)
        label = "Seconds" if self._config.minutes else "Steps"
        self._advance = self.enter_context(self._console.show_progress(label, self._total, self._completed))
        return self

    def report_skipped_file(self, error: str) -> None:
        if error not in self._reported_errors:
            self._reported_errors.add(error)
            self._console.warning(f"Skipped a file: {error}")

    def report_step(self, losses: Mapping[str, float] | None, file_errors: Iterable[str]) -> None:
        for error in file_errors:
            self.report_skipped_file(error)
        progress_fraction = self._state.get_progress_fraction(self._config)
        if losses is None:
            self._console.info(f"Skipped step {self._state.step}: its loss or gradient was not finite.")
        else:
            self._report_loss_fractions(losses)
            self._recent_losses.append(losses)
            self._update_status(should_log=self._state.step % _LOG_INTERVAL == 0 or progress_fraction == 1)
        self._advance(progress_fraction * self._total - self._completed, self._status)
        self._completed = progress_fraction * self._total

    def report_validation(self, metrics: Mapping[str, float]) -> None:
        if metrics:
            text = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            self._console.info(f"Validation at step {self._state.step}: {text}")
            self._log_scalars("validation", metrics)

    def _report_loss_fractions(self, losses: Mapping[str, float]) -> None:
        """Once per set of terms, since a weight means little without its term's scale."""
        terms = _select_generator_losses(losses)
        if terms.keys() - self._reported_loss_names and (total := sum(terms.values())):
            self._reported_loss_names |= terms.keys()
            fractions = ", ".join(f"{name} {value / total:.0%}" for name, value in terms.items())
            self._console.info(f"Fractions of the total loss: {fractions}")

    def _update_status(self, should_log: bool) -> None:
        state, recent = self._state, self._recent_losses
        means = {name: fmean(losses[name] for losses in recent if name in losses) for name in recent[-1]}
        image_count = (state.step - self._logged_step) * self._config.batch_size
        images_per_second = image_count / (state.seconds - self._logged_seconds)
        summary = {"loss": sum(_select_generator_losses(means).values())}
        summary |= {name: means[name] for name in ("l1", "discriminator") if name in means}
        text = "  ".join(f"{name} {value:.3f}" for name, value in summary.items())
        self._status = f"step {state.step}  {text}  {images_per_second:.1f} images/s"
        if should_log:
            self._log_scalars("loss", means | {"total": summary["loss"]})
            self._log_scalars("speed", {"images_per_second": images_per_second})
            recent.clear()
            self._logged_step, self._logged_seconds = state.step, state.seconds

    def _log_scalars(self, group: str, values: Mapping[str, float]) -> None:
        if self._writer:
            for name, value in values.items():
                self._writer.add_scalar(f"{group}/{name}", value, self._state.step)


def _select_generator_losses(losses: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in losses.items() if name != "discriminator"}
