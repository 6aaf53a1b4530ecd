"""The `pipevet` command: `capture` is here, and the program in bin/ does the rest."""

import argparse
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import NoReturn

from . import _core, _scripts
from ._errors import CannotCapture, InvalidInput

STATUS = {"ok": 0, "fault": 1, "invalid": 2, "undecided": 3}
MADE_UP = "Each rank ran alone, and the values that it received were made up."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidInput(f"{message}; see pipevet capture --help")


def read_flags(words: list[str]) -> argparse.Namespace:
    parser = Parser(
        prog="pipevet capture",
        description="Run a torch.distributed script on a CPU, and check its calls and its gradients.",
        epilog='Example: pipevet capture --nproc 4 --against "1 --tp 1" train.py --tp 4',
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--nproc", type=int, required=True, metavar="N", help="ranks")
    add("--against", metavar='"N ARGS"', help="another layout, which must give the same loss and gradients")
    add("--steps", type=int, metavar="N", help="stop the script after this many optimizer steps (default: 2)")
    add("-m", "--module", action="store_true", help="the script is the name of a module, as for torchrun")
    add("--alone", action="store_true", help="run each rank alone on made-up values, and check no gradient")
    add("--runtime", metavar="NAME", help="as for check (default: what the script asks for)")
    add("--timeout", type=float, default=300, metavar="SECONDS", help="for each rank (default: 300)")
    add("--memory", type=float, metavar="GIB", help="for all ranks (default: half of this machine's)")
    add("--json", action="store_true", help="print one JSON object")
    add("-o", "--output", metavar="FILE", help="also write the program")
    add("code", metavar="script")
    add("args", nargs=argparse.REMAINDER, default=[], help="the script's own")
    return parser.parse_args(words)


def capture(words: list[str]) -> int:
    options = vars(read_flags(words))
    as_json = options.pop("json")
    report = _scripts.capture(**options)
    try:
        if options["alone"]:
            print(MADE_UP, file=sys.stderr if as_json else sys.stdout)
        print(json.dumps(report.data) if as_json else report, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python tries again as it exits.
        raise InvalidInput(f"cannot write the report: {error.strerror}") from None
    sys.stderr.write(_core.annotations(json.dumps(report.data), "" if options["module"] else options["code"]))
    return STATUS[report.verdict]


def offer_nvidia_libraries() -> None:
    """Lets the nccl back end find the CUDA and NCCL that PyTorch's wheels bring, after the user's own."""
    nvidia = importlib.util.find_spec("nvidia")
    packages = nvidia.submodule_search_locations if nvidia else None
    folders = [str(folder) for package in packages or [] for folder in sorted(Path(package).glob("*/lib"))]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))


def main() -> int:
    words = sys.argv[1:]
    if words[:1] == ["run"]:
        offer_nvidia_libraries()
    if words[:1] != ["capture"]:
        os.execv(Path(__file__).parent / "bin" / "pipevet", ["pipevet", *words])
    try:
        return capture(words[1:])
    except KeyboardInterrupt:
        return 130
    except (InvalidInput, CannotCapture) as error:
        print(f"pipevet: error: {error}", file=sys.stderr)
        invalid = isinstance(error, InvalidInput)
        verdict, rule, severity = (
            ("invalid", "invalid-input", "error") if invalid else ("undecided", "undecided", "warning")
        )
        if "--json" in words:
            print(
                json.dumps(
                    {
                        "verdict": verdict,
                        "findings": [{"rule": rule, "severity": severity, "message": str(error)}],
                    }
                )
            )
        return STATUS[verdict]


if __name__ == "__main__":
    sys.exit(main())
