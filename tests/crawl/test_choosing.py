"""Which videos are taken, and what the ledger says of them."""

import json
from datetime import date

import pytest

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines.crawl.licences import recognise
from facemill.pipelines.crawl.runtime import require_runtime
from facemill.pipelines.crawl.settings import CrawlSettings
from facemill.pipelines.crawl.urls import search_url
from tests.crawl.site import CC_BY, clip


@pytest.mark.parametrize(
    ("stated", "licence"),
    [
        (CC_BY, "cc-by"),
        ("CC-BY", "cc-by"),
        ("cc-by-4.0", "cc-by"),
        ("Creative Commons Attribution-Share Alike 4.0", "cc-by-sa"),
        ("https://creativecommons.org/licenses/by-nc-sa/3.0/us/", "cc-by-nc-sa"),
        ("http://creativecommons.org/publicdomain/zero/1.0/", "cc0"),
        ("http://creativecommons.org/publicdomain/mark/1.0/", "public-domain"),
        ("Creative Commons Zero, Public Domain Dedication", "cc0"),
        ("Attribution - Non Commercial - No Derivatives", "cc-by-nc-nd"),
        ("Creative Commons Attribution-NoDerivs 3.0 Unported", "cc-by-nd"),
        ("Public domain", "public-domain"),
        ("Creative Commons Attribution-Share Alike 3.0 de", "cc-by-sa"),
        ("CC-BY-3.0-US", "cc-by"),
        ("CC BY-NC-SA 3.0 IGO", "cc-by-nc-sa"),
        ("Creative Commons Attribution 3.0 United States License", "cc-by"),
        ("CC BY 3.0 NC", "cc-by-nc"),
        ("CC BY 3.0 no reuse", None),
        ("CC BY 3.0 de only", None),
        ("Free of known copyright restrictions", "public-domain"),
        ("Standard YouTube License", None),
        ("Creative Commons", None),
        ("not Creative Commons Attribution", None),
        ("CC BY, except the footage", None),
        ("Licensed by Acme", None),
        ("https://example.org/creativecommons.org/licenses/by/4.0/", None),
        ("", None),
    ],
)
def test_licences_are_recognised_or_unknown(stated, licence):
    assert recognise(stated) == licence


def test_only_open_licences_are_downloaded_until_the_operator_widens_that(site, operator):
    for name, licence in {"open": CC_BY, "null": None, "odd": "Ask me", "nc": "CC BY-NC 4.0"}.items():
        site.video(name, "Ada interview", license=licence)
    report = operator.crawl("Ada")
    assert site.asked("media") == ["open"]
    assert {(drop.reason, drop.count) for drop in report.funnel.drops if drop.setting == "crawl.licences"} == {
        ("with no stated licence", 1),
        ("of unknown licence", 1),
        ("licensed cc-by-nc", 1),
    }
    assert not report.failures
    row = operator.ledger()["open"]
    assert (row.origin, row.title, row.author) == (f"{site.url}/watch/open", "Talk open", "Open TV")
    assert (row.licence, row.published, row.searched_name) == (CC_BY, date(2024, 1, 31), "Ada")

    assert not operator.crawl("Ada").changed
    assert site.asked("media") == []
    assert site.asked("record") == ["open"]  # only to see that it is still there

    operator.crawl("Ada", licences="cc-by, CC BY-NC")
    assert site.asked("media") == ["nc"]
    operator.crawl("Ada", licences="any")
    assert set(operator.outcomes().values()) == {"empty"}
    assert not [drop for drop in operator.dataset.head().manifest.funnel.drops if drop.unit == "videos"]


def test_a_name_is_searched_with_each_query_until_it_is_full(site, operator):
    name = "Zoë {O'Neil} & Co"
    site.video("a", f"{name} interview", f"{name} public interview")
    for video in "bcdefghi":
        site.video(video, f"{name} public interview")
    site.video("z", "Bo interview")
    operator.crawl(name, "Bo", videos_per_name=3)
    assert site.asked("media") == ["a", "b", "c", "z"]
    assert {"q": f"{name} public interview", "page": "1"} not in [query for _, _, query, *_ in site.log]
    groups = {video: row.group for video, row in operator.ledger().items()}
    assert groups["a"] == groups["b"] == groups["c"] != groups["z"]

    assert operator.crawl(name.upper(), videos_per_name=3, rechecks_per_run=0).unchanged == 3
    assert site.log == []
    for path in operator.dataset.store.sizes("snapshots"):
        assert b"Neil" not in operator.dataset.store.read(path)


