"""The package without any framework."""

import json
import pickle
import random
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pipevet
import pytest
from programs import rules_of


def command(line):
    name, *words = line.split()
    return json.loads(subprocess.run(["build/pipevet", name, "--json", *words], capture_output=True).stdout)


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
    assert timeline.step_s == command(f"sim {script} --gpu H100 --env OVERLAP=1 --unroll")["step_s"]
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


def test_every_way_in_gives_one_verdict(tmp_path):
    ring = [
        [
            {"op": "p2p", "id": "s", "comm": "pp", "ops": [{"send": "x", "peer": (rank + 1) % 3}]},
            {"op": "p2p", "id": "r", "comm": "pp", "ops": [{"recv": "y", "peer": (rank - 1) % 3}]},
            {"op": "sync"},
        ]
        for rank in range(3)
    ]
    header = {"format": "pipevet-program", "version": 1, "stages": 0, "microbatches": 0, "inputs": ["x"]}
    path = tmp_path / "ring.json"
    path.write_text(json.dumps(header | {"runtime": "torch-eager", "ranks": ring}))
    assert pipevet.check(path).data == command(f"check {path}")
    assert rules_of(pipevet.check(path)) == rules_of(pipevet.simulate(path)) == {"deadlock"}

    job = {"gpu": "A100", "gpus": 64, "flags": "--pipeline-model-parallel-size 8 --micro-batch-size 8"}
    report = pipevet.check("examples/jobs/qwen3-235b.sh", **job)
    assert report.data == command(f"check examples/jobs/qwen3-235b.sh --gpu A100 --gpus 64 -- {job['flags']}")
    assert not report


@pytest.mark.parametrize("seed", range(30))
def test_an_edited_program_gets_the_commands_answer(seed, tmp_path):
    dice = random.Random(seed)
    program = json.loads(pipevet.schedule(dice.choice(["1f1b", "zbv", "dualpipev"]), 2, 4).export())
    steps = dice.choice(program["ranks"])
    moved = steps.pop(dice.choice([i for i, step in enumerate(steps) if step["op"] not in ("p2p", "wait")]))
    steps.insert(dice.randrange(len(steps)), moved)
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(program | {"runtime": dice.choice(["torch-lazy", "torch-eager"])}))
    options = dice.choice([{}, {"layers": 8}, {"tp": 2}])
    flags = " ".join(f"--{name} {size}" for name, size in options.items())
    assert pipevet.check(path, **options).data == command(f"check {path} {flags}")
    assert pipevet.simulate(path, **options).data == command(f"sim {path} {flags}")


@pytest.mark.parametrize("option", [{"pp": 8}, {"num_microbatches": 64}, {"gpus": 8}, {"env": {"A": 1}}])
def test_an_option_that_does_not_fit_a_file_is_refused(option):
    with pytest.raises(pipevet.InvalidInput, match="is for a"):
        pipevet.load("examples/order.csv", **option)


def test_no_file_that_was_read_is_replaced(tmp_path):
    order, costs = Path(shutil.copy("examples/order.csv", tmp_path)), tmp_path / "costs.json"
    costs.write_text("F=2")
    before = order.read_text()
    (tmp_path / "link.svg").symlink_to(order)
    timeline = pipevet.simulate(order, costs)
    for save, path in [
        (pipevet.load(order).save, order),
        (timeline.save, tmp_path / "link.svg"),
        (timeline.save, costs),
    ]:
        with pytest.raises(pipevet.InvalidInput, match="this is the input"):
            save(path)
    assert (order.read_text(), costs.read_text()) == (before, "F=2")


def copy_of(value):
    return pickle.loads(pickle.dumps(value))


def test_a_pickle_needs_none_of_its_files(tmp_path):
    (tmp_path / "sizes.sh").write_text("PP=2\n")
    (tmp_path / "train.sh").write_text(
        "source sizes.sh\npython t.py --num-layers 4 --hidden-size 256 --num-attention-heads 4 "
        "--seq-length 64 --vocab-size 1024 --micro-batch-size 1 --global-batch-size 4 "
        "--pipeline-model-parallel-size ${PP:-1}\n"
    )
    (tmp_path / "gpu.json").write_text('{"like": "H100", "tflops": 100}')
    (tmp_path / "costs").write_text("F=3")
    block = shutil.copy("examples/faults/sp-norm-grad.block", tmp_path)
    timelines = [
        pipevet.simulate(tmp_path / "train.sh", gpu=tmp_path / "gpu.json", gpus=2),
        pipevet.simulate(pipevet.schedule("1f1b", 1, 2, block=block), tmp_path / "costs"),
        pipevet.simulate(shutil.copy("examples/hang.csv", tmp_path), runtime="torch-eager"),
    ]
    program = pipevet.load(tmp_path / "train.sh", gpus=2)
    pickled = pickle.dumps([program, *timelines])
    shutil.rmtree(tmp_path)
    again, *copies = pickle.loads(pickled)
    assert (again.stages, again.export()) == (2, program.export())
    for timeline, copy in zip(timelines, copies, strict=True):
        assert (copy.data, repr(copy), copy.ranks) == (timeline.data, repr(timeline), timeline.ranks)
        assert copy._repr_html_() == timeline._repr_html_()


def test_a_search_pickles():
    found = pipevet.search(2, 4, cost="F=2,I=2,W=1", effort=0.05)
    copy = copy_of(found)
    assert (copy.order, copy.makespan) == (found.order, found.makespan)
    assert pipevet.simulate(copy.program, "F=2,I=2,W=1").makespan == found.makespan
    assert copy._repr_svg_().startswith("<svg")
    assert pipevet.check(copy_of(pipevet.search(2, 2, max_activations=0)).program).verdict == "fault"


def test_ctrl_c_ends_a_save_and_leaves_no_file(tmp_path, ctrl_c):
    script = "import sys, pipevet; pipevet.schedule('interleaved', 64, 4096, vp=4).save(sys.argv[1])"
    process = subprocess.Popen([sys.executable, "-c", script, tmp_path / "big.json"], stderr=subprocess.PIPE)
    while process.poll() is None and not any(path.stat().st_size for path in tmp_path.iterdir()):
        pass
    process.send_signal(signal.SIGINT)
    assert b"KeyboardInterrupt" in process.communicate()[1]
    assert list(tmp_path.iterdir()) == []
