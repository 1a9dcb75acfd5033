"""FedAudio: the federated-learning benchmark for audio. The public names are in `__init__.pyi`."""

import lazy_loader

# Names load on first use, so that `fedaudio --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