@pytest.mark.parametrize("portrait", [False, True])
def test_the_format_is_video_only_h264_up_to_1080p_and_never_upscaled(site, operator, portrait):
    offered = [
        ("2160", 2160, "vp9", "none", ""),
        ("1080-sr", 1080, "avc1", "none", ""),
        ("1080up", 1080, "avc1", "none", "1080p, AI-upscaled"),
        ("720av1", 720, "av01", "none", ""),
        ("720", 720, "avc1", "none", ""),
        ("720sound", 720, "avc1", "mp4a", ""),
        ("480", 480, "avc1", "none", ""),
    ]
    sides = ("width", "height") if portrait else ("height", "width")
    formats = [
        {"format_id": id_, "url": site.file(id_), "vcodec": video, "acodec": audio, "format_note": note}
        | dict(zip(sides, (short, short * 16 // 9), strict=True))
        for id_, short, video, audio, note in offered
    ]
    operator.build(site.video("v", formats=formats))
    assert site.asked("media") == ["720"]


def test_live_and_long_videos_are_refused_and_a_stream_is_taken_once_over(site, operator):
    site.video("live", "Ada interview", live_status="is_live")
    site.video("long", "Ada interview", duration=3601)
    site.video("flat", "Ada interview")
    site.lists["Ada interview"][-1]["duration"] = 9000
    operator.crawl("Ada")
    assert (site.asked("media"), site.asked("record")) == ([], ["live", "long"])
    assert "crawl.max_length_s" in operator.ledger()["long"].reason
    site.records["live"]["live_status"] = "was_live"
    operator.crawl("Ada")
    assert site.asked("media") == site.asked("record") == ["live"]


def test_a_channel_is_read_to_its_limit_across_tabs(site, operator):
    for number in range(9):
        site.video(f"v{number}", "tab")
    site.lists["channel"] = [{"_type": "playlist", "entries": site.lists["tab"][n : n + 3]} for n in (0, 3, 6)]
    channel = f"{site.url}/list?q=channel"
    site.faults["/list"] = [503] * 4
    assert operator.crawl(urls=[channel], videos_per_list=5).failures
    assert not operator.crawl(urls=[channel], videos_per_list=5).failures
    assert sorted(operator.ledger()) == ["v0", "v1", "v2", "v3", "v4"]
    assert json.loads(operator.ledger()["v0"].details)["list"] == channel


def test_no_request_goes_to_a_site_that_is_not_approved(site, operator):
    elsewhere = site.video("away").replace("127.0.0.1", "localhost")
    site.lists["Ada interview"].append({"_type": "url", "url": elsewhere})
    for _ in range(2):
        report = operator.crawl("Ada")
        assert site.asked("record") == []
        assert [drop.setting for drop in report.funnel.drops] == ["crawl.sites"]
    assert "crawl.sites" in operator.build(elsewhere, sites="127.0.0.1").problems[0].reason
    assert site.log == []
    operator.crawl("Ada", sites="127.0.0.1,localhost")
    assert site.asked("media") == ["away"]
    with pytest.raises(UsageError, match=r"crawl\.sites"):
        operator.crawl("Ada", sites="example.org")


def test_build_takes_a_direct_link_like_a_file_but_a_page_needs_a_licence(site, operator, tmp_path):
    (local := tmp_path / "local.mp4").write_bytes(clip("local"))
    link, page = site.file("own"), site.video("page", license=None)
    assert operator.crawl(urls=[link]).outcomes == {"refused": 1}
    report = operator.build(str(local), link.replace("://", "://me:secret@"), page)
    assert operator.outcomes() == {"local": "empty", "own": "empty", "page": "refused"}
    assert report.outcomes == {"empty": 2, "refused": 1}
    assert "--set crawl.licences=any" in report.problems[0].reason
    assert operator.ledger()["own"].origin == link


def test_links_with_one_file_name_are_different_videos(site, operator):
    operator.build(site.file("a/clip"), site.file("b/clip"))
    assert len(operator.dataset.head().sources()) == 2


def test_each_video_on_a_listed_page_is_taken_once(site, operator):
    tags = "".join(f'<video src="{site.file(name)}"></video>' for name in "ab")
    site.files["/page.html"] = f"<html><title>Talks</title>{tags}</html>".encode()
    assert operator.build(f"{site.url}/page.html", licences="any").outcomes == {"empty": 2}
    assert not operator.build(f"{site.url}/page.html", licences="any").changed
    assert site.asked("media") == []


def test_another_address_or_a_copy_is_not_downloaded_twice(site, operator):
    urls = [site.video("a"), f"{site.url}/short/a", site.video("copy", data=clip("a"))]
    assert operator.build(*urls).outcomes == {"empty": 1}
    assert site.asked("media") == ["a", "copy"]
    assert operator.ledger()["copy"].copy_of == [operator.ledger()["a"].source_id]
    report = operator.build(*reversed(urls))
    assert (site.asked("media"), report.changed, report.problems) == ([], False, [])


def test_searches_are_addressed_as_each_kind_of_site_expects():
    assert search_url("A&B interview", CrawlSettings()).endswith("search_query=A%26B+interview&sp=EgQQATAB")
    assert "EgQQATAB" not in search_url("A", CrawlSettings(licences="any"))
    assert search_url("A b", CrawlSettings(search="bilisearch")) == "bilisearch20:A b"


def test_a_missing_javascript_runtime_is_named_before_the_crawl(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path))
    youtube = [search_url("", CrawlSettings())]
    require_runtime(["http://127.0.0.1/clip.mp4"])
    with pytest.raises(FacemillError, match=r"JavaScript runtime.*Deno"):
        require_runtime(youtube)
    (node := tmp_path / "node").write_text("#!/bin/sh\necho v20.1.0\n")
    node.chmod(0o755)
    with pytest.raises(FacemillError, match=r"node 20\.1\.0 is too old"):
        require_runtime(youtube)
    node.write_text("#!/bin/sh\necho v22.1.0\n")
    require_runtime(youtube)
