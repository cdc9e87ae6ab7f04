"""Politeness, and what the next run does about each kind of failure."""

import email.utils
import time
from itertools import pairwise
from unittest.mock import Mock

import pytest

from facemill.common.errors import UsageError
from facemill.pipelines.crawl import ledger
from facemill.pipelines.crawl.client import YtDlpClient
from facemill.pipelines.crawl.downloads import DownloadedVideoJob
from facemill.pipelines.crawl.rate_limiter import parse_retry_after
from facemill.pipelines.workers import WorkerCrashedError
from facemill.storage.status import status
from tests.crawl.site import clip


def test_requests_and_downloads_are_paced(site, operator):
    started = time.monotonic()
    operator.build(*(site.video(name) for name in "abc"), request_pause_s=0.2)
    assert next(at for _, path, _, _, at in site.log if path == "/record/c") - started >= 0.4
    started = time.monotonic()
    operator.build(*(site.video(name) for name in "de"), download_pause_s=1)
    assert site.log[-1][-1] - started >= 1


@pytest.mark.parametrize("path", ["/record/a", "/media/a.mp4"])
def test_retry_after_is_obeyed(site, operator, path):
    site.faults[path] = [(429, "1")]
    assert operator.build(site.video("a")).outcomes == {"empty": 1}
    first, second = (at for _, asked, _, _, at in site.log if asked == path)
    assert second - first >= 1


def test_retry_after_may_be_a_date_or_nonsense():
    assert parse_retry_after(email.utils.formatdate(time.time() + 1000, usegmt=True)) == pytest.approx(1000, abs=60)
    assert parse_retry_after("soon") == parse_retry_after(None) == parse_retry_after("-5") == 0


def test_a_lasting_429_backs_off_further_each_time_and_stays_retryable(site, operator):
    url = site.video("a")
    site.faults["/media/a.mp4"] = [429] * 4
    assert "HTTP 429" in operator.build(url, backoff_s=0.05).failures[0].reason
    times = [at for _, path, _, _, at in site.log if path.startswith("/media")]
    assert all(b - a >= least for (a, b), least in zip(pairwise(times), (0.05, 0.1, 0.2), strict=True))
    assert not operator.build(url).failures
    assert operator.outcomes() == {"a": "empty"}


def test_a_long_retry_after_holds_for_later_runs_too(site, operator):
    urls = [site.video(name) for name in "ab"]
    site.faults["/record/a"] = [(429, "3600")]
    assert "asked for a rest until" in operator.build(*urls).failures[0].reason
    assert len(site.log) == 1
    assert "asked for a rest until" in operator.build(*urls).failures[0].reason
    assert site.log == []


def test_a_bot_check_stops_the_site_and_keeps_what_was_done(site, operator):
    for name in "abc":
        site.video(name, "Ada interview")
    site.video("d", "Bo interview")
    site.records["b"]["error"] = "Sign in to confirm you\u2019re not a bot. Use --cookies-from-browser or --cookies"
    report = operator.crawl("Ada", "Bo")
    assert site.log[-1][1] == "/record/b"
    assert "no bot" in report.failures[0].reason
    assert "cookies" not in report.model_dump_json()
    assert operator.outcomes() == {"a": "empty", "b": "failed"}
    del site.records["b"]["error"]
    assert not operator.crawl("Ada", "Bo").failures
    assert site.asked("media") == ["b", "c", "d"]


def test_a_site_that_fails_item_after_item_is_left_alone(site, operator):
    site.faults["/list"] = [500] * 100
    report = operator.crawl(*(f"Person {letter}" for letter in "abcdefghijkl"), retries=0)
    assert len(site.log) == 10
    assert "10 searches in a row failed" in report.failures[0].reason


def test_videos_that_always_fail_do_not_keep_the_crawl_from_the_rest(site, operator):
    urls = [site.video(f"v{number}", error="Video unavailable") for number in range(10)]
    urls += [site.video("new", error="Video unavailable"), site.video("last")]
    for asked in (10, 11):
        assert "in a row failed" in operator.build(*urls).failures[0].reason
        assert len(site.asked("record")) == asked
    assert operator.build(*urls).outcomes == {"failed": 11, "empty": 1}


