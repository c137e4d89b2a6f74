"""Fixtures that the tests share."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture
def docs() -> Path:
    return ROOT / "docs"


@pytest.fixture
def program() -> str:
    """The `trimtab` program of the same checkout."""
    return os.environ.get("TRIMTAB", str(ROOT / "target/debug/trimtab"))


@pytest.fixture
def run_command(program: str) -> Callable[..., Any]:
    """Runs it with `--json`."""

    def run(*arguments: object) -> Any:
        command = [program, *map(str, arguments), "--json"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    return run
