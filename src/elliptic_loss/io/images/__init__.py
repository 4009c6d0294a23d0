"""Finding and decoding images. docs/image-files.md gives the rules."""
