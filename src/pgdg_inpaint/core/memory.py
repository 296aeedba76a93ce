"""Recognize allocation failures, which each library reports differently."""

import errno
import mmap
import re

from pgdg_inpaint.core.errors import InpaintError

OUT_OF_MEMORY = "Out of memory. Close other programs, raise the memory limit or use a smaller image."

_ALLOCATION_FAILURE = re.compile(
    r"out.?of.?memory|(insufficient|not enough) memory|bad.alloc"
    # libheif gives an invalid header the same error code.
    r"|memory allocation(?! error: (security limit|invalid))"
    r"|(failed to|unable to|cannot|can't|could not) allocate"
    # A thread's stack and a shared library's segments are allocations too.
    r"|can't start new thread|pthread_create failed|failed to map segment",
    re.IGNORECASE,
)
# Codecs report these both for corrupt data and when they, or their library, do not fit in memory.
_AMBIGUOUS_FAILURE = re.compile(
    r"could not create (de|en)coder|failed to read next frame|encoding error 1|broken data stream"
    r"|(de|en)coding of \w+ planes? failed|name '_(webp|avif)' is not defined|support not installed",
    re.IGNORECASE,
)
_PROBE_BYTES = 2**30


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error`, or an error that it was raised from, is an allocation failure."""
    if isinstance(error, OSError) and error.errno:
        matches = error.errno == errno.ENOMEM
    else:
        # The text of an InpaintError includes file names.
        text = "" if isinstance(error, InpaintError) else str(error)
        matches = isinstance(error, MemoryError) or bool(
            _ALLOCATION_FAILURE.search(text) or (_AMBIGUOUS_FAILURE.search(text) and not _can_allocate())
        )
    return matches or (error.__cause__ is not None and is_out_of_memory(error.__cause__))


def _can_allocate() -> bool:
    """Whether `_PROBE_BYTES` can be reserved. No page is touched."""
    try:
        mmap.mmap(-1, _PROBE_BYTES).close()
    except OSError:
        return False
    return True
