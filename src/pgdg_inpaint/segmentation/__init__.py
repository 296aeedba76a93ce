"""Object selection by name or by point, with pretrained models."""

SELECTION_VERSION = "2"
"""Part of resume keys. Increment it when a change alters the selected masks."""
