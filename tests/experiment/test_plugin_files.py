"""`plugins = [...]` and `model.name = "module:Class"`: code with no packaging."""

import os
import shutil
import statistics
import sys

import cloudpickle
import pytest
import tomli_w
import torch

import fedaudio
from fedaudio import UserError
from fedaudio.components.base import identity, incidental_keys
from fedaudio.experiment.table import load_table

IDEA = """
    import fedaudio

    class Scaled(fedaudio.Aggregator):
        def aggregate(self, updates, weights, rng):
            return {} * weights @ updates

    @fedaudio.hookimpl
    def fedaudio_aggregators():
        return {{"scaled": Scaled}}
"""
USES = 'plugins = ["{}"]\naggregator.name = "scaled"'
NET = """
    import fedaudio
    from torch import nn

    class Net(nn.Module):
        def __init__(self, {}):
            super().__init__()
            self.given = {{k: v for k, v in locals().items() if k not in ("self", "__class__")}}
"""


def experiment_of(path, overrides=None):
    return load_table(path, overrides).cells[0].experiment


def factor(experiment):
    return int(experiment.aggregator.aggregate(torch.ones(1, 1), torch.ones(1), None))


def test_files_with_one_stem_stay_apart_and_are_found_from_the_file_that_names_them(write):
    for folder, scale in (("a", 2), ("b", 3)):
        write(IDEA.format(scale), f"{folder}/idea.py")
    write(USES.format("idea.py"), "a/base.toml")
    cells = load_table(
        write(f'[[cells]]\nextends = "a/base.toml"\n[[cells]]\n{USES.format("b/idea.py")}')
    ).cells
    assert [factor(cell.experiment) for cell in cells] == [2, 3]
    assert cells[0].label != cells[1].label
    with pytest.raises(UserError, match="no aggregator plugin named scaled"):
        load_table({"aggregator": {"name": "scaled"}})


def test_a_file_named_like_a_standard_module_shadows_nothing(write):
    write("\n    import statistics" + IDEA.format("statistics.median([1, 4, 9])"), "statistics.py")
    path = list(sys.path)
    assert factor(experiment_of(write(USES.format("statistics.py")))) == 4
    assert sys.modules["statistics"] is statistics and sys.path == path


def test_an_edit_is_loaded_and_changes_the_identity_even_in_a_file_that_it_imports(write):
    seen = []
    for scale, base in ((2, 1), (3, 1), (3, 2), (2, 1)):
        write(f"BASE = {base}", "helper.py")
        write("\n    import helper" + IDEA.format(f"helper.BASE * {scale}"), "idea.py")
        experiment = experiment_of(write(USES.format("idea.py")))
        assert factor(experiment) == scale * base and "helper" not in sys.modules
        seen.append((experiment, identity(experiment.aggregator)))
    assert len({key for _, key in seen}) == 3 and seen[0][1] == seen[3][1]
    assert all(identity(experiment.aggregator) == key for experiment, key in seen)


def test_an_imported_module_keeps_the_identity_of_the_code_that_was_loaded(write, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write(IDEA.format(2), "first_copy.py")
    write(IDEA.format(2), "second_copy.py")
    import first_copy
    import second_copy

    write(IDEA.format(30), "second_copy.py")
    assert identity(first_copy.Scaled()) == identity(second_copy.Scaled())


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\ny = (", r"idea.py cannot be imported \(SyntaxError.*line 2"),
        ("\n\nimport no_such_module", r"'no_such_module', from idea.py, line 3"),
        ("x = 1", "idea.py has no hook"),
        (IDEA.format(1).replace("aggregators", "agregators"), "Did you mean fedaudio_aggregators"),
        (IDEA.format(1).replace('"scaled"', '"mean"'), "idea.py offers the aggregator name mean"),
    ],
)
def test_a_faulty_file_is_named(write, code, message):
    write(code, "idea.py")
    with pytest.raises(UserError, match=f"mine.toml: plugins: .*{message}"):
        load_table(write('plugins = ["idea.py"]'))
    assert experiment_of({}).names["aggregator"] == "mean"


def test_a_missing_file_gets_the_nearest(write):
    write("", "idea.py")
    with pytest.raises(UserError, match=r"no Python file .*ideas.py. Did you mean idea.py"):
        load_table(write('plugins = ["ideas.py"]'))


@pytest.mark.parametrize(
    ("signature", "options", "given"),
    [
        ("bands, outputs, sizes=(1,)", "model.sizes = [4, 5]", {"bands": 20, "outputs": 3, "sizes": [4, 5]}),
        ("width, hidden=8, *, num_classes=10", "", {"width": 20, "hidden": 8, "num_classes": 3}),
        ("classes, width", "", {"width": 20, "classes": 3}),
        ("n_classes, context=1", "model.context = 2", {"n_classes": 3, "context": 2}),
        (
            "bands, classes, width=1, **more",
            "model.x = 2",
            {"bands": 20, "classes": 3, "width": 1, "more": {"x": 2}},
        ),
    ],
)
def test_a_class_gets_the_sizes_and_the_tables_keys(write, signature, options, given):
    write(NET.format(signature), "nets.py")
    assert experiment_of(write(f'model.name = "nets:Net"\n{options}')).model.build(20, 3).given == given


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('name = "nets:Net"', "Net needs a value for hidden"),
        ('name = "nets:Net"\nhiden = 3', "model.hiden: no such key. Did you mean hidden"),
        ('name = "nets:Nett"', "no subclass of torch.nn.Module named Nett"),
        ('name = "netz:Net"', "no module netz in .* or on the import path"),
        ('name = "../nets.py:Net"', "should be MODULE:CLASS"),
        ('name = "torch.nn:Identity"', "must take the feature width and the class count"),
    ],
)
def test_a_class_that_cannot_be_built_is_refused_before_any_work(write, table, message):
    write(NET.format("width, classes, hidden"), "nets.py")
    with pytest.raises(UserError, match=message):
        load_table(write(f"[model]\n{table}"))


