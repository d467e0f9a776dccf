"""The report as one page that needs no network. Its style and scripts are the files in `assets`."""

import json
from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from string import Template
from typing import Any

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = (
    *("elements.js", "support.js", "data.js", "sides.js", "address.js", "lineage.js"),
    *("vendor/dagre.min.js", "boxes.js", "drawing.js", "viewport.js", "neighbourhood.js"),
    *("model_view.js", "firing_view.js", "source_view.js", "rule_view.js", "search.js"),
    *("header.js", "tables.js", "page.js"),
)


def page(document: dict[str, Any]) -> str:
    script = "\n".join(map(_read, _SCRIPTS))
    return Template(_read("page.html")).substitute(
        style=_read("page.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        # So a name cannot close the script element.
        data=json.dumps(document, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _read(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
