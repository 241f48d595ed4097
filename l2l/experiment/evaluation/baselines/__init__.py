"""Hand-designed optimizers to compare with, and their tuning."""
