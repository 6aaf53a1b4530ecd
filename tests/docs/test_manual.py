"""Runs what the manual shows, and follows its links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGES = [Path("README.md"), *sorted(Path("docs").rglob("*.md"))]
# Building and testing have tests of their own.
FAULTY = re.compile(
    r"faults/|check .*examples/(hang|swapped)|norm_grad.py$|diagnose|"
    r"defer_pp_recv=true|overlap_p2p_comm=false|check mine\.csv|backward is not None and input_tensor"
)
SKIPPED = re.compile(r"--backend nccl|tools/")


def blocks(page, language):
    return [
        text
        for kind, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
        if kind == language
    ]


@pytest.fixture
def shell(tmp_path):
    """Runs a line in a folder that has only the examples, with the package's command as `pipevet`."""
    (tmp_path / "examples").symlink_to(Path("examples").resolve())
    (tmp_path / "pipevet").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m pipevet "$@"\n')
    (tmp_path / "pipevet").chmod(0o755)
    mpi = ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe"]
    environment = os.environ | dict.fromkeys(mpi, "1") | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    environment.pop("COLUMNS", None)
    return lambda line: subprocess.run(
        line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
    )


def commands(page):
    """Each, with the output that is shown for it, or None."""
    for block in blocks(page, ""):
        if block.startswith("$ "):
            yield from (tuple(part.split("\n", 1)) for part in re.split(r"^\$ ", block, flags=re.M)[1:])
        else:
            lines = [line for line in block.splitlines() if line.startswith(("pipevet ", "mpirun "))]
            yield from ((line, None) for line in lines if not SKIPPED.search(line))


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))], ids=str)
def test_commands_run(page, shell):
    for line, shown in commands(page):
        result = shell(line)
        assert result.returncode == (1 if FAULTY.search(line) else 0), (line, result.stdout, result.stderr)
        assert shown in (None, result.stdout), line


def test_examples_in_the_help_run(shell):
    model = Path("tests/fixtures/fuzz/config-seed")
    shell(f"cp examples/order.csv .; cp {model.resolve()} config.json")
    for command in ["", *re.findall(r"^  ([a-z]+)  ", shell("pipevet --help").stdout, re.M)]:
        (example,) = re.findall(r"Example:\n +(.*)", shell(f"pipevet {command} --help").stdout)
        assert shell(example).returncode in (0, 1), example


def test_python_runs():
    names = {}
    for block in blocks(Path("docs/python.md"), "python"):
        exec(block, names)
    assert names["timeline"].makespan == 9


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings
        ]
