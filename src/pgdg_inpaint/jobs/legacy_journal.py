"""Match the journal records of version 0.1.0, which identify an input only by a digest.

That digest covers the input files' contents and the run key, which was `repr((options, fingerprint))`.
"""

from dataclasses import replace

from pgdg_inpaint.jobs.inpaint_options import InpaintOptions

_LEGACY_BUNDLED_FINGERPRINTS = ("b807a1cace538ab1", "761873bd21262d7e")


def build_legacy_run_keys(options: InpaintOptions, model_fingerprint: str | None) -> dict[str, bool]:
    """Map each run key that 0.1.0 may have hashed to whether it stands for the current command."""
    # The default was 0 and is now auto, so a rerun of a default command keeps its outputs.
    options = replace(options, grow=0) if options.grow == "auto" else options
    defaults = InpaintOptions(options.polarity, options.boxes)
    run_keys = {
        _format_run_key(candidate, fingerprint): False
        for candidate in (options, defaults, replace(defaults, preview=True))
        for fingerprint in (model_fingerprint, None, *_LEGACY_BUNDLED_FINGERPRINTS)
    }
    # Differs from `options` if the command uses an option that 0.1.0 lacks.
    legacy_options = replace(
        defaults,
        grow=options.grow,
        network_only=options.network_only,
        preview=options.preview,
        seed=options.seed,
    )
    run_keys[_format_run_key(options, model_fingerprint)] = options == legacy_options
    return run_keys


def _format_run_key(options: InpaintOptions, model_fingerprint: str | None) -> str:
    """The class and field names in these strings are those of 0.1.0, and must not be renamed."""
    boxes = []
    for box in options.boxes:
        lengths = ", ".join(
            f"_Length(amount={length.magnitude!r}, is_percentage={length.is_percentage}, "
            f"is_negative={length.is_negative})"
            for length in box.lengths
        )
        boxes.append(f"Rectangle(text={box.text!r}, lengths=({lengths}))")
    return (
        f"(Settings(polarity={options.polarity!r}, boxes=({', '.join(boxes)}{',' * (len(boxes) == 1)}), "
        f"grow={options.grow}, network_only={options.network_only}, preview={options.preview}, "
        f"seed={options.seed}), {model_fingerprint!r})"
    )
