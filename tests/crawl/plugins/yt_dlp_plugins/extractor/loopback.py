"""yt-dlp extractors for the video site in tests/crawl/site.py."""

import itertools

from yt_dlp.extractor.common import InfoExtractor
from yt_dlp.utils import ExtractorError


class LoopbackVideoIE(InfoExtractor):
    _VALID_URL = r"(?P<site>http://(?:127\.0\.0\.1|localhost):\d+)/(?:watch|short)/(?P<id>[\w-]+)"

    def _real_extract(self, url):
        site, video_id = self._match_valid_url(url).group("site", "id")
        record = self._download_json(f"{site}/record/{video_id}", video_id)
        if "error" in record:
            raise ExtractorError(record["error"], expected=True)
        return {"id": video_id, "webpage_url": f"{site}/watch/{video_id}", **record}


class LoopbackListIE(InfoExtractor):
    _VALID_URL = r"http://127\.0\.0\.1:\d+/list\?q=(?P<id>.+)"

    def _real_extract(self, url):
        return self.playlist_result(self._pages(url), self._match_id(url))

    def _pages(self, url):
        for page in itertools.count():
            if not (entries := self._download_json(f"{url}&page={page}", "list")):
                return
            yield from entries
