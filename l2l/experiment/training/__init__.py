"""Meta-training: its loop, its folder, and the processes that run its episodes."""
