"""Compares programs step for step, whatever they call their buffers and requests."""

import json


def steps_of(program, without=()):
    return [
        _numbered([s for s in steps if s["op"] not in without])
        for steps in json.loads(program.export())["ranks"]
    ]


def _numbered(steps):
    names = {}

    def name(kind, value):
        return None if value is None else names.setdefault((kind, value), len(names))

    def plain(step, op):
        if op == "FB":
            return op, plain(step["forward"], "F"), plain(step["backward"], step["backward"].get("op", "B"))
        if op == "p2p":
            ops = [
                (k, name("buffer", o[k]), o["peer"]) for o in step["ops"] for k in ("send", "recv") if k in o
            ]
            return op, name("id", step["id"]), step["comm"], step["batched"], ops
        buffers = [name("buffer", step.get(key)) for key in ("in", "out", "buffer")]
        return op, step.get("stage"), step.get("mb"), name("id", step.get("id")), *buffers

    return [plain(step, step["op"]) for step in steps]


def rules_of(report):
    return {finding.rule for finding in report.findings if finding.severity == "error"}
