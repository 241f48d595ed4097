"""Hand-designed optimizers to compare with. Each is a `Rule`, so it runs on a task of any framework."""
