"""The generator's architecture settings. The defaults are the paper's."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Norm = Literal["instance", "batch"]
_PARSE_INTEGER = BeforeValidator(
    lambda value: int(value) if isinstance(value, str) and value.isdigit() else value
)
ChannelCount = Annotated[int, Field(ge=4, le=2048, multiple_of=4)]


class ConfigSection(BaseModel):
    """An immutable group of settings that rejects unknown keys."""

    # validate_default converts a default of 1 to 1.0, since the two are traced into different graphs.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, use_attribute_docstrings=True
    )


class NetworkConfig(ConfigSection):
    channels: tuple[ChannelCount, ChannelCount, ChannelCount, ChannelCount] = (64, 128, 256, 512)
    """Channels of the three levels, finest first, and of the bottleneck."""
    pixel_unshuffle_factor: Annotated[Literal[1, 2, 4], _PARSE_INTEGER] = 1
    """The input's space-to-depth factor before the first layer."""
    norm: Norm = "instance"
    """The normalization layer."""
    prefill: bool = False
    """Fill the hole by push-pull interpolation first, and predict only the residual."""
    directional_interpolation: bool = False
    """Also interpolate along rows and columns; the image heads gate these estimates in."""
    relief: bool = False
    """Add the amplified high-pass residual of the image to the encoder's input."""
    head_gain: float = Field(default=1, gt=0, le=1)
    """The output scale of the image heads."""
    upsample_kernel_size: Annotated[Literal[1, 3], _PARSE_INTEGER] = 3
    """The kernel size of the convolution before each upsampling."""
    gradient_channels: ChannelCount = 32
    """Channels of the gradient transfer network."""
    fusion_channels: ChannelCount = 64
    """Channels of the multiscale fusion."""

    feature_guidance: bool = True
    """Three progressive decoder branches instead of one."""
    multiscale_fusion: bool = True
    """Fuse the last branch's three levels."""
    mafg_modules: int = Field(default=3, ge=0, le=16)
    """Attention modules in the MAFG; 0 omits it."""
    gradient_map: bool = True
    """Guide the decoder with the inpainted gradient map."""
    contextual_attention: bool = True
    """Contextual attention in the last branch."""
