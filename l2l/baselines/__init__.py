"""Hand-designed optimizers to compare with, and their tuning. Each is a `Rule`, so it runs in any framework."""
