"""The dataset interface that training and the benchmark use, independent of storage."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Split = Literal["train", "validation", "all"]


@dataclass(frozen=True)
class DatasetInfo:
    """Identifies a split. Model files and reports store these fields by name, so it has no local path."""

    name: str  # `celeba-hq`, `places2`, `sample`, `owner/name`, or a directory's base name
    revision: str | None  # The Hub commit
    split: str
    pictures_hash: str
    count: int


class ImageDataset(ABC):
    """Random access to images in a fixed order. It is picklable, for data loader workers."""

    info: DatasetInfo

    def __len__(self) -> int:
        return self.info.count

    @abstractmethod
    def read(self, index: int) -> NDArray[np.uint8]:
        """The image as (H, W, 3) RGB. Raises InpaintError, with its name, if it is unreadable."""

    @abstractmethod
    def get_name(self, index: int) -> str:
        """The image's name, unique in the dataset, with `/` as the path separator."""
