import json
import signal
import textwrap

import pytest
import torch._dynamo  # noqa: F401  Or every capture would import it.
from pipevet import __main__ as command
from scripts import START


@pytest.fixture
def answer_to(tmp_path, capfd):
    """Captures a script, in which `# here` marks the line that the first finding must name."""

    def captured(text, *flags, start=START, nproc=2, args=()):
        path = tmp_path / "train.py"
        path.write_text(start + textwrap.dedent(text))
        status = command.capture(["--nproc", str(nproc), "--json", *flags, str(path), *args])
        answer = json.loads(capfd.readouterr().out)
        lines = enumerate(path.read_text().splitlines(), 1)
        marked = [(str(path), number) for number, line in lines if "# here" in line]
        findings = answer["findings"]
        assert [(f.get("file"), f.get("line")) for f in findings[:1]] == marked, findings
        assert status == command.STATUS[answer["verdict"]]
        return answer

    return captured


@pytest.fixture
def capture(answer_to):
    """The same, for the exit status and the rules."""

    def captured(*args, **options):
        answer = answer_to(*args, **options)
        return command.STATUS[answer["verdict"]], [finding["rule"] for finding in answer["findings"]]

    return captured


@pytest.fixture
def ctrl_c():
    """Lets child processes take SIGINT. They would ignore it if a script ran the tests in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
