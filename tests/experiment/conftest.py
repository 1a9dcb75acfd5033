import textwrap

import pytest


@pytest.fixture
def write(tmp_path):
    """write(text, name) saves an experiment file and returns its path."""

    def save(text, name="mine.toml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    return save
