"""The published protocols, and our own measurements."""
