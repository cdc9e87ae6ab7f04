"""A bad night does no lasting harm. YouTube's answers are recorded; those of the other sites are written here."""

import html
import json
import socket
from itertools import pairwise

import pytest
from yt_dlp import YoutubeDL

from facemill.common.progress import Progress
from facemill.pipelines.crawl import candidates, ledger, rate_limiter
from facemill.pipelines.crawl.crawler import CrawlTargets, preview
from facemill.pipelines.crawl.rules import CrawlRules
from facemill.storage.commit import commit
from tests.crawl.replay import Replay, YouTube, unplayable, watch, without_format_urls
from tests.crawl.site import CC_BY, clip

SOFT_BLOCK = unplayable("Video unavailable", "This content isn't available.")
BOT_CHECK = unplayable("Sign in to confirm you\u2019re not a bot")
BY_SA = "https://creativecommons.org/licenses/by-sa/4.0/"


@pytest.fixture
def replay(operator, monkeypatch):
    def start(answer):
        replay = Replay(answer)
        monkeypatch.setattr(YoutubeDL, "urlopen", lambda _, request: replay.urlopen(request))
        return replay

    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a socket was opened"))
    monkeypatch.setattr("facemill.pipelines.crawl.crawler.require_runtime", lambda _: None)
    operator.site.settings |= {"search": "youtube"}
    return start


@pytest.fixture
def youtube(replay):
    replay(youtube := YouTube())
    return youtube


def rows(operator):
    return sorted(operator.dataset.head().sources().values(), key=lambda row: row.origin)


def as_released(operator, **fields):
    """Make every row one that facemill 0.1 wrote."""
    old = [
        row.model_copy(update=fields | {"details": row.details.replace('"yt_dlp"', '"other"')})
        for row in rows(operator)
    ]
    commit(operator.dataset, "crawl", lambda draft: draft.put_sources(old))


@pytest.mark.shared
@pytest.mark.parametrize(
    ("endpoint", "edit", "said"),
    [
        ("player", SOFT_BLOCK, "This content isn't available"),
        ("player", without_format_urls, "missing a URL"),
        ("next", lambda _: 403, "HTTP Error 403"),
        ("next", lambda _: {"responseContext": {}}, "Incomplete data"),
        ("videoplayback", lambda _: 404, "HTTP 404"),
        ("videoplayback", lambda _: b"<!DOCTYPE html><html>Sorry</html>", "a web page"),
    ],
    ids=["soft block", "no formats", "no licence", "incomplete", "no media", "block page"],
)
def test_a_fault_of_the_site_stops_it_and_is_over_the_next_night(youtube, operator, monkeypatch, endpoint, edit, said):
    monkeypatch.setattr("facemill.pipelines.crawl.reporter._FAILURES_IN_A_ROW", 2)
    youtube.edits[endpoint] = edit
    report = operator.crawl("Ada", videos_per_name=3, retries=0)
    stop = report.failures[0]
    assert stop.origin == "youtube.com" and said in stop.reason and "update yt-dlp" in stop.reason
    assert "--list-formats" not in report.model_dump_json() and "licences=any" not in report.model_dump_json()
    assert [(row.outcome, row.retry) for row in rows(operator)] == [("failed", True)] * 2

    youtube.edits.clear()
    assert not operator.crawl("Ada", videos_per_name=2).failures
    credit = ("empty", CC_BY, "The Berkman Klein Center for Internet & Society")
    assert [(row.outcome, row.licence, row.author) for row in rows(operator)] == [credit] * 2


@pytest.mark.shared
def test_only_a_specific_statement_makes_a_built_video_gone(youtube, operator):
    operator.build(watch(1))
    for edit in (SOFT_BLOCK, unplayable("Video unavailable"), lambda _: 404):
        youtube.edits["player"] = edit
        assert not operator.build(watch(1), retries=0).changed
    youtube.edits["player"] = unplayable("Video unavailable", "This video has been removed by the uploader")
    assert [problem.outcome for problem in operator.build(watch(1)).problems] == ["gone"]


@pytest.mark.shared
def test_an_incomplete_search_is_asked_again_and_then_fails_without_the_name(youtube, operator):
    youtube.edits["search"] = lambda _: {"responseContext": {}}
    report = operator.crawl("Ada Byron", queries="{name}", retries=2)
    assert youtube.count("search") == 3
    assert "Incomplete data" in report.failures[0].reason and "Byron" not in report.model_dump_json()
    youtube.edits["search"] = lambda answer: answer if youtube.count("search") > 4 else {"responseContext": {}}
    assert operator.crawl("Ada Byron", videos_per_name=1).outcomes == {"empty": 1}


@pytest.mark.shared
def test_a_server_error_is_retried_by_one_layer_only(youtube, operator):
    youtube.edits["search"] = lambda _: 503
    assert "HTTP 503" in operator.crawl("Ada", queries="{name}").failures[0].reason
    assert youtube.count("search") == 4


def dry_run(operator, *names, urls=(), **crawl):
    settings = operator.settings(**crawl)
    targets = CrawlTargets(names, urls, CrawlRules(settings.crawl, settings.limits, listed=True))
    return preview(targets, operator.dataset, Progress())


