from datetime import date

import pytest

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.pipelines.crawl.names import read_names
from facemill.pipelines.crawl.settings import CrawlSettings
from facemill.pipelines.crawl.wikipedia import people_in

YEAR = date.today().year
CONTACT = "operator@example.org"


def statement(value, rank="normal"):
    return {"rank": rank, "mainsnak": {"snaktype": "value", "datavalue": {"value": value}}}


def when(year, precision=11, rank="normal"):
    day = "01-01" if precision == 11 else "00-00"
    return statement({"time": f"{year:+05d}-{day}T00:00:00Z", "precision": precision}, rank)


def human(*born, died=()):
    return {"P31": [statement({"id": "Q5"})], "P569": list(born), "P570": list(died)}


ARTICLES = {
    "Ada Adult (actor)": human(when(1980)),
    "Just Eighteen": human(when(YEAR - 18)),
    "=Formula, Esq": human(when(1970), when(YEAR - 5, rank="deprecated")),
    "Old Roman": human(when(-63, 9), died=[when(14)]),
    "No Date": human({"rank": "normal", "mainsnak": {"snaktype": "somevalue"}}),
    "Child Star": human(when(YEAR - 17)),
    "Two Dates": human(when(1990), when(YEAR - 10)),
    "This Century": human(when(2001, 7)),
    "Died Young": human(when(1929), died=[when(1945)]),
    "List of guests": {"P31": [statement({"id": "Q13406463"})]},
    **{f"Extra {number}": human(when(1950, 8)) for number in range(60)},
}


@pytest.fixture
def wikimedia(site):
    items = {f"Q{number}": title for number, title in enumerate(ARTICLES, 100)}
    pages = [{"ns": 0, "title": title, "pageprops": {"wikibase_item": item}} for item, title in items.items()]
    categories = {
        "Category:Talk show guests": [
            [*pages[:10], {"ns": 14, "title": "Category:Sub"}],
            [],
            [{"ns": 0, "title": "New"}],
        ],
        "Category:Sub": [[*pages[9:], {"ns": 14, "title": "Category:Talk show guests"}]],
    }
    lagged = {"error": {"code": "maxlag", "info": "Waiting for a database server"}}

    def members(query):
        parts, index = categories.get(query["gcmtitle"], [[]]), int(query.get("gcmcontinue", 0))
        more = {"continue": {"gcmcontinue": str(index + 1), "continue": "||"}} if index + 1 < len(parts) else {}
        return more | ({"query": {"pages": parts[index]}} if parts[index] else {"batchcomplete": True})

    def entities(query):
        ids = query["ids"].split("|")
        assert len(ids) <= 50
        if "maxlag" in query:
            return lagged
        return {"entities": {item: {"claims": ARTICLES[items[item]]} for item in ids}}

    site.files |= {"/en/api": members, "/data/api": entities}
    site.settings |= {"wikipedia_api": site.url + "/{language}/api", "wikidata_api": f"{site.url}/data/api"}
    return site


def people(site, category="Talk show guests", depth=0, contact=CONTACT):
    return people_in(category, "en", depth, CrawlSettings(**site.settings, contact=contact), Progress())


@pytest.mark.parametrize("file", ["names.csv", "names.txt"])
def test_the_command_writes_adults_to_a_file_that_the_crawl_reads(wikimedia, operator, tmp_path, file):
    arguments = ["names", "Category:Talk_show_guests", "--out", tmp_path / file, "--contact", CONTACT]
    shown = operator.command(*arguments)
    assert read_names(tmp_path / file) == ["=Formula, Esq", "Ada Adult", "Just Eighteen", "No Date", "Old Roman"]
    assert ("'=Formula" in (tmp_path / file).read_text(encoding="utf-8")) == file.endswith(".csv")
    assert "check their age yourself: No Date" in shown
    assert all(CONTACT in headers["User-Agent"] for _, _, _, headers, _ in wikimedia.log)
    assert "already exists" in operator.command(*arguments, expect=2)


def test_subcategories_are_read_once_each_and_429_is_waited_out(wikimedia):
    wikimedia.faults["/en/api"] = [(429, "1")]
    found, left_out = people(wikimedia, depth=5)
    assert len(found) == 65
    assert left_out == {"may be under 18, or have died under 18": 4, "not about one person": 1, "no Wikidata item": 1}
    assert len(wikimedia.asked("en")) == 5
    assert wikimedia.log[1][-1] - wikimedia.log[0][-1] >= 1


def test_no_list_is_given_until_all_ages_are_checked_and_the_next_run_resumes(wikimedia):
    wikimedia.faults["/data/api"] = [None, *[503] * 4]
    with pytest.raises(FacemillError, match="HTTP 503"):
        people(wikimedia, depth=1)
    wikimedia.log.clear()
    resumed = people(wikimedia, depth=1)
    assert len(wikimedia.log) == 1
    assert resumed == people(wikimedia, depth=1)
    assert len(wikimedia.log) == 1 + 6  # a finished run keeps nothing


def test_a_contact_and_a_real_category_are_required(wikimedia):
    with pytest.raises(UsageError, match="--contact"):
        people(wikimedia, contact="")
    assert wikimedia.log == []
    with pytest.raises(UsageError, match="no articles"):
        people(wikimedia, "Tlak show guests")
