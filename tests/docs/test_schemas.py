"""Holds real output against the published schemas."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator, ValidationError

SIZES = "--pp 2 --microbatches 4"
JOB = "examples/jobs/qwen3-235b.sh --gpu H100 --global-batch 128"
STORED = "tests/fixtures/version-1"


def closed(schema):
    """Readers must allow for new keys, but each one that we write must be described."""
    if not isinstance(schema, dict):
        return schema
    if schema.get("properties") and "type" in schema:
        schema = {"additionalProperties": False} | schema
    return {key: closed(value) for key, value in schema.items()}


def validator(name):
    schema = json.loads(Path(f"docs/schemas/{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(closed(schema))


def output(line):
    return json.loads(subprocess.run(["build/pipevet", *shlex.split(line)], capture_output=True).stdout)


@pytest.mark.parametrize(
    "line",
    [
        "list",
        "check absent.csv",
        "check examples/faults/sp-norm-grad.block",
        "check examples/blocks/zigzag-attention.block",
        "check --schedule interleaved --pp 2..3 --microbatches 1..6 --runtime torch-eager",
        f"check --schedule combined {SIZES} --assert 'backward is None'",
        f"check {STORED}/captured.json",
        "check --schedule zbv --pp 4 --microbatches 32 --set defer_pp_recv=true",
        f"sim --schedule zbv {SIZES}",
        f"sim {JOB}",
        "sim tests/fixtures/fuzz/log-seed --gpu A100",
        f"compare {SIZES} examples/hang.csv",
        f"compare {JOB} --with=--num-layers=7",
        f"compare {STORED}/trace.json",
        f"search {SIZES}",
        f"plan {JOB} --gpus 128",
        "plan tests/fixtures/fuzz/config-seed --gpu H100 --gpus 4 --global-batch 8 --seq 256",
        f"run --schedule 1f1b {SIZES}",
        f"run --schedule 1f1b {SIZES} --work replay --iterations 1",
        "run examples/hang.csv --force --timeout 0.2",
        "diagnose examples/dumps",
        "export examples/order.csv --to comms-csv",
    ],
)
def test_answers(line):
    answer = output(line + " --json")
    assert (answer["verdict"] == "invalid") == ("absent" in line), answer
    validator("answer").validate(answer)


@pytest.mark.parametrize(
    "subject",
    [
        f"--schedule dualpipe {SIZES}",
        f"--schedule torch-dualpipev {SIZES}",
        f"--schedule combined {SIZES} --layers 4 --ep 2",
        f"--schedule 1f1b {SIZES} --layers 2 --tp 2 --expand",
        f"--schedule 1f1b {SIZES} --block examples/blocks/mlp.block",
        f"{STORED}/captured.json",
    ],
)
def test_exported_programs(subject):
    validator("program").validate(output(f"export {subject} --to program"))


def test_stored_programs():
    program = validator("program")
    for path in [
        *Path("examples/faults").glob("*.json"),
        Path(STORED, "program.json"),
        Path(STORED, "captured.json"),
    ]:
        program.validate(json.loads(path.read_text()))
    with pytest.raises(ValidationError, match="'mb' is a required property"):
        program.validate(json.loads(path.read_text()) | {"ranks": [[{"op": "F", "stage": 0}]]})
