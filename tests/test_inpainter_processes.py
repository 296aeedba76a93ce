"""An `Inpainter` in other processes."""

import multiprocessing
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pgdg_inpaint import Inpainter
from pgdg_inpaint.checkpoints.model_file import build_standalone_onnx

LOADER_SOURCE = """
import sys, cv2, numpy as np, torch
from pgdg_inpaint import Inpainter

class InpaintedDataset(torch.utils.data.Dataset):
    def __init__(self, inpainter):
        self.inpainter = inpainter

    def __len__(self):
        return 3

    def __getitem__(self, index):
        image = torch.rand(3, 700, 700, generator=torch.Generator().manual_seed(index))
        mask = torch.zeros(1, 700, 700)
        mask[:, 200:400, 200:400] = 1
        return self.inpainter.fill(image, mask)

if __name__ == "__main__":
    cv2.setNumThreads(4)
    dataset = InpaintedDataset(Inpainter(sys.argv[1], threads=3 if sys.argv[2] == "fork" else None))
    expected = [dataset[index] for index in range(len(dataset))]  # starts the thread pools of the parent
    loader = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=1, multiprocessing_context=sys.argv[2], timeout=200
    )
    assert torch.equal(torch.stack(list(loader)), torch.stack(expected))
"""


@pytest.mark.parametrize("start_method", multiprocessing.get_all_start_methods())
def test_fill_in_data_loader_worker_matches_parent(tiny_model, tmp_path, start_method):
    (tmp_path / "loader.py").write_text(LOADER_SOURCE)
    subprocess.run(
        [sys.executable, tmp_path / "loader.py", tiny_model, start_method], check=True, timeout=300
    )


@pytest.mark.parametrize("is_external", [False, True])
def test_unpickled_inpainter_gives_same_result(tiny_model, tmp_path, is_external):
    path = tmp_path / ("model.onnx" if is_external else "model.safetensors")
    if is_external:
        path.write_bytes(build_standalone_onnx(Inpainter(tiny_model).model))
    else:
        shutil.copy(tiny_model, path)
    inpainter = Inpainter(path)
    image, mask = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8), np.tri(64) > 0
    expected, data = inpainter.fill(image, mask), pickle.dumps(inpainter)
    if not is_external:
        path.unlink()
    np.testing.assert_array_equal(pickle.loads(data).fill(image, mask), expected)
