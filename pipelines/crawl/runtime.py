"""The JavaScript runtime without which yt-dlp gets few formats from YouTube, or none."""

from collections.abc import Iterable

from yt_dlp.globals import supported_js_runtimes

from facemill.common.errors import FacemillError
from facemill.pipelines.crawl.urls import YOUTUBE, site_of

RUNTIMES = ("deno", "node", "bun", "quickjs")


def require_runtime(urls: Iterable[str]) -> None:
    """Stop before the first request if any of `urls` leads to YouTube and no runtime would do."""
    if YOUTUBE not in map(site_of, urls):
        return
    found = [info for name in RUNTIMES if (info := supported_js_runtimes.value[name]().info)]
    if not any(info.supported for info in found):
        too_old = "".join(f" {info.name} {info.version} is too old." for info in found)
        raise FacemillError(
            f"YouTube needs a JavaScript runtime, and there is none on PATH that yt-dlp can use.{too_old} "
            "Install Deno (`pip install deno`) or Node.js 22 or later."
        )
