"""Read a report's file without a browser."""

import html
import json
import re
import shlex


def data_of(report):
    """Return what the page's script is given."""
    return json.loads(re.search(r'id="data">(.*?)</script>', report.read_text())[1])


def commands_of(report):
    """Return the arguments of each command that is offered as a repair."""
    found = re.findall(r'<div class="command">.*?<code>(.*?)</code>', report.read_text())
    return [shlex.split(html.unescape(text))[1:] for text in found]
