from fedaudio.experiment.table import load_table
from fedaudio_builtin.algorithms import fedaudio_algorithms


def test_the_comparison_has_every_built_in_algorithm_at_its_defaults():
    experiments = [cell.experiment for cell in load_table("algorithms").cells]
    compared = {experiment.names["algorithm"]: experiment.algorithm for experiment in experiments}
    assert compared == {name: cls() for name, cls in fedaudio_algorithms().items()}
