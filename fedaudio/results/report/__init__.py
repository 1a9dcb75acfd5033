"""`fedaudio report`: the tables and plots as files."""
