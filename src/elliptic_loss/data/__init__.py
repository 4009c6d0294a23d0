"""Tables and images into tensors; splits; groups."""
