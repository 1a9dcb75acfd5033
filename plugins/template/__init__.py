"""What `fedaudio new-plugin` copies, with the new name in place of my_plugin."""
