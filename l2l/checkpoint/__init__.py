"""The formats on disk: nets, the state of a run, and the readers of older files."""
