"""From a corpus to the examples that engines read."""
