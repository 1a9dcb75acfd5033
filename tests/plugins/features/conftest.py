from pathlib import Path

import pytest


@pytest.fixture
def hub(monkeypatch):
    """hub(name) gives the folder of a real model, kept in the Hugging Face cache between test runs."""
    import huggingface_hub

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)

    def folder(name):
        try:
            huggingface_hub.model_info(name, timeout=10)
        except Exception as error:
            pytest.skip(f"the Hugging Face hub cannot be reached ({type(error).__name__})")
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=["*config.json", "*.safetensors"]))

    return folder
