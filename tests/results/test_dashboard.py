import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from fedaudio.cli import app
from fedaudio.experiment.table import load_table


@pytest.fixture
def service(monkeypatch):
    """Stands in for every call that would leave the machine."""
    import wandb
    from wandb_workspaces.workspaces import _api

    mock = SimpleNamespace(mode="online", logged_in=True, error=None, views=[])

    def upsert(view):
        if mock.error:
            raise mock.error
        mock.views.append(view)
        return {"upsertView": {"view": {"id": "1", "name": view.name, "updatedAt": None}}}

    monkeypatch.setattr(wandb, "setup", lambda settings: SimpleNamespace(settings=mock))
    monkeypatch.setattr(wandb, "login", lambda prompt, verify: mock.logged_in and not prompt)
    monkeypatch.setattr(wandb, "Api", lambda: SimpleNamespace(settings={"entity": None}, default_entity="me"))
    monkeypatch.setattr(_api, "upsert_view2", upsert)
    monkeypatch.setattr(_api, "app_url", lambda: "http://localhost")
    return mock


def test_a_table_gets_a_section_a_corpus_with_grouped_curves(service):
    done = CliRunner().invoke(app, ["dashboard", "table4"])
    assert done.exit_code == 0 and "table4: http://localhost/me/fedaudio?nw=" in done.output
    (view,) = service.views
    spec = json.loads(view.spec.model_dump_json(by_alias=True, exclude_none=True))["section"]
    sections = spec["panelBankConfig"]["sections"]
    assert [section["name"] for section in sections[:4]] == [
        "speech_commands",
        "iemocap",
        "crema_d",
        "urbansound8k",
    ]
    expected = {"xAxis": "round", "metrics": ["crema_d/score"], "groupBy": "group", "groupArea": "stddev"}
    assert expected.items() <= sections[2]["panels"][0]["config"].items()
    assert '"value": "table4"' in json.dumps(spec["runSets"][0]["filters"])


def test_a_folder_names_its_own_project_and_a_quote_in_a_name_stays_text(service, results, tmp_path):
    (tmp_path / "it's.toml").write_text('trackers.wandb = {project = "audio", entity = "lab"}')
    made = results(load_table(tmp_path / "it's.toml"), [[0.5]])
    assert CliRunner().invoke(app, ["dashboard", str(made.out)]).exit_code == 0
    (view,) = service.views
    assert (view.entity, view.project) == (
        "lab",
        "audio",
    ) and '"value":"it\'s"' in view.spec.model_dump_json()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"mode": "offline"}, "offline"),
        ({"logged_in": False}, "wandb login"),
        ({"error": OSError("404")}, "404"),
    ],
)
def test_what_keeps_it_from_being_saved_is_said(service, state, message):
    vars(service).update(state)
    done = CliRunner().invoke(app, ["dashboard", "quickstart"])
    assert done.exit_code == 2 and message in done.output and not service.views
