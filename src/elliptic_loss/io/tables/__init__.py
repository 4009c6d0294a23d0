"""Table files and raw DataFrames into typed columns. docs/files.md gives the rules."""
