import pytest

from fedaudio.experiment.table import load_table


def protocol(experiment):
    settings = experiment.settings()
    fixed = [settings.get(key) for key in ("dataset", "partitioner", "folds", "seeds", "validation")]
    federation = experiment.federation
    return fixed, federation.rounds, federation.clients_per_round, experiment.client.epochs


@pytest.mark.parametrize("file", ["recipes", "recipes/ingredients"])
def test_every_row_keeps_the_papers_protocol(file):
    papers_noise = [cell.experiment.noise for name in ("table4", "table5") for cell in load_table(name).cells]
    for cell in load_table(file).cells:
        assert protocol(cell.experiment) == protocol(load_table(cell.corpus).cells[0].experiment)
        assert cell.experiment.noise in papers_noise


def test_the_last_ingredient_completes_the_recipe():
    built = load_table("recipes/ingredients").cells[-3:]
    ours = [cell for cell in load_table("recipes", only="crema_d").cells if cell.label.startswith("ours")]
    assert [cell.experiment.settings() for cell in built] == [cell.experiment.settings() for cell in ours]


def test_a_users_file_builds_on_a_recipe_by_name():
    experiment = (
        load_table({"extends": "recipes/crema_d", "algorithm": {"name": "fedopt"}}).cells[0].experiment
    )
    assert (experiment.names["features"], experiment.names["algorithm"]) == ("pooled", "fedopt")
