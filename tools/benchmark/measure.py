"""Measures pipevet beside its peers in one run, and prints Markdown tables. tools/bench starts it."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import capture_peer
import dumps
import search_peer

PIPEVET = "build/pipevet"
READER = "build/time_reading"
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1"
MIB = 2**20


@dataclass
class Usage:
    seconds: float
    """User and system time of the whole process."""
    peak_bytes: int


@dataclass
class Row:
    what: str
    evidence: str
    figure: float
    target: float
    at_least: bool

    @property
    def met(self) -> bool:
        return self.figure >= self.target if self.at_least else self.figure <= self.target

    def __str__(self) -> str:
        target = f"{'at least' if self.at_least else 'at most'} {self.target:g}"
        figure = f"{self.figure:.0f}" if self.figure >= 20 else f"{self.figure:.2f}"
        return f"| {self.what} | {self.evidence} | {figure} | {target}{'' if self.met else ': MISSED'} |"


def run_once(command: list[str], status: int = 0) -> Usage:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, ending, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ending)
    if process.returncode != status:
        sys.exit(f"{' '.join(command)} exited with {process.returncode}")
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def measure(command: list[str], runs: int = 11, status: int = 0) -> Usage:
    """The median time and the largest memory."""
    samples = [run_once(command, status) for _ in range(runs)]
    return Usage(statistics.median(s.seconds for s in samples), max(s.peak_bytes for s in samples))


def in_turns(ours: Callable[[], float], theirs: Callable[[], float], rounds: int) -> tuple[float, float]:
    """The pair of times with the median ratio. Taking turns gives both the same load on the machine."""
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    return sorted(pairs, key=lambda pair: pair[0] / pair[1])[rounds // 2]


def interleaved(pp: int, microbatches: int) -> list[str]:
    return f"--schedule torch-interleaved --pp {pp} --vp 4 --microbatches {microbatches}".split()


def against_pytorch(pp: int, microbatches: int, target: float, unrolled_target: float = 0) -> Iterator[Row]:
    peer = [
        sys.executable,
        "-B",
        str(Path(__file__).with_name("torch_peer.py")),
        str(pp),
        "4",
        str(microbatches),
    ]
    theirs = sum(json.loads(subprocess.check_output(peer)).values())
    title = f"times faster than PyTorch, pp {pp}, {microbatches:,} microbatches"
    ways: dict[str, tuple[list[str], float]] = {title: ([], target)}
    if unrolled_target:
        ways["the same with `--unroll`"] = (["--unroll"], unrolled_target)
    for what, (flags, least) in ways.items():
        ours = measure([PIPEVET, "sim", *interleaved(pp, microbatches), *flags]).seconds
        yield Row(what, f"{ours * 1000:.0f} ms against {theirs:.1f} s", theirs / ours, least, at_least=True)


def ten_times(what: str, one: list[str], ten: list[str], most: tuple[float, float]) -> Iterator[Row]:
    """`most` is the target for the time, and then for the memory."""
    short, long = [PIPEVET, "sim", *one], [PIPEVET, "sim", *ten]
    longer, shorter = in_turns(lambda: run_once(long).seconds, lambda: run_once(short).seconds, 11)
    times = f"{longer * 1000:.0f} ms against {shorter * 1000:.0f} ms"
    yield Row(
        f"time for ten times the microbatches, {what}", times, longer / shorter, most[0], at_least=False
    )
    more, less = peak_bytes(long), peak_bytes(short)
    sizes = f"{more / MIB:.0f} MiB against {less / MIB:.0f} MiB"
    yield Row("its memory", sizes, more / less, most[1], at_least=False)


def peak_bytes(command: list[str]) -> int:
    """A child's own count starts from the size of this process, which would hide that of a small one."""
    measured = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True, check=True
    )
    return 1024 * int(measured.stderr.split()[-1])


