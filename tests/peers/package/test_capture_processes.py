"""`pipevet.capture` as a function, and what becomes of the ranks' processes."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pipevet
import pytest
import torch
import torch.distributed as dist
from scripts import START

EXAMPLES = Path("examples/capture")


def train(rank, averages):
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 2, dtype=torch.float32)
    optimizer = torch.optim.SGD(model.parameters())
    model(torch.randn(2, 4, dtype=torch.float32)[rank]).square().sum().backward()
    for parameter in model.parameters() if averages else ():
        dist.all_reduce(parameter.grad, dist.ReduceOp.AVG)
    optimizer.step()


def test_a_function_is_captured():
    pipevet.capture(train, 2, [True]).raise_for_errors()
    with pytest.raises(pipevet.Fault, match="weight starts equal on ranks 0 and 1"):
        pipevet.capture(train, 2, [False]).raise_for_errors()
    assert not dist.is_initialized()


def test_a_script_is_captured_from_a_process_that_has_compiled():
    code = f"""if True:
        import pipevet, torch
        torch.compile(torch.sin, backend="eager")(torch.ones(2, requires_grad=True)).sum().backward()
        print(pipevet.capture("{EXAMPLES}/sp_norm_grad.py", 2, "--fixed").verdict)
    """
    assert subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True).stdout == "ok\n"


def test_a_module_is_captured(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    (finding,) = pipevet.capture("zigzag_index", 2, module=True).findings
    assert finding.rule == "device"
    assert pipevet.capture("zigzag_index", 2, "--fixed", module=True).verdict == "ok"


def test_an_optimizer_without_a_check_is_undecided():
    assert pipevet.capture(train, 2, [True], alone=True).verdict == "undecided"


@pytest.mark.parametrize(
    "options",
    [{"against": "--tp 1"}, {"against": "1", "alone": True}, {"steps": 1}, {"memory": 0}, {"args": "'open"}],
    ids=str,
)
def test_bad_options_are_refused(options):
    with pytest.raises(pipevet.InvalidInput):
        pipevet.capture(train, 2, **options)


@pytest.mark.parametrize(
    ("name", "nproc", "rule", "line"),
    [
        ("cp_filler", 2, "collective-mismatch", "entropy = Sum.apply"),
        ("sp_norm_grad", 4, "grad-scale", "dist.all_reduce(parameter.grad)"),
        ("zigzag_index", 2, "device", "index_select"),
        ("combined_assertion", 2, "exception", "assert input_tensor_grad"),
    ],
)
def test_each_example_is_caught_and_its_fix_passes(name, nproc, rule, line):
    path = EXAMPLES / f"{name}.py"
    (finding,) = pipevet.capture(path, nproc).findings
    assert finding.rule == rule
    assert line in path.read_text().splitlines()[finding.line - 1]
    assert pipevet.capture(path, nproc, "--fixed").verdict == "ok"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("held = [torch.ones(2**26) for _ in range(8)]; time.sleep(60)", "shrink the model"),
        ("import os; os.kill(os.getpid(), 9) if rank else dist.barrier()", "rank 1 ends with SIGKILL"),
    ],
    ids=["too much memory", "a killed rank"],
)
def test_a_run_that_is_cut_short_says_why(tmp_path, text, words):
    (tmp_path / "train.py").write_text(START + text)
    report = pipevet.capture(tmp_path / "train.py", 2, memory=2)
    assert report.verdict == "undecided"
    assert words in str(report)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL], ids=lambda sent: sent.name)
def test_progress_is_shown_and_a_signal_leaves_no_process(tmp_path, sent, ctrl_c):
    text = f"import os; open(f'{tmp_path}/{{os.getpid()}}.pid', 'w'); dist.barrier(); time.sleep(600)"
    (tmp_path / "train.py").write_text(START + text)
    screen, terminal = pty.openpty()
    words = [sys.executable, "-m", "pipevet", "capture", "--nproc", "2", tmp_path / "train.py"]
    with subprocess.Popen(words, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"calls: 1" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(sent)
    os.close(screen)
    pids = [path.stem for path in tmp_path.glob("*.pid")]
    deadline = time.monotonic() + 60
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(pids) == 2
    assert not any(map(is_running, pids))
    assert process.returncode == (130 if sent == signal.SIGINT else -sent)
