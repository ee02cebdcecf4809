"""The journal of labels."""

import hashlib
import json

from soundproof.kernel.whole_file import Compiled
from soundproof.lab.validity.data.labels import LabelCache, StoredLabel
from soundproof.rows.journal import Journal


def test_a_released_journal_resumes_and_a_new_build_asks_again(tmp_path):
    path, key = tmp_path / "rows.journal", hashlib.sha256(b"build\nold").hexdigest()[:32]
    path.write_text(json.dumps([key, False, "no", 0.5]) + '\n["torn", tr')
    for build, old, compiled in ("build", False, 1), ("build", False, 0), ("other", True, 2):
        with Journal(path, StoredLabel) as journal:
            labels = LabelCache(journal, build, lambda _: Compiled(True))
            assert (labels.label("old").valid, labels.label("new").valid) == (old, True)
            assert labels.compiled == compiled
