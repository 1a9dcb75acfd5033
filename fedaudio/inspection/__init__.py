"""`fedaudio inspect`: who holds what, before any training."""
