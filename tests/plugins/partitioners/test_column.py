import pytest
from numpy.random import default_rng

from fedaudio import Clip, UserError
from fedaudio_builtin.partitioners.column import ByColumn

CLIPS = [
    Clip("a", 0, source="x", columns={"site": "07", "device": "phone"}),
    Clip("b", 0, source="x", columns={"site": "7"}),
    Clip("c", 1, source="y", columns={"site": "07"}),
]


@pytest.mark.parametrize(("column", "clients"), [("Site", ["07", "7", "07"]), ("source", ["x", "x", "y"])])
def test_each_value_is_a_client(column, clients):
    assert ByColumn(column=column).assign(CLIPS, default_rng(0)) == clients


@pytest.mark.parametrize(
    ("column", "cause"),
    [("sight", "Their columns: device, site, source"), ("device", "2 of 3 .* have no device, such as b")],
)
def test_a_column_that_is_missing_or_has_gaps(column, cause):
    with pytest.raises(UserError, match=cause):
        ByColumn(column=column).assign(CLIPS, default_rng(0))
