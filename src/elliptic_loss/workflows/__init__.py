"""fit, predict, compare and audit, each a function from inputs to a result."""
