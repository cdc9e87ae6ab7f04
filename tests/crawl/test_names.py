import pytest

from facemill.common.errors import UsageError
from facemill.pipelines.crawl.names import read_names

NAMES = ["Ada Lovelace", "Zoë O'Neil", "Martin Luther King, Jr."]


@pytest.mark.parametrize(
    "text",
    [
        "Ada Lovelace\nZoë O'Neil\nMartin Luther King, Jr.",
        "\ufeff# guests\r\nAda\u00a0Lovelace \r\n\r\nZoe\u0308 O'Neil  # twice\r\nADA LOVELACE\r\n"
        "Martin Luther King, Jr.\r\n",
        "Name\nAda_Lovelace\nZoë O'Neil\nMartin Luther King, Jr.\n",
        "1. Ada Lovelace\n2) Zoë O'Neil\n- Martin Luther King, Jr.\n",
        'Ada Lovelace,,\n"Zoë O\'Neil",,\n"Martin Luther King, Jr.",,\n,,\n',
        "Guests 2026;\n\nid;Full Name\n1;Ada Lovelace\n2;Zoë O'Neil\n3;Martin Luther King, Jr.\n4;\n;Total\n",
        "Surname\tFirst name\nLovelace\tAda\nO'Neil\tZoë\nKing, Jr.\tMartin Luther\n",
        "name,surname\nAda,Lovelace\nZoë O'Neil,O'Neil\nMartin Luther,\"King, Jr.\"\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (path := tmp_path / "names.csv").write_bytes(text.encode())
    assert read_names(path) == NAMES


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"Ada Lovelace,1815\nAlan Turing,1912\n", "line 1.*header row"),
        (b"Ada Lovelace\nhttps://example.org/channel\n", "line 2.*--url"),
        (b"# nobody\n\n", "no names"),
        ("Zoë".encode("cp1252"), "UTF-8"),
        ("Ada".encode("utf-16-le"), "UTF-8"),
        (b"x" * 1000, "not a name"),
    ],
)
def test_what_cannot_be_read_in_one_way_is_refused(tmp_path, data, message):
    (path := tmp_path / "names.txt").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        read_names(path)
