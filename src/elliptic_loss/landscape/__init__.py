"""The loss between the training points, as a harmonic function."""
