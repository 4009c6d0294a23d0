"""The estimators, the image model and the model file."""
