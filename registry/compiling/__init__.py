"""A training step of fixed shape, traced with its backward pass as one graph, and compiled."""
