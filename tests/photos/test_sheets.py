from datetime import date

import pytest

from facemill.common.errors import UsageError
from facemill.pipelines.sheets import NoHeaderError, parse_date, read_sheet

COLUMNS = {"file": ["file name"], "person": ["subject"], "expires": []}


def read(tmp_path, text, required=("file",)):
    (tmp_path / "sheet.csv").write_bytes(text.encode())
    return read_sheet(tmp_path / "sheet.csv", COLUMNS, required)


@pytest.mark.parametrize(
    "text",
    [
        'file,person\na.jpg,"Lee, Ann"\nb.jpg,Zoë\n',
        "\ufeffFile Name;SUBJECT;\r\na.jpg;Lee, Ann;\r\n;;\r\nb.jpg;Zoe\u0308;",
        "sep=\t\nperson\tnotes\tfile_name (jpg)\nLee, Ann\tx;y\ta.jpg\nZoë\t\tb.jpg\n",
        'Shots, May\nFile\n\n,file , person\n, a.jpg , "Lee, Ann"\n# a remark\n,file , person\n,b.jpg\u00a0,Zoë\n,,\n',
        'file,person\na.jpg,"Lee,\nAnn"\nb.jpg,Zoë',
        'file|person\r="a.jpg"|Lee, Ann\rb.jpg|Zoë\r',
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, text):
    assert [row.cells for row in read(tmp_path, text)] == [
        {"file": "a.jpg", "person": "Lee, Ann"},
        {"file": "b.jpg", "person": "Zoë"},
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,person\n\na.jpg,Lee, Ann\n", "line 3: the row has more cells"),
        ('file,person\na.jpg,"Lee\nb.jpg,Zoe\n', "line 2: a cell runs on"),
        ('file,notes\na.jpg,"tall\nb.jpg,short\n', "line 2: a cell runs on"),
        ("file,person,subject\na,b,c\n", "line 1: the columns 'person' and 'subject' both"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, text)


def test_a_missing_header_names_the_columns(tmp_path):
    with pytest.raises(NoHeaderError, match="file, person"):
        read(tmp_path, "file,who\na,b\n", ["file", "person"])


@pytest.mark.parametrize(
    "text",
    [
        "2030-03-25",
        "25/03/2030",
        "3/25/2030 0:00",
        "25.3.2030",
        "March 25th, 2030",
        "25-Mar-2030",
        "20300325",
        "2030-03-25T10:00Z",
    ],
)
def test_dates_with_one_reading(text):
    assert parse_date(text) == date(2030, 3, 25)


@pytest.mark.parametrize(
    ("text", "cause"), [("01/02/2030", "2030-01-02 or 2030-02-01"), ("47567", "not a whole"), ("1/2/30", "not a whole")]
)
def test_other_dates_are_refused_with_their_line(tmp_path, text, cause):
    (row,) = read(tmp_path, f"file,expires\na,{text}\n")
    with pytest.raises(UsageError, match=f"line 2: .*{cause}"):
        row.date("expires")
