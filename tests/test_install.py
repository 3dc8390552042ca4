"""The package as users install it, away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, capture_output=True, text=True).stdout


@pytest.mark.system
@pytest.mark.timeout(600)
def test_a_wheel_built_from_git_works_with_no_compiler(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    run(sys.executable, "-m", "venv", "--without-pip", "fresh", cwd=tmp_path)
    scripts = tmp_path / "fresh" / "bin"
    install = ("--python", scripts / "python", "install", "--only-binary", ":all:", "--no-compile")
    run(sys.executable, "-m", "pip", *install, *tmp_path.glob("*.whl"), cwd=tmp_path)
    run(scripts / "noctule", "simulate", "--seconds", "1", "--out", "night", cwd=tmp_path)
    said = run(scripts / "noctule", "locate", "night", "--array", "night/array.toml", cwd=tmp_path)
    assert "on 1 track" in said
    assert "doctor" in run(scripts / "noctule-node", "--help", cwd=tmp_path)
    for name in ("*.elf", "index.html"):
        assert list((tmp_path / "fresh").glob(f"lib/*/site-packages/noctule*/**/{name}"))
