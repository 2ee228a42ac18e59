"""Run every example, and every code block of the README and the docs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(p.read_text("utf-8"))
]


@pytest.fixture
def run(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "MPLBACKEND": "Agg"}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Not proved optimal" not in done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, run, tmp_path):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    for language, program in (("bash", ["bash", "-e"]), ("python", [sys.executable])):
        if script := "\n".join(code for kind, code in blocks if kind == language):
            (tmp_path / "page").write_text(script, "utf-8")
            run(*program, "page")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, run):
    small = ["--small"] if "--small" in script.read_text("utf-8") else []
    assert run(sys.executable, f"examples/{script.name}", *small).strip()


def test_the_experiments_run(run, tmp_path):
    run(sys.executable, ROOT / "benchmarks/experiments.py", "--quick", "--out", ".")
    assert len(list(tmp_path.glob("experiment-*.png"))) == 8
