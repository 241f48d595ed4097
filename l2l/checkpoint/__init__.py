"""What goes to disk: nets, the original's files, and the state of a run."""
