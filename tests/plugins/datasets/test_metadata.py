import pytest
from pydantic import BaseModel, Field

from fedaudio import UserError
from fedaudio_builtin.datasets.metadata import read_table

CLEAN = "Name,note,fold\n007,x,1\nNA,y,2\n"


class Row(BaseModel):
    name: str = Field(alias="Name")
    fold: int


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return [(row.name, row.fold) for row in read_table(tmp_path / "table.csv", Row)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("Name,note,fold", "NAME,Note,Fold"),
        CLEAN.replace("1", "1.0"),
        "Clips, by fold; café\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + "007,x,1\n",
        CLEAN + CLEAN,
        CLEAN.replace("x", '"two\nlines"'),
        '"fold";"note";"Name"\n"1";"a;b,c";"007"\n"2";"";"NA"',
    ],
)
def test_a_table_saved_another_way_reads_the_same(tmp_path, text):
    assert read(tmp_path, text) == [("007", 1), ("NA", 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row names the columns Name, fold"),
        (CLEAN.replace("fold", "split"), "no row names the columns Name, fold"),
        (CLEAN.replace(",", "|"), "commas, semicolons or tabs"),
        (CLEAN.replace("2", "two"), "line 3: fold is 'two'"),
        (CLEAN.replace("2", ""), "line 3: fold is ''"),
        (CLEAN.replace(",y,2", ""), "line 3: 1 cells under a header of 3"),
        (CLEAN.replace("x", "0,5"), "line 2: 4 cells under a header of 3"),
        (CLEAN.replace("x", '"x'), "line 2: a quote is not closed"),
        (CLEAN.replace("x", '"x').replace("y", '"y'), "line 2: a quote is not closed"),
        (CLEAN.replace("note", "FOLD"), "two columns are named fold"),
        (CLEAN + "007,x,2\n", "line 4: 007 is listed earlier"),
        pytest.param("x" * 200_000, "not readable as CSV", id="one huge cell"),
    ],
)
def test_a_malformed_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=rf"table\.csv.*{cause}"):
        read(tmp_path, text)


def test_another_encoding_names_the_cause(tmp_path):
    with pytest.raises(UserError, match="Save it again as UTF-8"):
        read(tmp_path, CLEAN, "utf-16")
