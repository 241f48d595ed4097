"""Meta-training: `l2l.train`, its loop, and the processes that run its episodes."""
