import pickle

import numpy as np
import pytest

from facemill.common.errors import UsageError
from facemill.training.evaluation.pair_files import read_pairs
from tests.evaluation.support import write_people


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_people(tmp_path_factory.mktemp("people"))


def listed(pairs):
    return [
        (pairs.photos[a], pairs.photos[b], same)
        for a, b, same in zip(pairs.first, pairs.second, pairs.same, strict=True)
    ]


def reread(clean, tmp_path, text):
    (tmp_path / "pairs.txt").write_bytes(text.encode())
    return read_pairs(tmp_path / "pairs.txt", clean.parent)


def test_lfw_layout(clean):
    pairs = read_pairs(clean)
    assert len(pairs.photos) == 18
    assert pairs.folds.tolist() == [0] * 12 + [1] * 12
    assert [(a.name, b.name, same) for a, b, same in listed(pairs)[5:7]] == [
        ("Person_F_0001.jpg", "Person_F_0002.jpg", True),
        ("Person_A_0001.jpg", "Person_F_0003.jpg", False),
    ]


@pytest.mark.parametrize(
    "retyped",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", "   ").replace("\n", " \n\n"),
        lambda text: text.replace("\t", ";").replace("\n", ";;\n"),
        lambda text: "name,imagenum1,imagenum2,\n" + text.partition("\n")[2].replace("\t", ","),
        lambda text: "Test pairs\n# two folds\n" + text.replace("_", " ").lower(),
        lambda text: "".join(f'"{line}"\n' for line in text.replace("\t", '","').splitlines()),
        lambda text: text.replace("\t3", "\t3.0").replace("\t1", "\t0001"),
    ],
)
def test_a_retyped_list_gives_the_same_pairs(clean, tmp_path, retyped):
    assert listed(reread(clean, tmp_path, retyped(clean.read_text()))) == listed(read_pairs(clean))


def test_two_files_and_a_label(clean, tmp_path):
    expected = listed(read_pairs(clean))
    text = "".join(f"{a.parent.name}\\{a.name} {b.parent.name}/{b.name} {int(same)}\n" for a, b, same in expected)
    assert listed(reread(clean, tmp_path, text)) == expected
    assert listed(reread(clean, tmp_path, text.replace("\n", ".0\n"))) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no pairs"),
        ("2 6\nPerson_A 1 2\nPerson_A 1 Person_B 1\n", "has 2 pairs, but its first line promises 24"),
        ("Person_A 1 2\nPerson_A 1\n", "line 2: 'Person_A 1' is not a pair"),
        ("Person_A one 2\nPerson_A 1 Person_B 1\n", "line 1"),
        ("first,second,same\na/1.jpg,a/2.jpg,n/a\nPerson_A,1,Person_B,1\n", "line 2: .* is not a pair"),
        ("Person\tA,1,2,\nPerson_A,1,Person_B,1\n", "line 1"),
        ("Person_A 1 9\n", "line 1: there is no picture .*Person_A_0009.jpg"),
        ("Nobody 1 2\n", "no folder .*Nobody.*--images"),
        ("Person_A 1 2\nPerson_B 1 2\n", "it has 2 and 0"),
    ],
)
def test_a_faulty_list_names_its_fault(clean, tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        reread(clean, tmp_path, text)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("stored", [bytes, lambda data: np.frombuffer(data, np.uint8).reshape(-1, 1).copy()])
def test_bin_files_of_bytes_or_arrays(tmp_path, protocol, stored):
    images = [bytes([200, n]) for n in range(40)]
    (path := tmp_path / "set.bin").write_bytes(pickle.dumps(([*map(stored, images)], [True, np.False_] * 10), protocol))
    pairs = read_pairs(path)
    assert listed(pairs) == [(images[2 * n], images[2 * n + 1], n % 2 == 0) for n in range(20)]
    assert pairs.folds.tolist() == [n // 2 for n in range(20)]


def test_a_bin_file_from_python_2(tmp_path):
    (path := tmp_path / "set.bin").write_bytes(b"\x80\x02](U\x01\xffU\x01\xd8U\x01aU\x01be](\x88\x89e\x86.")
    assert listed(read_pairs(path)) == [(b"\xff", b"\xd8", True), (b"a", b"b", False)]


class NotData:
    def __reduce__(self):
        return print, ("loaded",)


@pytest.mark.parametrize(
    "content",
    [pickle.dumps(NotData()), pickle.dumps(np.array([None])), pickle.dumps(([b"a"], [True])), b"\x80\x04]", b""],
)
def test_anything_else_in_a_bin_file_is_refused_and_not_run(tmp_path, capsys, content):
    (path := tmp_path / "set.bin").write_bytes(content)
    with pytest.raises(UsageError, match=r"not an insightface \.bin file"):
        read_pairs(path)
    assert not capsys.readouterr().out
