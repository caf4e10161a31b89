"""PTX text to declarations and instructions."""

import re
from dataclasses import dataclass

_VARIABLE = r"(?:\.align (\d+) )?\.[a-z](\d+) ([\w$]+)(?:\[(\d*)\])?"
_STATEMENT = re.compile(r"[\s{}]*(?:([\w$]+):(?!:)|([^;]+);)")
_INSTRUCTION = re.compile(r"(?:@(!?%?\w+) )?(\S+) ?(.*)")


@dataclass(frozen=True)
class Variable:
    """A parameter or shared array. An `extern` array has size 0."""

    name: str
    size: int
    alignment: int


@dataclass(frozen=True)
class Instruction:
    """`@guard mnemonic operands;`, where a vector such as `{%r1, %r2}` is one operand."""

    text: str
    guard: str | None
    mnemonic: str
    operands: list[str]


@dataclass(frozen=True)
class Program:
    """One kernel. `registers` has names and the prefixes of numbered names."""

    name: str
    max_threads: int
    parameters: list[Variable]
    shared: list[Variable]
    registers: set[str]
    body: list[Instruction | str]  # A string is a label.


def parse(ptx: str) -> Program:
    """Read a PTX module that holds exactly one kernel."""
    ptx = re.sub(r"//.*|^\s*\.(loc|file)\s.*", "", ptx, flags=re.MULTILINE)
    ptx = " ".join(ptx.split())
    if ptx.count(".entry ") != 1:
        raise ValueError(f"ptx must hold one kernel, but it holds {ptx.count('.entry ')}")
    name, header, body = re.search(r"\.entry ([\w$]+)([^{]*)\{(.*)\}", ptx).groups()
    bound = re.search(r"\.maxntid (\d+)", header)
    declared = " ".join(re.findall(r"\.reg \.\w+ ([^;]+);", body))
    return Program(
        name=name,
        max_threads=int(bound[1]) if bound else 1024,
        parameters=_variables("param", re.sub(r"\.ptr (\.\w+ )?\.align \d+ ", "", header)),
        shared=_variables("shared", ptx),
        registers=set(re.findall(r"%?[A-Za-z_]\w*", declared)),
        body=[
            label or Instruction(text, *_split(text))
            for label, text in _STATEMENT.findall(body)
            if not text.startswith(".")
        ],
    )


def _variables(space: str, text: str) -> list[Variable]:
    variables = []
    for match in re.finditer(rf"(?<!\w)\.{space} {_VARIABLE}", text):
        alignment, bits, name, length = match.groups()
        item_size = int(bits) // 8
        count = 1 if length is None else int(length or 0)
        variables.append(Variable(name, item_size * count, int(alignment or item_size)))
    return variables


def _split(text: str) -> tuple[str | None, str, list[str]]:
    guard, mnemonic, operands = _INSTRUCTION.fullmatch(text).groups()
    return guard, mnemonic, re.findall(r"\{[^}]*\}|\[[^]]*\]|[^, ]+", operands)
