"""The paper's experiments, as TOML files that `fedaudio run NAME` finds by name."""
