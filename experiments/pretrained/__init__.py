"""The specs and scripts that trained the pretrained optimizers."""
