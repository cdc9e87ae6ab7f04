import html
import json
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from facemill import terminal
from facemill.commands.binding import parse_assignments
from facemill.common.errors import UsageError
from facemill.common.markdown import markdown_table, markdown_text
from facemill.common.plurals import counted
from facemill.settings import load_settings
from facemill.storage.tables import spreadsheet_cell
from tests.cli import settings_page
from tests.support import facemill, make_dataset


def test_help_imports_nothing_heavy():
    code = "import sys, facemill.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"av", "cv2", "numpy", "prefect", "pyarrow", "pydantic", "torch"}


def test_wrong_usage_exits_with_2_and_makes_nothing(tmp_path):
    assert "does not exist" in facemill("build", "nothing.mp4", "--dataset", "d", cwd=tmp_path, expect=2)
    assert "no dataset" in facemill("status", "d", cwd=tmp_path, expect=2)
    assert not list(tmp_path.iterdir())


def test_options_override_set_which_overrides_the_file(tmp_path):
    file = tmp_path / "facemill.toml"
    file.write_bytes(b"\xef\xbb\xbf[video]\r\nmin_face_px = 20\r\nmax_samples = 3\r\nmax_gap_s = 1\r\n")
    assignments = ["video.max_samples=4", "video.min_face_px = 30", 'crops.kinds=["wide", "Aligned"]']
    settings = load_settings(file, parse_assignments(assignments), {"video.min_face_px": 40})
    assert (settings.video.max_gap_s, settings.video.max_samples, settings.video.min_face_px) == (1, 4, 40)
    assert settings.crops.kinds == ("aligned", "wide")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[video]\nmin_face = 20", "did you mean 'min_face_px'"),
        ("min_face_px = 20", "did you mean 'video.min_face_px'"),
        ("[vidoe]", "did you mean 'video'"),
        ("[video]\nmin_overlap = 50", "video.min_overlap = 50"),
        ("[video]\nmin_overlap = 0,5", "line 2"),
    ],
)
def test_a_faulty_file_names_the_cause(tmp_path, text, words):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(UsageError, match=words):
        load_settings(tmp_path / "s.toml")


def test_text_stays_text_in_a_spreadsheet():
    assert [spreadsheet_cell(value) for value in ("=1+1", " @x", "plain", -1)] == ["'=1+1", "' @x", "plain", -1]


def test_the_manual_lists_every_setting():
    assert settings_page.PAGE.read_text() == settings_page.page(), "run python -m tests.cli.settings_page"


def test_the_version_and_a_dataset_that_is_a_file(tmp_path):
    assert facemill("--version").startswith("facemill 0.")
    (tmp_path / "notes.txt").touch()
    assert "is a file" in facemill("status", tmp_path / "notes.txt", expect=2)
    assert "no dataset" in facemill("review", tmp_path / "nothing", expect=2)


def test_serve_reads_the_names_before_it_starts(tmp_path):
    assert "nams.txt cannot be read" in facemill("serve", "--set", "crawl.names=nams.txt", cwd=tmp_path, expect=2)
    assert not load_settings(None, parse_assignments(["crawl.names="])).crawl.has_targets


def test_one_of_a_thing_is_singular():
    phrases = "sources built", "identities", "people", "re-uploads"
    assert [counted(1, phrase) for phrase in phrases] == ["1 source built", "1 identity", "1 person", "1 re-upload"]
    assert counted(1000, "shards") == "1,000 shards"


def test_a_log_gets_a_line_of_progress_now_and_then(monkeypatch, capsys):
    with terminal.Bar() as bar:
        bar.start("Training", 4)
        bar.advance(1)
        monkeypatch.setattr(terminal, "_LOG_EVERY_S", 0)
        bar.advance(1)
    assert capsys.readouterr().err == "Training: 50%\n"


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    dataset, ascii_only = make_dataset(tmp_path / "Zoë").location, {"PYTHONIOENCODING": "ascii"}
    assert "Zo\\xeb" in facemill("status", dataset, env=ascii_only)
    assert json.loads(facemill("status", dataset, "--json", env=ascii_only))["dataset"] == dataset


def test_text_stays_text_in_markdown():
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    texts = (
        "a_b __c__ *d* ~~e~~",
        "[x](y) ![z](w) <b>&amp;",
        "- item",
        "1. item",
        "# title",
        "a|b `c` \\",
        "---",
        "-0.5",
    )
    for text in texts:
        assert markdown.render(markdown_text(text)) == f"<p>{html.escape(text)}</p>\n"
        assert f"<td>{html.escape(text)}</td>" in markdown.render(markdown_table(["name"], [[text]]))
    assert markdown_text("https://a.b\nwww.c.d") == r"https\://a.b www\.c.d"