def test_a_class_in_a_package_or_on_the_import_path_or_from_set(write, tmp_path, monkeypatch):
    write(NET.format("width, classes, hidden=1"), "zoo/layers.py")
    write("from .layers import Net", "zoo/small.py")
    model = experiment_of(write("seeds = [1]"), {"model.name": "zoo.small:Net", "model.hidden": 2}).model
    assert model.import_from == tmp_path and "zoo" not in sys.modules
    assert cloudpickle.loads(cloudpickle.dumps(model.build(4, 2))).given["hidden"] == 2

    write(NET.format("width, classes"), "elsewhere/far_nets.py")
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    assert experiment_of(write('model.name = "far_nets:Net"')).model.build(4, 2).given["width"] == 4


def test_plugins_nest_and_their_code_counts(write):
    code = """
        import fedaudio
        class Raw(fedaudio.Features):
            incidental = {{"note"}}
            note: str = ""
            def extract(self, waveforms):
                return [{} * waveform[::160, None] for waveform in waveforms]
        @fedaudio.hookimpl
        def fedaudio_features():
            return {{"raw": Raw}}
    """
    path = write(
        'plugins = ["raw.py"]\nfeatures = { name = "joined", parts = { raw = true, mel.bands = 8 } }'
    )
    keys = []
    for scale, note in ((1, "a"), (1, "b"), (2, "b")):
        write(code.format(scale), "raw.py")
        experiment = experiment_of(path, {"features.parts.raw.note": note})
        keys.append(identity(experiment.features))
    assert keys[0] == keys[1] != keys[2]
    assert list(experiment.features.parts) == ["raw", "mel"]
    assert "parts.raw.note" in incidental_keys(experiment.features)
    assert experiment_of(experiment.settings()).features == experiment.features
    with pytest.raises(UserError, match=r"features.parts.mel.band: no such key. Did you mean bands"):
        load_table(path, {"features.parts.mel.band": 3})


def test_a_plugin_refuses_an_experiment_after_set_has_applied(write, register):
    class Picky(fedaudio.Algorithm):
        def check(self, experiment):
            if experiment.client.momentum:
                raise UserError("picky needs plain SGD.")

    register(algorithms={"picky": Picky})
    path = write('algorithm.name = "picky"\nclient.momentum = 0.9')
    with pytest.raises(UserError, match=r"mine.toml: picky needs plain SGD"):
        load_table(path)
    assert load_table(path, {"client.momentum": 0.0}, where={"algorithm.name": "picky"}).cells


def test_the_model_chooses_the_default_normalisation():
    assert experiment_of({"model": {"name": "linear_probe"}}).general.normalise == "none"
    with pytest.raises(UserError, match=r'normalise: the model linear_probe cannot learn .* "clip"'):
        load_table({"normalise": "clip", "model": {"name": "linear_probe"}})


def test_a_noise_model_from_a_file_takes_a_range_in_the_workers(write, tiny, tmp_path):
    code = """
        from typing import Annotated
        import fedaudio

        class Clipping(fedaudio.Noise):
            limit: Annotated[float, fedaudio.PerClient]

            def corrupt_audio(self, waveform, rng):
                assert 0.1 <= self.limit <= 0.2
                return waveform.clamp(-self.limit, self.limit)

        @fedaudio.hookimpl
        def fedaudio_noise_models():
            return {"clipping": Clipping}
    """
    settings = {"plugins": [str(write(code, "clipping.py"))], "noise": {"clipping": {"limit": "0.1 to 0.2"}}}
    assert fedaudio.run(tiny | settings, out=tmp_path / "out", engine="processes", workers=2).ok


@pytest.mark.slow
def test_loose_code_runs_in_workers_and_an_edit_repeats_only_what_it_made(write, tiny, tmp_path):
    features = """
        import functools, os
        import fedaudio, helper

        @functools.cache
        def gain():
            return helper.GAIN

        class Framed(fedaudio.Features):
            def extract(self, waveforms):
                assert os.getpid() != {}
                return [(gain() * waveform.unfold(0, 8, 160)).tanh() for waveform in waveforms]

        @fedaudio.hookimpl
        def fedaudio_features():
            return {{"framed": Framed}}
    """
    net = """
        from torch import nn
        class Net(nn.Linear):
            def forward(self, features, lengths):
                return super().forward(features[:, {}])
    """
    write(features.format(os.getpid()), "here/random.py")
    settings = tiny | {"plugins": ["random.py"], "features": {"name": "framed"}}
    path = write(tomli_w.dumps(settings | {"model": {"name": "net:Net", "bias": False}}), "here/mine.toml")

    def run(path=path):
        results = fedaudio.run(path, out=tmp_path / "out", engine="processes", workers=2)
        assert results.ok
        return results.records[0]

    records = []
    for gain, frame in ((1, 0), (90, 0), (90, ":1][:, 0")):
        write(f"GAIN = {gain}", "here/helper.py")
        write(net.format(frame), "here/net.py")
        records.append(run())
    losses = [record.rounds()[0]["train/loss"] for record in records]
    assert len({record.id for record in records}) == 3 and losses[0] != losses[1] == losses[2]
    assert run(records[-1].folder / "config.toml") == records[-1]
    assert run(shutil.move(tmp_path / "here", tmp_path / "moved") / "mine.toml") == records[-1]
