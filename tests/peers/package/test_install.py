"""Both ways of installing, each into a clean environment outside the checkout. They compile everything."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

USE = """
import importlib.util, pathlib, pipevet
assert importlib.util.find_spec("torch") is None
assert pathlib.Path(pipevet.__file__).with_name("py.typed").exists()
assert pipevet.simulate(pipevet.schedule("1f1b", pp=2, microbatches=4)).makespan == 15
"""


def run(*words, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(words, env=environment, capture_output=True, text=True, **options)


def succeed(*words, **options):
    result = run(*words, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree, as a repository of its own."""
    folder = tmp_path / "source"
    for name in succeed("git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if Path(name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, folder / name)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "all"],
    ):
        succeed("git", *words, cwd=folder)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_installs_and_runs_elsewhere(way, repository, tmp_path):
    succeed(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"
    if way == "wheel":
        succeed(sys.executable, "-m", "pip", "wheel", repository, "--wheel-dir", tmp_path / "wheels")
        succeed(programs / "pip", "install", "--no-index", *(tmp_path / "wheels").glob("pipevet-*.whl"))
    else:
        # The wheel has tried the optimiser, which takes most of the time.
        succeed(
            programs / "pip",
            "install",
            "--config-settings=cmake.build-type=None",
            f"git+{repository.as_uri()}",
        )
    work = shutil.copytree(repository / "examples", tmp_path / "work")
    shutil.rmtree(repository)

    succeed(programs / "python", "-c", USE, cwd=work)
    assert "GiB" in succeed(programs / "pipevet", "sim", "jobs/qwen3-235b.sh", "--gpu", "H100", cwd=work)
    assert run(programs / "pipevet", "check", "swapped-sends.csv", cwd=work).returncode == 1
    lacking = run(programs / "pipevet", "capture", "--nproc", "2", "capture/cp_filler.py", cwd=work)
    assert (lacking.returncode, "needs the package torch" in lacking.stderr) == (3, True)
