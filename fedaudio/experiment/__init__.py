"""TOML files in, validated experiments out."""