def test_a_video_that_keeps_failing_makes_way_and_is_tried_again_after_a_month(site, operator, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_ATTEMPTS", 2)
    site.video("a", "Ada interview", error="Video unavailable")
    site.video("b", "Ada interview")
    for outcomes in ({"failed": 1}, {"failed": 1, "empty": 1}):
        assert operator.crawl("Ada", videos_per_name=1).outcomes == outcomes
    del site.records["a"]["error"]
    assert not operator.crawl("Ada").changed
    monkeypatch.setattr(ledger, "RETRY_AFTER_DAYS", 0)
    assert operator.crawl("Ada").outcomes == {"empty": 1}


def test_a_video_that_crashed_its_worker_is_downloaded_again(site, operator, monkeypatch):
    site.video("a", "Ada interview")
    with monkeypatch.context() as patch:
        patch.setattr(DownloadedVideoJob, "run", Mock(side_effect=WorkerCrashedError))
        assert operator.crawl("Ada").failures
    assert operator.crawl("Ada").outcomes == {"empty": 1}


@pytest.mark.parametrize(
    ("said", "outcome", "retry"),
    [
        ("Video unavailable. This content isn't available, try again later.", "failed", True),
        ("Something that no one has seen before", "failed", True),
        ("Video unavailable", "failed", True),
        ("Please sign in. Use --cookies for the authentication.", "failed", True),
        ("This video is DRM protected", "failed", True),
        ("This video is no longer available because the YouTube account has been terminated.", "gone", False),
        ("Private video. Sign in if you've been granted access to this video", "gone", False),
        ("Video unavailable. This video has been removed by the uploader", "gone", False),
        ("Sign in to confirm your age. Use --cookies for the authentication.", "failed", False),
        ("Video unavailable. The uploader has not made this video available in your country", "failed", False),
    ],
)
def test_transient_failures_are_tried_again_and_final_ones_are_not(site, operator, said, outcome, retry):
    site.video("a", "Ada interview", error=said)
    site.video("b", "Ada interview")
    operator.crawl("Ada")
    assert operator.outcomes() == {"a": outcome, "b": "empty"}
    del site.records["a"]["error"]
    assert not operator.crawl("Ada").failures
    assert site.asked("media") == (["a"] if retry else [])


def test_the_second_run_fetches_exactly_the_three_that_failed(site, operator):
    urls = [site.file(f"v{number}") for number in range(10)]
    site.faults.update({"/media/v1.mp4": [503] * 4, "/media/v4.mp4": [(429, "0")] * 4, "/media/v8.mp4": ["cut"] * 5})
    assert len(operator.build(*urls).failures) == 3
    report = operator.build(*urls)
    assert set(site.asked("media")) == {"v1", "v4", "v8"}
    assert (report.unchanged, report.problems) == (7, [])
    assert operator.outcomes() == {f"v{number}": "empty" for number in range(10)}


def test_a_404_is_final_unless_the_operator_insists(site, operator):
    url = f"{site.url}/media/late.mp4"
    assert "HTTP 404" in operator.build(url).failures[0].reason
    site.file("late")
    assert "crawl.retry_failed" in operator.build(url).failures[0].reason
    assert site.log == []
    operator.build(url, retry_failed=True)
    assert operator.outcomes() == {"late": "empty"}


def test_a_cut_download_resumes_where_it_stopped(site, operator):
    url = site.video("a", data=(data := clip("a", kilobytes=300)))
    site.faults["/media/a.mp4"] = ["cut"]
    operator.build(url)
    assert 0 < int(site.log[-1][3]["Range"].removeprefix("bytes=").rstrip("-")) <= len(data) // 2
    assert (operator.ledger()["a"].size_bytes, operator.outcomes()["a"]) == (len(data), "empty")


def test_a_download_that_never_completes_leaves_nothing(site, operator):
    site.faults["/media/a.mp4"] = ["cut"] * 9
    assert operator.build(site.video("a", data=clip("a", kilobytes=300))).failures
    assert operator.ledger()["a"].retry
    assert operator.downloads() == {}


def test_a_downloader_that_gives_no_file_is_named_as_the_cause(site, operator, monkeypatch):
    monkeypatch.setattr(YtDlpClient, "dl", lambda *_: (True, True))
    report = operator.build(site.video("a"))
    assert "without a file" in report.failures[0].reason
    assert report.total_samples == 0


def test_a_file_that_is_no_video_fails_once(site, operator):
    site.video("a", "Ada interview", data=b"not a video" * 100)
    assert operator.crawl("Ada").failures
    assert not operator.crawl("Ada").failures
    assert site.asked("media") == []


def test_a_withdrawn_video_is_marked_gone_and_keeps_its_samples(site, operator, interview):
    link = site.file("a", interview.read_bytes())
    samples = operator.build(link).samples
    site.faults["/media/a.mp4"] = [503] * 8
    assert not operator.build(link).changed
    data = site.files.pop("/media/a.mp4")
    operator.build(link)
    state = status(operator.dataset.head())
    assert [(problem.origin, problem.outcome) for problem in state.problems] == [(link, "gone")]
    assert state.samples == samples > 0
    site.file("a", data)
    assert operator.build(link).problems == []
    assert operator.outcomes() == {"a": "built"}


def test_a_crawl_notices_a_video_that_searches_no_longer_show(site, operator):
    site.video("a", "Ada interview")
    operator.crawl("Ada")
    site.records.clear()
    site.lists.clear()
    assert [problem.outcome for problem in operator.crawl("Ada").problems] == ["gone"]
    assert operator.outcomes() == {"a": "gone"}


@pytest.mark.parametrize("source", ["http://", "https://[nonsense/x", "ftp://127.0.0.1/a.mp4"])
def test_a_malformed_url_is_wrong_usage(operator, source):
    with pytest.raises(UsageError, match="URL"):
        operator.build(source)
