"""The package without any framework."""

import json
import subprocess
import threading
from pathlib import Path

import pipevet
import pytest
from programs import rules_of


def command(line):
    return json.loads(subprocess.run(["build/pipevet", *line.split(), "--json"], capture_output=True).stdout)


def test_answers_are_the_commands():
    program = pipevet.schedule("combined", pp=2, microbatches=4, layers=8, ep=2, overlap_p2p_comm=True)
    flags = "--schedule combined --pp 2 --microbatches 4 --layers 8 --ep 2 --set overlap_p2p_comm=true"
    assert pipevet.check(program, runtime="torch-eager").data == command(
        f"check {flags} --runtime torch-eager"
    )
    assert pipevet.simulate(program, {"attn.F": 2, "p2p": 0.5}).data == command(
        f"sim {flags} --cost attn.F=2,p2p=0.5"
    )


def test_an_order_from_lists():
    program = pipevet.order([["0F0", "0F1", None, "0B0", "0B1"], [(1, "F", 0), (1, "B", 0), "1F1", "1B1"]])
    assert repr(program) == "Program(ranks=2, stages=2, microbatches=2, steps=30)"
    pipevet.check(program).raise_for_errors()
    timeline = pipevet.simulate(program, "F=1,B=2")
    assert (timeline.makespan, [rank.peak_activations for rank in timeline.ranks]) == (9, [2, 1])


def test_only_ok_passes():
    report = pipevet.check("examples/swapped-sends.csv")
    assert not report
    assert (report.findings[0].rule, report.findings[0].line) == ("wrong-tensor", 2)
    with pytest.raises(pipevet.Fault, match="hint: post 0SEND_F0 before 0SEND_F1"):
        report.raise_for_errors()
    unsure = json.loads(pipevet.schedule("1f1b", 2, 2).export()) | {
        "notes": [{"rule": "undecided", "message": "why"}]
    }
    with pytest.raises(pipevet.Undecided, match="why"):
        pipevet.check(pipevet.load(unsure)).raise_for_errors()
    assert rules_of(pipevet.check(pipevet.schedule("1f1b", 2, 2), assertions="rank == 0")) == {"assertion"}
    assert rules_of(pipevet.check("examples/faults/sp-norm-grad.block")) == {"grad-scale"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pipevet.schedule("interleved", 2, 2), "did you mean interleaved"),
        (lambda: pipevet.schedule("1f1b", 2, 2, overlap_p2p=True), "overlap_p2p"),
        (lambda: pipevet.schedule("1f1b", -1, 2), "pp"),
        (lambda: pipevet.load("absent.csv"), "absent.csv: error: cannot open"),
        (lambda: pipevet.order([["0F0", "0X0"]]), "<order>:1:2"),
        (lambda: pipevet.order([["0F0", "0B0"], []]), "rank 1 has no cells"),
        (lambda: pipevet.order(["0F0", "0B0"]), "a list of cells"),
        (lambda: pipevet.check(pipevet.schedule("1f1b", 2, 2), tp=2), "tp goes to"),
        (lambda: pipevet.simulate(pipevet.schedule("1f1b", 2, 2), {"G": 1}), "G=1"),
        (lambda: pipevet.simulate("examples/faults/sp-norm-grad.block"), "a block has no schedule"),
    ],
)
def test_bad_input_raises(call, message):
    with pytest.raises(pipevet.InvalidInput, match=message):
        call()


def test_a_timeline_draws_and_saves_itself(tmp_path):
    timeline = pipevet.simulate(pipevet.schedule("zbv", 2, 4))
    assert "zbv, pp 2, microbatches 4" in timeline._repr_html_()
    for name, start in {"a.html": "<!doctype", "a.svg": "<svg", "a.json": "{"}.items():
        timeline.save(tmp_path / name)
        assert (tmp_path / name).read_text().lower().startswith(start)
    assert timeline._repr_svg_() == (tmp_path / "a.svg").read_text()


def test_search_gives_an_order_that_loads(tmp_path):
    found = pipevet.search(4, 8, cost={"F": 2, "I": 2, "W": 1}, max_activations=4)
    assert (
        pipevet.simulate(pipevet.order(found.order), "F=2,I=2,W=1").makespan
        == found.makespan
        >= found.lower_bound
    )
    found.program.save(tmp_path / "order.csv")
    assert pipevet.load(tmp_path / "order.csv").steps == found.program.steps
    assert (
        pipevet.search(2, 2, vp=2, max_activations=1).verdict,
        pipevet.search(2, 2, max_activations=0).order,
    ) == ("fault", [])


def test_jobs_are_timed_and_planned():
    script = Path("examples/jobs/qwen3-235b.sh")
    timeline = pipevet.simulate(script, gpu="H100", env={"OVERLAP": 1}, flags="--micro-batch-size 1")
    assert timeline.step_s == command(f"sim {script} --gpu H100 --env OVERLAP=1")["step_s"]
    model = "--num-layers 8 --hidden-size 1024 --num-attention-heads 16 --vocab-size 32000 --bf16"
    plans = pipevet.plan(gpu="A100", gpus=4, global_batch=16, seq=2048, flags=model).plans
    assert plans[0].step_s == min(plan.step_s for plan in plans)
    assert "--micro-batch-size" in plans[0].flags


def test_a_long_call_lets_other_threads_run():
    ticks, done = [0], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks[0] += 1

    ticker = threading.Thread(target=tick)
    ticker.start()
    before = ticks[0]
    pipevet.schedule("interleaved", 64, 4096, vp=8)
    during = ticks[0] - before
    done.set()
    ticker.join()
    assert during > 5
