"""The videos on disk: the budget, keeping, erasure, kills and buckets."""

import fcntl
import os
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from facemill.pipelines.clips.videos import VideoFinder
from facemill.pipelines.crawl.downloads import DownloadedVideoJob
from facemill.pipelines.crawl.scratch import clear_abandoned_downloads, scratch_folder
from facemill.storage.dataset import Dataset
from facemill.storage.steward.erase import erase
from facemill.storage.steward.plan import plan_erasure
from facemill.storage.verify import verify
from tests.crawl.site import PLUGINS, clip
from tests.s3 import bucket, s3_server  # noqa: F401
from tests.support import FACEMILL


def test_the_next_video_downloads_while_the_last_is_built(site, operator, monkeypatch):
    second_asked, run, overlapped = threading.Event(), DownloadedVideoJob.run, []
    site.watch = lambda path: path == "/media/b.mp4" and second_asked.set()

    def held_run(job, context):
        overlapped.append(second_asked.wait(60))
        return run(job, context)

    monkeypatch.setattr(DownloadedVideoJob, "run", held_run)
    operator.build(site.video("a"), site.video("b"))
    assert overlapped == [True, True]


def test_the_disk_budget_holds_and_built_videos_are_deleted(site, operator, monkeypatch):
    urls = [site.video(name) for name in "abcdef"] + [site.video("huge", data=clip("huge", kilobytes=300))]
    budget, used, run = 2.5 * len(clip("a")), [], DownloadedVideoJob.run

    def slow_run(job, context):
        threading.Event().wait(0.2)  # downloads get as far ahead as they may
        used.append(sum(operator.downloads().values()))
        return run(job, context)

    monkeypatch.setattr(DownloadedVideoJob, "run", slow_run)
    report = operator.build(*urls, disk_budget_gb=budget / 1e9)
    assert report.outcomes == {"empty": 6, "refused": 1}
    assert "crawl.disk_budget_gb" in report.problems[0].reason
    assert 0 < max(used) <= budget
    assert list((operator.folder / "data set" / "downloads").iterdir()) == []


def test_a_video_found_past_a_limit_is_not_downloaded_every_night(site, operator):
    site.video("a", "Ada interview")
    tiny = {"max_megapixels": 0.001}
    assert "limits.max_megapixels" in operator.crawl("Ada", limits=tiny).failures[0].reason
    operator.crawl("Ada", limits=tiny)
    assert site.asked("media") == []
    assert operator.crawl("Ada").outcomes == {"empty": 1}


def test_new_settings_rebuild_kept_videos_without_a_download(site, operator):
    site.video("lost", "Ada interview")
    site.video("kept", "Bo interview")
    operator.crawl("Ada")
    operator.crawl("Bo", keep_videos=True)
    before = operator.ledger()
    report = operator.crawl("Ada", "Bo", video={"min_face_px": 50})
    after = operator.ledger()
    assert site.asked("media") == []
    assert after["lost"] == before["lost"]
    assert (
        after["kept"].model_copy(update=before["kept"].model_dump(include={"recipe", "settings"}))
        == before["kept"]
        != after["kept"]
    )
    assert any("not kept: 1" in note for note in report.notes)
    assert len(operator.downloads()) == 1

    operator.build(before["lost"].origin, video={"min_face_px": 50})
    again = operator.ledger()["lost"]
    assert (again.recipe, again.searched_name, again.group) == (after["kept"].recipe, "Ada", before["lost"].group)


def test_what_is_erased_leaves_the_disk_and_is_never_asked_for_again(site, operator):
    site.video("a", "Ada Byron interview")
    site.video("closed", "Ada Byron interview", license=None)
    url = site.video("b", "Bo interview")
    operator.crawl("Ada Byron", "Bo", keep_videos=True)
    assert len(operator.downloads()) == 2
    erase(plan_erasure(operator.dataset, names=["ada byron"], sources=[url]), "steward")
    assert operator.downloads() == {}

    site.video("again", "Bo interview", data=clip("b"))
    for downloaded in (["again"], []):  # a new URL cannot be known for a copy until it has been seen once
        report = operator.crawl("ADA BYRON", "Bo", keep_videos=True)
        assert site.asked("media") == site.asked("record") == downloaded
        assert all("BYRON" not in str(query) for _, _, query, *_ in site.log)
        assert "BYRON" not in report.model_dump_json()
        assert operator.downloads() == {}
    assert set(operator.outcomes().values()) == {"erased"}
    assert [problem.outcome for problem in operator.build(url).problems] == ["erased"]
    assert site.log == []


def test_a_name_erased_during_the_crawl_gets_no_further_download(site, operator):
    site.video("a", "Ada interview")
    operator.crawl("Ada")
    site.video("b", "Ada interview")
    site.watch = lambda path: path == "/record/b" and erase(plan_erasure(operator.dataset, names=["Ada"]), "steward")
    operator.crawl("Ada")
    assert site.asked("media") == []
    assert set(operator.outcomes().values()) == {"erased"}


