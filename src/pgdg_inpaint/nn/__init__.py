"""The architecture: the generator, the discriminators and the pretrained backbones."""
