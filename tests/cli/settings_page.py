"""The reference tables of docs/settings.md. `python -m tests.cli.settings_page` rewrites them."""

import json
from pathlib import Path

from pydantic_core import to_jsonable_python

from facemill.common.settings import Section, descriptions
from facemill.settings import Settings

PAGE = Path(__file__).parents[2] / "docs/settings.md"
MARK = "## Reference\n"


def tables(section, path=()):
    values = {name: getattr(section, name) for name in type(section).model_fields}
    rows = [
        f"| `{name}` | {'' if value is None else f'`{json.dumps(to_jsonable_python(value))}`'} "
        f"| {' '.join(descriptions(type(section)).get(name, '').split())} |\n"
        for name, value in values.items()
        if not isinstance(value, Section)
    ]
    if rows:
        yield f"\n### [{'.'.join(path)}]\n\n| key | default | meaning |\n|---|---|---|\n{''.join(rows)}"
    for name, value in values.items():
        if isinstance(value, Section):
            yield from tables(value, (*path, name))


def page():
    return PAGE.read_text().partition(MARK)[0] + MARK + "".join(tables(Settings()))


if __name__ == "__main__":
    PAGE.write_text(page())
