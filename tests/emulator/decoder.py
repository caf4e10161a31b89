"""PTX instructions to steps. An instruction that does several things becomes several steps."""

import re
from dataclasses import dataclass

import numpy as np

from tests.emulator.layout import SPECIAL_REGISTERS, STEP, WINDOW_OFFSET_BITS, Kind, Shuffle, Space
from tests.emulator.operations import INTEGER, find_operation
from tests.emulator.parser import Instruction, Program

_SCRATCH = ("scratch.0", "scratch.1", "_")
_CONSTANTS = {"WARP_SZ": 32} | {
    f"%{name}.{axis}": int(name.startswith("n"))
    for name in ("tid", "ntid", "ctaid", "nctaid")
    for axis in "yz"
}
_SPACE = r"(?:\.(?P<space>global|shared|param))?"


@dataclass(frozen=True)
class Code:
    """Steps, the PTX that each came from, and a thread's registers with the constants in place."""

    steps: np.ndarray
    texts: list[str]
    registers: np.ndarray


def decode(program: Program) -> Code:
    """Decode a kernel. Its windows are numbered from 1: parameters first, then shared arrays."""
    decoder = _Decoder(program)
    texts = []
    for statement in [*program.body, Instruction("ret", None, "ret", [])]:
        if isinstance(statement, str):
            decoder.labels[statement] = len(decoder.steps)
            continue
        try:
            decoder.add(statement)
        except NotImplementedError as error:
            raise NotImplementedError(f"Cannot run `{statement.text}`: {error}") from None
        texts += [statement.text] * (len(decoder.steps) - len(texts))
    for step in decoder.steps:
        if step["kind"] == Kind.BRANCH:
            step["offset"] = decoder.labels[step["label"]]
    rows = [tuple(step.get(name, 0) for name in STEP.names) for step in decoder.steps]
    values = [value % 2**64 for value in decoder.values]
    return Code(np.array(rows, STEP), texts, np.array(values, np.uint64).view(np.int64))


def _elements(operand: str) -> list[str]:
    return re.findall(r"[^{}, ]+", operand)


def _width(type_name: str) -> int:
    return 1 if type_name == "pred" else int(type_name[1:])