def scaling() -> Iterator[Row]:
    one, ten = interleaved(32, 512), interleaved(32, 5120)
    job = ["examples/jobs/qwen3-235b.sh", "--env", "OVERLAP=1", "--gpu", "H100", "--global-batch"]
    yield from ten_times("of a schedule", one, ten, (1.3, 1.3))
    yield from ten_times("of a job", [*job, "2048"], [*job, "20480"], (1.3, 1.3))
    yield from ten_times("unrolled", [*one, "--unroll"], [*ten, "--unroll"], (13, 11))
    steps = json.loads(subprocess.check_output([PIPEVET, "check", *one, "--json"]))["steps"]
    peak = peak_bytes([PIPEVET, "sim", *one, "--unroll"])
    evidence = f"{peak / MIB:.0f} MiB for {steps:,} steps"
    yield Row("bytes a step, unrolled", evidence, peak / steps, 120, at_least=False)


def reading() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "program.json"
        subprocess.run([PIPEVET, "export", *interleaved(32, 512), "--to", "program", "-o", path], check=True)
        size = path.stat().st_size
        dom = measure([READER, "dom", str(path)], runs=5)
        ours = measure([READER, "pipevet", str(path)], runs=5)
    times = f"{ours.seconds * 1000:.0f} ms against {dom.seconds * 1000:.0f} ms"
    sizes = f"{ours.peak_bytes / MIB:.0f} MiB for {size / MIB:.0f} MiB"
    yield Row("reading JSON: time over a DOM parse's", times, ours.seconds / dom.seconds, 0.5, at_least=False)
    yield Row("reading JSON: memory over the file's size", sizes, ours.peak_bytes / size, 4, at_least=False)


def mesh() -> Row:
    """DeepSeek-V3's layout on 16,384 ranks, against the fewest that have the same kinds of collective."""
    job = "sim --schedule combined --pp 16 --microbatches 128 --set moe_layer_freq=[0]*3+[1]*58"
    command = [PIPEVET, *job.split(), "--layout", "Et*3|(tt|)*29,m|L"]
    wide = measure([*command, "--ep", "64", "--dp", "1024"]).seconds
    narrow = measure([*command, "--ep", "2", "--dp", "4"]).seconds
    times = f"{wide * 1000:.0f} ms against {narrow * 1000:.0f} ms"
    return Row("time for 16,384 ranks over that for 64", times, wide / narrow, 1.5, at_least=False)


def gradients() -> Iterator[Row]:
    """Every gradient of an MoE layer, through the combined schedule on DeepSeek-V3's 2,048 ranks."""
    job = "check --schedule combined --pp 16 --microbatches 128 --ep 64 --dp 128"
    sizes = "--block examples/blocks/moe.block --set experts=256 --set k=8 --set f=2048 --set tokens=524288"
    command = [PIPEVET, *job.split(), *sizes.split(), "--set"]
    wider, usual = in_turns(
        lambda: run_once([*command, "h=114688"]).seconds, lambda: run_once([*command, "h=7168"]).seconds, 11
    )
    yield Row(
        "seconds to follow gradients on 2,048 ranks", f"{usual * 1000:.0f} ms", usual, 1, at_least=False
    )
    times = f"{wider * 1000:.0f} ms against {usual * 1000:.0f} ms"
    yield Row("that time at 16 times the hidden size", times, wider / usual, 1.2, at_least=False)


def growth() -> Row:
    """Each command at a usual size and at ten times that. Some read what an earlier one wrote."""
    job = "examples/jobs/qwen3-235b.sh --gpu H100"
    commands = {
        "check": ("check --schedule interleaved --pp 16 --vp 4 --microbatches {n}", 256),
        "check, by ranks": ("check --schedule 1f1b --pp {n} --microbatches 256", 64),
        "sim, by layers": ("sim --schedule combined --pp 8 --ep 8 --layers {n} --microbatches 64", 96),
        "export": ("export --schedule zbv --pp 16 --microbatches {n} --to comms-csv -o {file}.csv", 256),
        "pictures of a CSV": ("sim {file}.csv --html {file}.html --svg {file}.svg --trace {file}.json", 256),
        "compare of a trace": ("compare {file}.json", 256),
        "compare": ("compare --pp 8 --microbatches {n}", 128),
        "sim of a job": (f"sim {job} --global-batch {{n}}", 1024),
        "plan": (f"plan {job} --gpus {{n}} --global-batch 5120", 128),
        "search": ("search --pp 8 --microbatches {n} --cost F=10,I=11,W=6,p2p=1 --max-activations 6", 24),
        "run": ("run --schedule 1f1b --pp 2 --microbatches {n}", 64),
    }
    with tempfile.TemporaryDirectory() as folder:

        def seconds(command: str, n: int) -> float:
            return measure([PIPEVET, *command.format(n=n, file=f"{folder}/{n}").split()], runs=3).seconds

        ratios = {
            name: seconds(command, 10 * n) / seconds(command, n) for name, (command, n) in commands.items()
        }
    worst = max(ratios, key=ratios.__getitem__)
    return Row(
        f"time for ten times the size, the worst of {len(ratios)} uses",
        worst,
        ratios[worst],
        20,
        at_least=False,
    )