@pytest.mark.shared
def test_youtube_is_asked_for_300_videos_an_hour_under_any_of_its_addresses(youtube, operator, monkeypatch):
    class Clock:
        now, time = 0, None

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    times = []
    monkeypatch.setattr(rate_limiter, "time", clock := Clock())
    youtube.edits["player"] = lambda answer: times.append(clock.now) or answer
    operator.site.settings.clear()
    dry_run(operator, urls=[watch(1), "https://youtu.be/video000002", watch(3)])
    assert [b - a for a, b in pairwise(times)] == [3600 / 300] * 2


@pytest.mark.shared
def test_a_stopped_dry_run_goes_on_from_where_it_stopped(youtube, operator):
    youtube.edits["player"] = lambda answer: BOT_CHECK(answer) if youtube.count("player") % 3 == 0 else answer
    taken, report = dry_run(operator, "Ada", videos_per_name=4)
    assert len(taken) == 2 and any("unfinished" in note for note in report.notes)
    taken, report = dry_run(operator, "Ada", videos_per_name=4)
    assert youtube.count("player") == 5 and not report.failures
    assert list((operator.folder / "cache/checkpoints").glob("*/*")) == []
    assert not (operator.folder / "data set").exists()

    youtube.edits.clear()
    whole, whole_report = dry_run(operator, "Ada", videos_per_name=4)
    assert (taken, report.funnel, report.unchanged) == (whole, whole_report.funnel, 0) and report.funnel.drops


@pytest.mark.shared
@pytest.mark.parametrize("outcome", ["gone", "failed", "refused"])
def test_what_the_release_took_as_final_is_asked_about_once_more(youtube, operator, outcome):
    youtube.edits["player"] = unplayable("Private video")
    operator.crawl(urls=[watch(1)])
    as_released(operator, outcome=outcome)
    for asked in (2, 2):
        operator.crawl(urls=[watch(1)])
        assert youtube.count("player") == asked


@pytest.mark.shared
def test_a_built_video_that_the_release_marked_gone_on_a_soft_block_is_restored(youtube, operator):
    operator.crawl("Ada", videos_per_name=1)
    youtube.edits["player"] = SOFT_BLOCK
    for reason, outcome in (("Private video", "gone"), ("Video unavailable. This content isn't available", "empty")):
        as_released(operator, outcome="gone", reason=f"{reason}; its samples stay until a steward erases them")
        operator.crawl("Ada", videos_per_name=1)
        assert [row.outcome for row in rows(operator)] == [outcome]


@pytest.mark.shared
def test_a_missing_licence_stands_until_yt_dlp_is_updated(youtube, operator, monkeypatch):
    youtube.edits["next"] = lambda answer: json.dumps(answer).replace('"License"', '"Terms"').encode()
    assert operator.crawl(urls=[watch(1)]).outcomes == {"refused": 1}
    youtube.edits.clear()
    assert not operator.crawl(urls=[watch(1)]).changed
    for module in (candidates, ledger):
        monkeypatch.setattr(module, "yt_dlp_version", "2999.01.01")
    assert operator.crawl(urls=[watch(1)]).outcomes == {"empty": 1}


def archive(address, request):
    names = ["part 1.mp4", "part+2.mp4"]
    if address.path.startswith("/embed/"):
        playlist = html.escape(json.dumps([{"orig": name} for name in names]))
        return f'<play-av playlist="{playlist}"></play-av>'.encode()
    if address.path.startswith("/metadata/"):
        item = {"identifier": "talks", "uploader": "me@example.org", "creator": ["Ann", "Bo"], "licenseurl": BY_SA}
        return {
            "metadata": item | {"title": "Talks"},
            "files": [{"name": name, "source": "original"} for name in names],
        }
    return clip(address.path)


@pytest.mark.parametrize("files", [[""], ["/part%201.mp4", "/part%2B2.mp4"]], ids=["item", "files"])
def test_each_file_of_an_archive_org_item_has_its_licence_and_creators(replay, operator, files):
    requests = replay(archive).requests
    urls = [f"https://archive.org/details/talks{file}" for file in files]
    assert operator.crawl(urls=urls).outcomes == {"empty": 2}
    assert [(row.author, row.licence) for row in rows(operator)] == [("Ann, Bo", BY_SA)] * 2
    as_released(operator, author="me@example.org")
    operator.crawl(urls=urls)
    assert [row.author for row in rows(operator)] == ["Ann, Bo"] * 2
    assert not operator.crawl(urls=urls).changed
    assert sum("/download/" in request.url for request in requests) == 2


@pytest.mark.parametrize(
    ("credits", "author"),
    [
        ({"Artist": '<a href="//example.org">Ann &amp; Bo</a>'}, "Ann & Bo"),
        ({"Artist": "Ann", "Attribution": "Ann / Open TV"}, "Ann / Open TV"),
        ({}, ""),
    ],
)
def test_wikimedia_commons_credits_the_author_and_not_the_uploader(replay, operator, credits, author):
    fields = credits | {"UsageTerms": "Creative Commons Attribution-Share Alike 3.0 de", "ObjectName": "Talk"}
    video = {"user": "UploadBot", "url": "https://upload.wikimedia.org/Talk.mp4"}
    video["extmetadata"] = {name: {"value": value} for name, value in fields.items()}
    pages = {"query": {"pages": {"7": {"pageid": 7, "videoinfo": [video]}}}}
    replay(lambda address, _: pages if address.path == "/w/api.php" else clip("talk"))
    operator.crawl(urls=["https://commons.wikimedia.org/wiki/File:Talk.webm"])
    assert [(row.outcome, row.author) for row in rows(operator)] == [("empty", author)]
