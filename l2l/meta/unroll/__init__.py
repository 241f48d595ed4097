"""The inner loop, and the runners that step a net in it."""