def test_after_a_kill_and_a_changed_list_there_are_no_duplicates_gaps_or_leftovers(site, operator):
    urls = {name: site.video(name) for name in "abcde"}
    site.faults["/media/c.mp4"] = ["cut"]
    site.file("c", clip("c", kilobytes=300))
    listed = [f"--url={urls[name]}" for name in "abcd"]
    command = [*FACEMILL, "crawl", f"--dataset={operator.dataset.location}", *listed, *operator.options()]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": PLUGINS}) as process:
        site.watch = lambda path: site.asked("media").count("c") == 2 and process.kill()
    assert any(path.endswith(".part") for path in operator.downloads())
    site.watch = lambda path: None
    operator.crawl(urls=[urls[name] for name in "ecba"])
    assert operator.outcomes() == dict.fromkeys("abce", "empty")
    assert operator.downloads() == {}
    assert verify(operator.dataset.head(), 1) == []


@pytest.mark.xdist_group("s3")
def test_a_crawl_into_a_bucket_equals_a_local_build(site, operator, interview, bucket):  # noqa: F811
    operator.build(str(interview))
    local = operator.dataset.head().samples(["key", "box_xyxy", "identity_id"])
    operator.dataset = Dataset(bucket)
    site.video("a", "Ada interview", data=interview.read_bytes())
    operator.crawl("Ada")
    assert operator.dataset.head().samples(["key", "box_xyxy", "identity_id"]).equals(local) and local.num_rows
    assert operator.downloads() == {}
    assert list((operator.folder / "cache" / "downloads").iterdir()) == []


def test_the_command_previews_then_crawls(site, operator, interview):
    site.video("a", "Ada interview", data=interview.read_bytes(), title="[bold]Ada\x1b[2J talks \ud83d")
    site.video("b", "Ada interview", license="Standard licence")
    (names := operator.folder / "names.csv").write_text("name;role\nAda;guest\n")
    arguments = ["crawl", "--names", names, "--dataset", operator.dataset.location]
    shown = operator.command(*arguments, "--dry-run")
    assert f"{site.url}/watch/a" in shown and "[bold]Ada" in shown and "\x1b" not in shown
    assert "would be downloaded: 1" in shown and "of unknown licence" in shown
    assert site.asked("media") == [] and not (operator.folder / "data set").exists()
    assert "Added" in operator.command(*arguments)
    assert operator.outcomes() == {"a": "built", "b": "refused"}


def test_a_killed_runs_copy_of_a_buckets_video_is_cleared_and_a_live_one_kept(monkeypatch):
    unlink = Path.unlink

    def as_on_windows(path, **options):
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PermissionError("the file is being used by another process") from None
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    remote = SimpleNamespace(url=lambda: "s3://faces")  # any store that is not a folder
    with scratch_folder(remote) as live:
        (left := live.with_name("run-0123456789ab")).mkdir()
        left.with_suffix(".lock").touch()
        (left / "video.mp4").touch()
        clear_abandoned_downloads(remote)
        assert set(live.parent.iterdir()) == {live, live.with_suffix(".lock")}
    assert list(live.parent.iterdir()) == []


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize("in_bucket", [False, True])
def test_the_crawl_removes_only_files_that_it_made(site, operator, request, in_bucket):
    if in_bucket:
        operator.dataset = Dataset(request.getfixturevalue("bucket"))
    url = site.video("a")
    operator.build(url)
    source_id, store = operator.ledger()["a"].source_id, operator.dataset.store
    erase(plan_erasure(operator.dataset, sources=[url]), "steward")
    own = ["run-1.lock", "run-1/notes.txt", "sent/0001.mp4", f"kept/my copy-{source_id}.mp4"]
    ours = f"sent/1700000000-run-0123456789ab-{'1' * 16}-{'2' * 16}.mp4" if in_bucket else "run-0123456789ab/video"
    for path in (*own, ours):
        store.write(f"downloads/{path}", b"video")
    operator.build(site.video("b"))
    assert set(operator.downloads()) == {f"downloads/{path}" for path in own}


def test_sound_is_fetched_when_asked_for_and_is_erased_with_its_video(site, operator):
    for name in ("silent", "heard"):
        url = site.video(name)
        sound = {"format_id": "140", "url": site.file(f"{name}-sound", b"sound"), "vcodec": "none", "acodec": "mp4a"}
        site.records[name]["formats"].append(sound)
        operator.build(url, keep_videos=name == "silent", keep_sound=name == "heard")
    assert site.asked("media") == ["heard", "heard-sound"]
    source = operator.ledger()["heard"]
    with VideoFinder(operator.dataset.store, ()).media(source) as media:
        assert (media.video.read_bytes(), media.sound.read_bytes()) == (clip("heard"), b"sound")
    erase(plan_erasure(operator.dataset, sources=[url]), "steward")
    assert len(operator.downloads()) == 1
    operator.build(operator.ledger()["silent"].origin, keep_sound=True, video={"min_face_px": 50})
    assert (site.asked("media"), len(operator.downloads())) == (["silent", "silent-sound"], 2)


def test_a_bucket_gives_a_kept_video_and_its_sound_as_files_for_a_while(site, operator, bucket):  # noqa: F811
    operator.dataset, url = Dataset(bucket), site.video("a")
    site.records["a"]["formats"].append({"format_id": "140", "url": site.file("s", b"sound"), "vcodec": "none"})
    operator.build(url, keep_sound=True)
    with VideoFinder(operator.dataset.store, ()).media(operator.ledger()["a"]) as media:
        assert (media.video.read_bytes(), media.sound.read_bytes()) == (clip("a"), b"sound")
    assert not media.video.exists()
