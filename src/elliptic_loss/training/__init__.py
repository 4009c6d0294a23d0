"""Networks, the training loop, the choice of settings, and checkpoints."""
