"""The small generated tasks that the pretrained optimizers `general` and `general-2` were trained on."""