class _Decoder:
    def __init__(self, program: Program) -> None:
        self.steps: list[dict] = []
        self.labels: dict[str, int] = {}
        self.declared = program.registers
        self.numbers = {name: number for number, name in enumerate(SPECIAL_REGISTERS + _SCRATCH)}
        self.values = [0] * len(self.numbers)
        self.constants = _CONSTANTS | {
            variable.name: number << WINDOW_OFFSET_BITS
            for number, variable in enumerate(program.parameters + program.shared, start=1)
        }

    def add(self, instruction: Instruction) -> None:
        guard = instruction.guard or "1"
        predicate = guard.lstrip("!")
        negated = int(guard.startswith("!"))
        if instruction.mnemonic in ("bra", "bra.uni"):
            self.branch(predicate, 1 - negated, instruction.operands[0])
            return
        after = f"after {len(self.steps)}"
        if instruction.guard:
            self.branch(predicate, negated, after)
        for pattern, handler in _HANDLERS.items():
            if match := re.fullmatch(pattern, instruction.mnemonic):
                handler(self, match, *instruction.operands)
                break
        self.labels[after] = len(self.steps)

    def register(self, operand: str) -> int:
        """Return an operand's register. Constants have registers too, so steps need not care."""
        if operand not in self.numbers:
            self.numbers[operand] = len(self.values)
            self.values.append(self.initial_value(operand))
        return self.numbers[operand]

    def initial_value(self, operand: str) -> int:
        if operand in self.constants:
            return self.constants[operand]
        if re.fullmatch(r"0[fFdD][0-9a-fA-F]+", operand):
            return int(operand[2:], 16)
        if re.fullmatch(r"-?(\d+|0[xX][0-9a-fA-F]+)U?", operand):
            return int(operand.rstrip("U"), 0)
        if operand in self.declared or operand.rstrip("0123456789") in self.declared:
            return 0
        raise NotImplementedError(f"{operand} is no register, parameter or shared array")

    def emit(self, kind: Kind, type_name: str = "b64", result: str = "_", sources=(), **fields):
        width = _width(type_name)
        signed = type_name.startswith("s")
        fields |= zip("abcd", map(self.register, sources), strict=False)
        fields["mask"] = -1 if signed or width == 64 else 2**width - 1
        fields["result"] = self.register(result)
        self.steps.append(dict(fields, kind=kind, shift=64 - width, signed=signed))

    def branch(self, predicate: str, when: int, label: str) -> None:
        self.emit(Kind.BRANCH, sources=[predicate, str(when)], label=label)

    def compute(self, mnemonic: str, result: str, *sources: str) -> None:
        operation = find_operation(mnemonic)
        self.emit(Kind.COMPUTE, mnemonic.split(".")[-1], result, sources, operation=operation)

    def access(self, kind: Kind, match: re.Match, address: str, registers: list[str]) -> None:
        """Move consecutive values, of which the first must be aligned for them all."""
        base, _, offset = address.strip("[]").partition("+")
        size = _width(match["type"]) // 8
        if base in registers[:-1]:
            self.compute("mov.b64", "scratch.0", base)
            base = "scratch.0"
        for index, register in enumerate(registers):
            self.emit(
                kind,
                match["type"],
                "_" if kind == Kind.STORE else register,
                [base, register],
                offset=int(offset or "0", 0) + index * size,
                space=Space[(match["space"] or "generic").upper()],
                size_bits=size.bit_length() - 1,
                alignment=size if index else size * len(registers),
            )

    def load(self, match, results, address):
        self.access(Kind.LOAD, match, address, _elements(results))

    def store(self, match, address, sources):
        self.access(Kind.STORE, match, address, _elements(sources))

    def atomic(self, match, result, address, source):
        """Threads take turns only at barriers and shuffles, so nothing comes between the steps."""
        if result == source:
            self.compute("mov.b64", "scratch.1", source)
            source = "scratch.1"
        self.access(Kind.ATOMIC, match, address, [result])
        size_bits = self.steps[-1]["size_bits"]
        self.compute(f"{match['operation']}.{match['type']}", "scratch.1", result, source)
        self.emit(Kind.WRITE_BACK, sources=["scratch.1"], size_bits=size_bits)

    def reduction(self, match, address, source):
        self.atomic(match, "_", address, source)

    def shuffle(self, match, results, *sources):
        result, _, in_range = results.partition("|")
        mode = Shuffle[match["mode"].upper()]
        flag = self.register(in_range or "_")
        self.emit(Kind.SHUFFLE, "b32", result, sources, operation=mode, flag=flag)

    def warp_barrier(self, match, lanes):
        self.emit(Kind.WARP_BARRIER, d=self.register(lanes))

    def barrier(self, match, number, *thread_count):
        if thread_count:
            raise NotImplementedError("a barrier must be for the whole block")
        self.emit(Kind.BARRIER)

    def exit(self, match):
        self.emit(Kind.EXIT)

    def move(self, match, result, source):
        """Copy a register, or split it into or join it from a vector of narrower ones."""
        results = _elements(result)
        sources = _elements(source)
        width = _width(match["type"]) // max(len(results), len(sources))
        if len(results) > 1:
            for index, part in enumerate(results):
                self.compute("shr.b64", part, source, str(index * width))
            return
        self.compute(match[0], result, sources[0])
        for index, part in enumerate(sources[1:], start=1):
            self.compute("bfi.b64", result, part, result, str(index * width), str(width))

    def convert_integer(self, match, result, source):
        self.compute(f"mov.{match['source']}", result, source)
        if _width(match["result"]) < 64:  # The register may be wider than the type.
            self.compute(f"mov.{match['result']}", result, result)

    def widen(self, source: str, scratch: str, flush: bool) -> str:
        if flush:
            self.compute("flush.f32", scratch, source)
        self.compute("cvt.f64.f32", scratch, scratch if flush else source)
        return scratch

    def narrow(self, result: str, source: str, flush: bool) -> None:
        self.compute("cvt.rn.f32.f64", result, source)
        if flush:
            self.compute("flush.f32", result, result)

    def convert_float(self, match, result, source):
        flush = bool(match["flush"])
        rounding = match["rounding"] or ""
        if match["source"] == "f32":
            source = self.widen(source, "scratch.0", flush)
        if rounding.endswith("i"):
            self.compute(f"cvt{rounding}.f64.f64", "scratch.0", source)
            source = "scratch.0"
        if match["result"] == "f32":
            self.narrow(result, source, flush)
        elif match["result"] == "f64":
            self.compute("mov.f64", result, source)
        else:
            self.compute(f"saturate.{match['result']}", result, source)
            if match["source"] == "f32" and _width(match["result"]) < 64:
                # Only here does NaN become 0, and not the integer with just its top bit set.
                self.compute("setp.nan.f64", "scratch.1", source, source)
                self.compute("selp.b64", result, "0", result, "scratch.1")

    def compute_float32(self, match, result, *sources):
        flush = bool(match["flush"])
        widened = [self.widen(*pair, flush) for pair in zip(sources, _SCRATCH, strict=False)]
        self.compute(f"{match['operation']}.f64", result, *widened)
        if not match["operation"].startswith("setp"):
            self.narrow(result, result, flush)

    def compute_plain(self, match, *operands):
        self.compute(match[0], *operands)


_DATA = rf"(\.v[24])?\.(?P<type>{INTEGER}|f32|f64)"
_ATOMIC = rf"{_SPACE}\.(?P<operation>add|min|max|and|or|xor)\.(?P<type>{INTEGER})"

# The first pattern that matches the mnemonic wins.
_HANDLERS = {
    rf"ldu?(\.volatile)?{_SPACE}(\.nc)?{_DATA}": _Decoder.load,
    rf"st(\.volatile)?{_SPACE}{_DATA}": _Decoder.store,
    rf"atom{_ATOMIC}": _Decoder.atomic,
    rf"red{_ATOMIC}": _Decoder.reduction,
    r"shfl\.sync\.(?P<mode>up|down|bfly|idx)\.b32": _Decoder.shuffle,
    r"bar\.warp\.sync": _Decoder.warp_barrier,
    r"bar(rier)?\.sync": _Decoder.barrier,
    r"ret|exit": _Decoder.exit,
    r"mov\.(?P<type>b\d+)": _Decoder.move,
    rf"cvt\.(?P<result>{INTEGER})\.(?P<source>{INTEGER})": _Decoder.convert_integer,
    r"cvt(?P<rounding>\.rn|\.r[nzmp]i)?(?P<flush>\.ftz)?"
    rf"\.(?P<result>{INTEGER}|f32|f64)\.(?P<source>f32|f64)": _Decoder.convert_float,
    r"(?!mov|selp)(?P<operation>.+?)(?P<flush>\.ftz)?\.f32": _Decoder.compute_float32,
    r".+": _Decoder.compute_plain,
}
