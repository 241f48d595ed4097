"""The outer loop, which needs no framework: gradient estimators, the outer optimizer, and the scoring of episodes."""