def jobs() -> Iterator[Row]:
    """These are times on the clock, of the whole command."""

    def seconds(command: str, runs: int) -> float:
        words = [PIPEVET, *command.split(), "--gpu", "H100"]
        return statistics.median(timeit.repeat(lambda: run_once(words), number=1, repeat=runs))

    sim = seconds("sim examples/jobs/qwen3-235b.sh --env OVERLAP=1", 11)
    yield Row("seconds to simulate Qwen3-235B on 256 GPUs", f"{sim * 1000:.0f} ms", sim, 0.3, at_least=False)
    plan = seconds("plan examples/jobs/deepseek-v3.flags --gpus 2048", 3)
    yield Row("seconds to plan DeepSeek-V3 on 2,048 GPUs", f"{plan:.1f} s", plan, 1.5, at_least=False)

    folder = "examples/jobs"
    trainers = {
        "Megatron's YAML": f"{folder}/megatron.yaml {folder}/models/qwen3-235b.json --gpus 256",
        "slime": f"{folder}/slime.sh {folder}/models/qwen3.5-35b.json",
        "verl": f"{folder}/verl.sh {folder}/models/qwen3-235b.json",
        "ms-swift": f"{folder}/swift.sh {folder}/models/qwen3.5-35b.json",
        "NeMo-RL": f"{folder}/nemo-rl.yaml {folder}/models/qwen3-235b.json",
        "torchtitan": f"{folder}/torchtitan.toml --gpus 512",
    }
    for command, runs, limit in (("sim", 11, 0.5), ("plan", 3, 10)):
        times = {name: seconds(f"{command} {job}", runs) for name, job in trainers.items()}
        worst = max(times, key=times.__getitem__)
        what = f"seconds for `{command}`, the worst of {len(times)} frameworks' jobs"
        yield Row(what, worst, times[worst], limit, at_least=False)


def executed(backend: str, ranks: int, flags: str) -> dict[str, float]:
    launcher = [*MPIRUN.split(), "-np", str(ranks)] if backend == "mpi" else []
    command = [*launcher, PIPEVET, "run", "--json", "--backend", backend, "--pp", str(ranks), *flags.split()]
    return dict(json.loads(subprocess.check_output(command)))


def running(backend: str) -> Iterator[Row]:
    """These are times on the clock, of a step alone."""
    replay = executed(backend, 4, "--schedule interleaved --microbatches 8 --work replay --cost F=20,B=20")
    step, simulated = replay["step_s"], replay["simulated_s"]
    times = f"{step * 1000:.0f} ms against {simulated * 1000:.0f} ms"
    off = 100 * abs(step / simulated - 1)
    yield Row(f"a replay on {backend}: percent off the simulator", times, off, 3, at_least=False)

    peer = [sys.executable, "-B", str(Path(__file__).with_name("gloo_peer.py")), "32"]
    ours, theirs = in_turns(
        lambda: executed(backend, 2, "--schedule 1f1b --microbatches 32 --iterations 21")["step_s"],
        lambda: float(subprocess.check_output(peer, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})),
        5,
    )
    times = f"{ours * 1000:.1f} ms against {theirs * 1000:.1f} ms"
    yield Row(f"a step on {backend}: time over PyTorch's on gloo", times, ours / theirs, 0.2, at_least=False)


