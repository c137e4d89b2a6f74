"""The Python examples of the manual and the README run as they stand."""

import re
import sys
import types
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["python.md", "../README.md"])
def test_examples_run(
    page: str, docs: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    text = (docs / page).read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert examples or page != "python.md"
    (tmp_path / "docs").symlink_to(docs)
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for index, example in enumerate(examples):
        exec(compile(example, f"{page}, example {index + 1}", "exec"), vars(module))  # noqa: S102
