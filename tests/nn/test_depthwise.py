import pytest
import torch
from torch.testing import assert_close

from pgdg_inpaint.nn.depthwise import depthwise_conv2d, sum_shifted_products


@pytest.mark.parametrize(
    ("weight_shape", "padding", "dilation"), [((4, 1, 3, 3), (1, 1), 1), ((1, 1, 1, 3), (0, 2), 2)]
)
def test_sum_shifted_products_equals_depthwise_convolution(weight_shape, padding, dilation):
    torch.manual_seed(0)
    x, weight, bias = (
        torch.randn(2, weight_shape[0], 5, 7),
        torch.randn(weight_shape),
        torch.randn(weight_shape[0]),
    )
    expected = depthwise_conv2d(x, weight, bias, dilation)
    assert_close(sum_shifted_products(x, weight, bias, padding, dilation), expected)
