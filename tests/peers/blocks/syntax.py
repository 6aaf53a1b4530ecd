"""Turns a block into Python. What it calls gets the prefix `do_`, so a variable may be named `sum`."""

import ast
import functools
import math
import re
from typing import NamedTuple

from .values import Number, axes_of, names_of

number = functools.cache(Number)


class Mark(NamedTuple):
    kind: str
    arguments: tuple
    lengths: list | None


def mark(kind, *arguments, lengths=None):
    return Mark(kind, arguments, lengths)


def depth(text):
    return sum(map(text.count, "([")) - sum(map(text.count, ")]"))


def join_brackets(pieces):
    """Joins each piece that leaves a bracket open to the pieces that close it."""
    joined = []
    for piece in pieces:
        if joined and depth(joined[-1]):
            joined[-1] += " " + piece
        else:
            joined.append(piece)
    return joined


def placed(text):
    """`[s, h] shard(s, tp) no_grad`, as two arguments."""
    shape, *marks = join_brackets(text.split())
    marks = [re.sub(r"(\w+)(?:\((.*)\))?", r'mark("\1", \2)', word) for word in marks]
    return f"{shape}, [{', '.join(marks)}]"


class Pythonize(ast.NodeTransformer):
    def visit_Constant(self, node):
        return expression(f"do_number('{node.value}')") if type(node.value) in (int, float) else node

    def visit_keyword(self, node):
        if node.arg == "backward" and isinstance(node.value, ast.Name):
            node.value = expression(f"['{node.value.id}']")
        elif node.arg == "backward" and isinstance(node.value, ast.Call):
            node.value = expression(f"['{node.value.func.id}', {ast.unparse(node.value.args[0])}]")
        return self.generic_visit(node)

    def visit_Attribute(self, node):
        self.generic_visit(node)
        if node.attr == "grad":
            node.value = leaf(node.value)
        return node

    def visit_Call(self, node):
        if isinstance(node.func, ast.Attribute):
            node.args.insert(0, node.func.value)
            node.func = expression(node.func.attr)
        self.generic_visit(node)
        if node.func.id in ("start", "empty", "has_grad"):
            node.args[0] = leaf(node.args[0])
        node.func.id = "do_" + node.func.id
        return node


def expression(text):
    return ast.parse(text, mode="eval").body


def leaf(node):
    """After `w = copy(w)`, `w.grad` and `start(w)` still mean the parameter."""
    return expression(f"do_leaf({ast.unparse(node)}, {ast.unparse(node)!r})")


def python(text, mode="exec"):
    tree = Pythonize().visit(ast.parse(text, mode=mode))
    return compile(ast.fix_missing_locations(tree), "<block>", mode)


class Block:
    """A parsed block. `overrides` changes declared sizes, as `--set` does."""

    def __init__(self, text, overrides=None):
        self.overrides = overrides or {}
        self.mesh, self.sizes, self.serial = {}, {}, []
        self.tensors, self.cases, self.has_loss = {}, [], False
        self.declare("mesh", "microbatches", "1")
        lines = join_brackets(line.partition("#")[0].rstrip() for line in text.splitlines())
        self.body = python("\n".join(map(self.translate, lines)))

    def translate(self, line):
        if match := re.fullmatch(r"(mesh|group|dims|serial) (\w+ *=.*)", line):
            for keyword in expression(f"f({match[2]})").keywords:
                self.declare(match[1], keyword.arg, ast.unparse(keyword.value))
        elif match := re.fullmatch(r"(input|param) +(\w+) *:(.*)", line):
            self.tensors[match[2]] = (match[1], python(placed(match[3]), "eval"))
        elif match := re.fullmatch(r"case +(\w+)\((.*)\)", line):
            self.cases.append((match[1], match[2]))
        elif match := re.fullmatch(r"( *)output (.*?): *(\[.*)", line):
            return f"{match[1]}output({match[2]}, {placed(match[3])})"
        elif match := re.fullmatch(r"( *)loss (?! *[-+*/]?=)(.*)", line):
            self.has_loss = True
            return f"{match[1]}loss({match[2]})"
        elif not re.fullmatch(r'device +".*"', line):
            return line + "()" if line.strip() == "backward" else line
        return ""

    def declare(self, kind, name, text):
        value = eval(python(str(self.overrides.get(name, text)), "eval"), self.scope(self.mesh))
        if kind == "mesh":
            self.mesh[name] = int(value)
            self.sizes[name] = Number(value, axes=(name,))
        elif kind == "group":
            self.sizes[name] = Number(0, axes=axes_of(value))
        elif kind == "dims":
            self.sizes[name] = Number(value, names=names_of(value) | {name}, is_name=True)
        else:
            self.serial.append(name)
            self.sizes[name] = value

    def scope(self, mesh, *, one_device=False):
        """The declared sizes, and what a declaration needs besides."""
        scope = {"__builtins__": {}, "do_number": number, "do_mark": mark, "inf": math.inf}
        for name, size in self.sizes.items():
            count = math.prod(mesh[axis] for axis in size.axes)
            scope[name] = Number(count, axes=size.axes) if size.axes else size
        return scope | dict.fromkeys(self.serial if one_device else [], Number(1))
