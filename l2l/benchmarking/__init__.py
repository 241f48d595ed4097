"""`l2l.benchmark`: optimizers on a suite of tasks, beside the stored results of tuned rivals."""
