"""One module for each simulator. Each runs in its own process, on a workload folder."""
