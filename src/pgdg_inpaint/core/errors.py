"""The user-facing exception."""


class InpaintError(ValueError):
    """Invalid input. The one-line message gives the value, the problem and a hint."""
