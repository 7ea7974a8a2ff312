"""Read a report's file without a browser."""

import html
import json
import re
import shlex
import zlib
from base64 import b64decode

import numpy as np
import pytest
from click.testing import CliRunner

from unwarp.cli.main import unwarp

#: For a test of the script's own logic, which a second browser would only repeat.
in_one_browser = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


def _unpacked(table):
    for name, packed in table.items():
        if isinstance(packed, dict) and "planes" in packed:
            used = np.frombuffer(zlib.decompress(b64decode(packed["planes"])), np.uint8)
            planes = np.zeros((8, packed["count"]), np.uint8)
            planes[packed["used"]] = used.reshape(len(packed["used"]), packed["count"])
            folded = planes.T.copy().view("<u8").ravel()
            own = (folded >> 1).astype(np.int64) ^ -(folded & 1).astype(np.int64)
            table[name] = (own.cumsum() if packed["isSummed"] else own) + table.get(
                packed["plus"], 0
            )
    return table


def data_of(report):
    """Return what the page's script is given, with its columns as arrays."""
    found = re.search(r'id="data">(.*?)</script>', report.read_text())[1]
    return json.loads(found, object_hook=_unpacked)


def fields_of(report):
    """Return a line for each embedded event."""
    found = re.search(r'id="fields">(.*?)</script>', report.read_text())[1]
    return zlib.decompress(b64decode(found)).decode(errors="replace").split("\n")[:-1]


def text_of(report):
    """Return about what the page says, as one line."""
    body = report.read_text().partition("<body>")[2].partition("<script")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", body)).split())


def offers_of(report, kind="command", finding=None):
    """Return the label and the words of each command that is offered, or those of one finding."""
    text = report.read_text()
    if finding is not None:
        text = text.partition(f'id="finding-{finding}"')[2].partition("<dt>More")[0]
    found = re.findall(rf'<div class="{kind}"><span>(.*?)</span>.*?<code>(.*?)</code>', text)
    return [(label, shlex.split(html.unescape(command))[1:]) for label, command in found]


def typed(*words):
    """Run a command in this process, and return what it printed. Its status is `return_value`."""
    options = {"catch_exceptions": False, "standalone_mode": False}
    return CliRunner().invoke(unwarp, list(map(str, words)), **options)
