"""Invalid metadata from other projects is refused at its place. Valid ones: test_encode_corpus."""

import pytest

from support.needs import shared
from unwarp.errors import UnwarpError
from unwarp.formats.ctf.metadata.load import load_metadata

REFUSED = {
    "ctf/tc-ctf2-7.0-lttng-crash": "metadata:102: fragment 3: this is a pre-release dialect",
    "ctf-small/bt-fail-empty-metadata": "metadata: the metadata is empty",
    "ctf-small/bt-fail-fail2": "metadata:12: this string holds a NUL",
    "ctf-small/bt-fail-integer-range": "metadata:7: .* 64 bits",
    "ctf-small/bt-fail-invalid-sequence-length-field-class": 'metadata:23: .*"len"',
    "ctf-small/bt-fail-invalid-variant-selector-field-class": 'metadata:23: .*"selector"',
    "ctf-small/bt-fail-metadata-syntax-error": "metadata:3: expected",
    "ctf-small/ctf2-bt-fail-meta-no-stream-cls": "without a data stream class",
    "ctf-small/ctf2-bt-fail-meta-no-trace-cls-no-stream-cls": "without a data stream class",
}


@pytest.mark.parametrize("name", REFUSED)
def test_invalid_metadata_is_refused(name):
    with pytest.raises(UnwarpError, match=REFUSED[name]):
        load_metadata(shared(name) / "metadata")
