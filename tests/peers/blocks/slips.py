"""Makes one small mistake in the text of a block. Some are harmless: only the numbers can tell."""

import re

ARGUMENTS = r"(?:[^()]|\((?:[^()]|\([^()]*\))*\))*"  # With brackets two deep.
SIZE = r"(?:[^][(),]|\([^()]*\))+"
AXIS = r"\b(?:tp|dp|cp|ep)\b"

# A pattern, and what may replace it. AXIS is any axis, DIM any declared size and SMALL a small number.
IN_DECLARATIONS = [
    (rf" grad_(?:sum|mean|scale)\({ARGUMENTS}\)", ["", r"\g<0>\g<0>"]),
    (r"grad_sum", ["grad_mean"]),
    (r"grad_mean", ["grad_sum"]),
    (r"(grad_\w+\((?:1 / )?)\w+", [r"\1AXIS"]),
    (r"(?m)^param .*(?<!no_grad)$", [r"\g<0> grad_sum(AXIS)", r"\g<0> grad_mean(AXIS)"]),
    (r"(?m)^param .*(?<!no_grad)$", [r"\g<0> grad_scale(1 / AXIS)", r"\g<0> grad_scale(AXIS)"]),
]
ANYWHERE = [
    (r"zigzag\((\w+, \w+)[^)]*\)", [r"shard(\1)"]),
    (r", lengths=\[[^]]*\]", [""]),
    (r" shard\((\w+), (\w+)\)", ["", r" zigzag(\1, \2)", r" shard(\1, AXIS)"]),
    (r"(shard\((\w+), \w+\)) (shard\(\2, \w+\))", [r"\3 \1"]),
    (r"( grad_factor\([^)]*)\)", ["", r"\1 * AXIS)", r"\1 / AXIS)"]),
    (r" partial\(\w+\)", [""]),
]
IN_STATEMENTS = [
    (r", backward=(?:identity|slice|all_gather|all_reduce(?!\())", ["", ", backward=None"]),
    (r", backward=all_reduce\((?:\w+|\([^()]*\))\)", ["", ", backward=all_reduce(AXIS)"]),
    (r"(all_reduce\(\w+, \w+)\)", [r"\1, backward=identity)", r"\1, backward=None)", r"\1, op=mean)"]),
    (r"(all_gather\(\w+, -?\w+, \w+)\)", [r"\1, backward=slice)", r"\1, backward=None)"]),
    (r"((?:reduce_scatter|slice)\(\w+, -?\w+, \w+)\)", [r"\1, backward=pad)", r"\1, backward=all_gather)"]),
    (r"((?:shift|all_to_all)\([-\w, ]+)\)", [r"\1, backward=identity)", r"\1, backward=None)"]),
    (rf"(?:all_reduce|copy|broadcast|shift|scale_grad)\(([\w.]+), {ARGUMENTS}\)", [r"\1"]),
    (r"reduce_scatter\(", ["slice("]),
    (r"(all_to_all\(\w+), (-?\w+), (-?\w+)", [r"\1, \3, \2"]),
    (r"(all_gather|reduce_scatter|slice|sum|mean|softmax)\((\w+), -?\w+", [r"\1(\2, 0", r"\1(\2, -1"]),
    (r", op=mean", [""]),
    (r"op=max", ["op=min", "op=sum"]),
    (r", uneven=True", [""]),
    (r", by=-1", ["", ", by=2"]),
    (AXIS, ["AXIS"]),
    (rf"\(({AXIS}), ({AXIS})\)", [r"(\2, \1)", r"\1"]),
    (rf" [*/] (?:{AXIS}|m\b)", ["", r"\g<0>\g<0>", " / 2", " * AXIS"]),
    (r"(?m)^ *loss .*", [r"\g<0> / AXIS", r"\g<0> * AXIS"]),
    (r"loss sum\(", ["loss mean("]),
    (r"(?<=[ (])mean\(", ["sum("]),
    (rf"rank\({AXIS}\)", ["0", r"(AXIS - 1 - \g<0>)"]),
    (r"2 \* (\w+) - 1 - rank", [r"\1 + rank"]),
    (r" - start\(\w+\)", [""]),
    (rf"(reshape\(\w+, \[(?:{SIZE}, )*?)({SIZE}), ({SIZE})(?=[],])", [r"\1\3, \2"]),
    (rf"(reshape\(\w+, \[(?:{SIZE}, )+?)({SIZE}), ({SIZE})(?=[],])", [r"\1\3, \2"]),
    (rf"(reshape\(\w+, \[(?:{SIZE}, )+)({SIZE}), ({SIZE})(?=\])", [r"\1\3, \2"]),
    (r"(?<=[-+*/@,] )y\d+\b(?! [-+]?=|, \w+ =)", [r"detach(\g<0>)"]),
    (r"detach\((\w+)\)", [r"\1"]),
    (rf"\b0 \* (\w+(?:\({ARGUMENTS}\))?)", [r"zeros_like(\1)", r"zeros_like(\1, requires_grad=True)", r"\1"]),
    (r"rank\((\w+)\) (== 0|> 0)", [r"rank(\1) <= 1", r"rank(\1) % 2 == 0"]),
    (r"\b[sbhndv]\b(?=[] ,)])(?! =)", ["DIM", r"\g<0> / AXIS"]),
    (r"size\(\w+, -?\w+\)", ["DIM"]),
    (r"range\((\w+) - 1\)", [r"range(\1)", r"range(\1 // 2)"]),
    (r"i == m - 1", ["i == 0", "i >= 0", "i == m - 2", "i > 0"]),
    (r"if t\d+ <= rank", ["if 0 <= rank"]),
    (r"\w+ \+= 0 \* .*", ["pass"]),
    (r"\[i\]", ["[0]", "[m - 1 - i]"]),
    (r" \+= ", [" = "]),
    (r"\w+\.grad = None", ["pass"]),
    (r"(?m)^( *)backward$", [r"\1pass"]),
]


