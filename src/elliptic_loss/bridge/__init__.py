"""The paper's objective: partners, paths, targets, weights and the loss."""
