from fedaudio.cli import app

app()