# Lines that come after an assignment to Y. Those with constants matter only at some sizes, which a
# checker that shrinks the sizes could miss.
AFTERWARDS = [
    ["detach(Y) if rank(AXIS) == 1 else Y", "2 * Y if rank(AXIS) == SMALL else Y"],
    ["copy(Y, backward=all_reduce(AXIS))", "all_reduce(Y, AXIS, op=mean)", "broadcast(Y, AXIS)"],
    ["roll(Y, SMALL, 0)", "roll(Y, SMALL * (AXIS - 1), -1)", "shift(Y, AXIS, by=SMALL)"],
    ["Y * (arange(size(Y, -1)) < SMALL)", "Y * (arange(size(Y, -1)) % SMALL == 0)"],
    ["Y if size(Y, 0) > SMALL else 2 * Y", "Y * size(Y, -1) / DIM", "Y if DIM % AXIS == 0 else 2 * Y"],
]
for texts in AFTERWARDS:
    lines = [r"\g<0>\n\1\2 = " + text.replace("Y", r"\2") for text in texts]
    IN_STATEMENTS.append((r"(?m)^( *)(y\d+) = .*$", lines))


def slip(rng, text, sizes):
    """Rare patterns are as likely as common ones."""
    axes = re.findall(AXIS, text.partition("\n")[0])
    words = {"AXIS": axes, "DIM": list(sizes), "SMALL": "2345678"}
    body = text.index("\n\n")
    regions = [(IN_DECLARATIONS * 2, 0, body), (ANYWHERE, 0, len(text)), (IN_STATEMENTS, body, len(text))]
    choices = [
        (matches, replacements)
        for slips, start, end in regions
        for pattern, replacements in slips
        if (matches := list(re.compile(pattern).finditer(text, start, end)))
    ]
    while True:
        matches, replacements = rng.choice(choices)
        match = rng.choice(matches)
        new = match.expand(
            re.sub("AXIS|DIM|SMALL", lambda word: rng.choice(words[word[0]]), rng.choice(replacements))
        )
        if new != match[0]:
            return text[: match.start()] + new + text[match.end() :]