def capturing() -> Iterator[Row]:
    """The two larger hidden sizes give 1.6 and 16 million parameters."""
    imports = capture_peer.imports(capture_peer.RANKS)
    tiny, one, ten = map(capture_peer.capture, (16, 256, 816))
    times = f"{tiny.seconds:.1f} s against {imports.seconds:.1f} s"
    what = "capturing Megatron on 8 ranks: time over 8 imports'"
    yield Row(what, times, tiny.seconds / imports.seconds, 1, at_least=False)
    yield Row("that capture's GiB", f"one import takes {imports.gib:.2f}", tiny.gib, 3, at_least=False)
    seconds = [each.seconds - imports.seconds / capture_peer.RANKS for each in (ten, one)]
    gib = [each.gib - imports.gib for each in (ten, one)]
    for name, (more, less), unit in (("time", seconds, "s"), ("memory", gib, "GiB")):
        evidence = f"{more:.1f} {unit} against {less:.1f} {unit}"
        yield Row(f"capturing ten times the model: {name}", evidence, more / less, 12, at_least=False)


def diagnosing() -> Iterator[Row]:
    analyzer = [capture_peer.PYTHON, "-m", "torch.distributed.flight_recorder.fr_trace"]
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        dumps.write(Path(few), 256)
        dumps.write(Path(many), 4096)
        ours = measure([PIPEVET, "diagnose", few], runs=5, status=1)
        large = measure([PIPEVET, "diagnose", many], runs=3, status=1)
        start = min((run_once([*analyzer, "--help"]) for _ in range(2)), key=lambda usage: usage.seconds)
        whole = run_once([*analyzer, few, "--prefix", "rank_"])
    seconds, memory = whole.seconds - start.seconds, whole.peak_bytes - start.peak_bytes
    times = f"{ours.seconds * 1000:.0f} ms against {seconds:.1f} s"
    yield Row(
        "diagnosing 256 ranks: times faster than fr_trace", times, seconds / ours.seconds, 50, at_least=True
    )
    sizes = f"{ours.peak_bytes / MIB:.0f} MiB against {memory / MIB:.0f} MiB"
    yield Row("that memory over fr_trace's", sizes, ours.peak_bytes / memory, 0.2, at_least=False)
    times = f"{large.seconds:.1f} s against {ours.seconds * 1000:.0f} ms"
    yield Row(
        "diagnosing 4,096 ranks: time over 256", times, large.seconds / ours.seconds, 20, at_least=False
    )
    yield Row("its GiB", f"{large.peak_bytes / MIB:.0f} MiB", large.peak_bytes / 2**30, 1, at_least=False)


def searching(results: list[search_peer.Result]) -> Iterator[Row]:
    closest = max(results, key=lambda result: result.ratio)
    evidence = f"the worst of {len(results)} settings"
    yield Row("a search: makespan over Zero Bubble's best", evidence, closest.ratio, 1, at_least=False)
    tight = [result for result in results if result.limit < result.pp]
    faster = sum(result.ratio < 1 for result in tight)
    what = "searches below pp: percent that are strictly faster"
    yield Row(what, f"{faster} of {len(tight)}", 100 * faster / len(tight), 51, at_least=True)
    slowest = max(result.seconds for result in results)
    yield Row("seconds for a search", evidence, slowest, 5, at_least=False)


def rows(searches: list[search_peer.Result]) -> Iterator[Row]:
    yield from against_pytorch(32, 512, target=200, unrolled_target=80)
    yield from against_pytorch(64, 1024, target=400, unrolled_target=120)
    yield from against_pytorch(16, 4096, target=1000)
    yield from scaling()
    yield from reading()
    yield mesh()
    yield from gradients()
    yield from jobs()
    yield growth()
    yield from running("cpu")
    yield from running("mpi")
    yield from capturing()
    yield from diagnosing()
    yield from searching(searches)


def main() -> int:
    print("| what | measured | figure | target |\n|---|---|---|---|", flush=True)
    searches = search_peer.search_all(PIPEVET)
    missed = False
    for row in rows(searches):
        print(row, flush=True)
        missed |= not row.met
    print("\n" + search_peer.table(searches))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
