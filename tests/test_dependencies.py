import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
REQUIREMENTS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]


@pytest.mark.parametrize("requirement", REQUIREMENTS)
def test_the_lower_bound_is_the_version_that_is_tested_and_the_licence_is_listed(requirement):
    name, bound = re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()
    oldest = dict(line.split("==") for line in (ROOT / "requirements-oldest.lock").read_text("utf-8").splitlines())
    assert f"{oldest[name]}.".startswith(f"{bound}."), "run make lock"
    assert f"`{name}`" in (ROOT / "docs" / "licences.md").read_text("utf-8")
