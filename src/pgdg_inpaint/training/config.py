"""The schema of a training run's settings. The defaults are the paper's."""

from typing import Annotated, Literal

from pydantic import Field

from pgdg_inpaint.core.dataset_names import REPOSITORIES
from pgdg_inpaint.nn.network_config import ConfigSection, NetworkConfig

Weight = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Beta = Annotated[float, Field(ge=0, lt=1)]


class LossConfig(ConfigSection):
    """The loss weights, of eq. 18 and beyond. A term with weight 0 is not computed."""

    pyramid: Weight = 0.02
    """L1 between the decoder's features and VGG's features of the target."""
    l1_branches: Weight = 1
    """L1 of each decoder branch's image."""
    l1: Weight = 5
    """L1 of the output."""
    perceptual: Weight = 0.1
    """L1 between VGG features."""
    style: Weight = 180
    """L1 between the Gram matrices of VGG features."""
    adversarial: Weight = 1
    """Adversarial loss of the paper's two PatchGAN discriminators."""
    gradient: Weight = 3
    """L1 between the Scharr magnitudes of the output and the target."""
    gradient_branches: Weight = 1
    """The gradient loss of each decoder branch's image."""
    gradient_loss: bool = True
    """False disables both gradient terms."""
    lpips: Weight = 0
    """LPIPS on VGG16."""
    dino: Weight = 0
    """Cosine distance between DINOv2 features."""
    adversarial_vgg: Weight = 0
    """Adversarial loss of discriminators on LPIPS's VGG16 features."""
    adversarial_dino: Weight = 0
    """Adversarial loss of discriminators on DINOv2 features."""
    adversarial_pixel: Weight = 0
    """Adversarial loss of a discriminator on the image and its high-pass residual."""

    balance_interval: int = Field(default=0, ge=0)
    """Steps between rebalancings. Above 0, `dino` and the adversarial weights are ratios of gradient norm to
    `lpips`."""
    max_shift: int = Field(default=0, ge=0, le=31)
    """Largest random translation before the backbones and discriminators, in pixels."""
    composite: bool = False
    """Restore the unmasked pixels before computing any loss."""
    backbone: Literal["vgg16", "vgg19"] = "vgg19"
    """The VGG variant."""
    backbone_weights: str | None = None
    """A local safetensors file to use instead of the Hub's VGG."""
    dino_model: str = "facebook/dinov2-small"
    """The Hub repository or local directory of DINOv2."""
    first_feature_layer: int = Field(default=1, ge=1, le=2)
    """The first VGG block of the perceptual and style losses: N is reluN_1."""
    last_feature_layer: int = Field(default=5, ge=3, le=5)
    """The last VGG block of the perceptual and style losses."""
    backbone_share: float = Field(default=1, gt=0, le=1)
    """The fraction of each batch that goes through VGG and DINOv2."""
    adversarial_start_fraction: Fraction = 0
    """The fraction of the run before the adversarial losses start."""
    adversarial_warmup_fraction: Fraction = 0
    """The fraction of the run over which their weights then rise. The discriminators train from step 0 if
    this is above 0."""
    discriminator_channels: int = Field(default=64, ge=4, le=512)
    """Scales the channel counts of all discriminators."""


class OptimizerConfig(ConfigSection):
    name: Literal["adam", "muon"] = "adam"
    """The generator's optimizer. With `muon`, heads, gates and norms still use Adam."""
    learning_rate: float = Field(default=2e-4, gt=0)
    """The generator's peak learning rate."""
    discriminator_learning_rate: float = Field(default=2e-4, gt=0)
    """The discriminators' peak learning rate."""
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    """Adam's betas."""
    discriminator_betas: tuple[Beta, Beta] | None = None
    """Adam's betas for the discriminators, if they differ."""
    muon_momentum: Beta = 0.95
    """Muon's Nesterov momentum."""
    weight_decay: Weight = 0
    """Decoupled weight decay."""
    warmup_steps: int = Field(default=0, ge=0)
    """Steps of linear learning rate warmup."""
    decay_fraction: Fraction = 0
    """The final fraction of the run over which the learning rate decays linearly to 0."""
    max_grad_norm: Weight = 0
    """The generator's gradient clipping threshold; 0 disables clipping."""
    ema_decay: Fraction = 0.999
    """Decay of the exponential moving average (EMA) of the weights, which is the saved model."""


class AugmentConfig(ConfigSection):
    min_crop_scale: float = Field(default=1, gt=0, le=1)
    """The smallest crop, as a fraction of the image's short side."""
    max_crop_scale: float = Field(default=1, ge=0.25, le=1)
    """The largest crop, as a fraction of the image's short side."""
    horizontal_flip: bool = True
    """Mirror half of the crops."""
    color_jitter: Fraction = 0
    """The strength of exposure, white balance, contrast and saturation changes."""
    turns: Fraction = 0
    """The probability of a rotation by 90, 180 or 270 degrees."""
    warp: float = Field(default=0, ge=0, le=0.5)
    """The strength of a random affine transform of half of the crops; the largest rotation in radians."""


class RunConfig(ConfigSection):
    """Execution options, which may change when a run resumes."""

    precision: Literal["auto", "bf16", "float32"] = "auto"
    """`auto` is bf16 where the hardware computes in it."""
    channels_last: bool = True
    """Use the channels-last memory format."""
    compile: bool = False
    """Use `torch.compile`."""
    replay: bool = True
    """On a single CUDA device, capture the step as a CUDA graph."""
    cache_dataset: bool | None = None
    """Keep the decoded images in device memory. By default on CUDA, if they fit in 40% of the free memory."""
    workers: int | None = Field(default=None, ge=0)
    """Data loader processes per device. By default 0 on a CPU, otherwise cores per GPU, up to 16."""
    checkpoint_interval_minutes: Weight = 3
    """Training time between checkpoints."""
    validation_interval_minutes: Weight = 15
    """Training time between validations."""
    validation_image_count: int = Field(default=24, ge=0)
    """The number of validation images."""


class TrainConfig(ConfigSection):
    data: str
    """`--data`: the dataset."""
    preset: str
    """`--preset`."""
    start: str | None = None
    """`--from`: the model to fine-tune."""
    derived_from: Literal["celeba-hq", "places2"] | None = None
    """The dataset that a directory's images come from, for the card's terms and `bench`'s leakage check."""
    face_mode: bool | None = None
    """`--face-mode`. By default on if the data is CelebA-HQ."""
    masks: str = "mixed"
    """`--masks`: a mask generator or directory."""
    steps: int | None = Field(default=None, ge=1)
    """`--steps`: the last step."""
    minutes: float | None = Field(default=None, gt=0)
    """`--minutes`: the training time, over all resumes."""
    batch_size: int = Field(default=8, ge=1, le=65536)
    """`--batch-size`: the total over all devices."""
    size: int = Field(default=256, ge=32, le=4096)
    """`--size`: the crop size in pixels."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """`--seed`: seeds the weights and every sample."""
    repositories: dict[str, str] = Field(default_factory=lambda: dict(REPOSITORIES))
    """The Hub repository of a named dataset."""
    network: NetworkConfig = NetworkConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    augment: AugmentConfig = AugmentConfig()
    run: RunConfig = RunConfig()
