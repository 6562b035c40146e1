"""Finds the bytes that a kernel's x86 code touches, on a machine that cannot run that code.

It follows the general and the mask registers, which hold the addresses, and ignores the data.
"""

import collections
import operator
import re
import subprocess
from collections.abc import Sequence

WIDTHS = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "ymmword": 32, "zmmword": 64}
LETTERS = {"b": 1, "w": 2, "d": 4, "q": 8}
MEMORY = re.compile(r"(\w+) ptr \[(.*?)\](?:\{1to\d+\})?")
ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "imul": operator.mul,
    "shl": operator.lshift,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shr": operator.rshift,
    "kshiftl": operator.lshift,
    "kshiftr": operator.rshift,
}
RELATIONS = {
    "e": operator.eq,
    "ne": operator.ne,
    "l": operator.lt,
    "le": operator.le,
    "g": operator.gt,
    "ge": operator.ge,
    "b": operator.lt,
    "be": operator.le,
    "a": operator.gt,
    "ae": operator.ge,
}
# The kernel's table of buffers is at 0, and buffer n at (n + 1) * SPACING.
SPACING = 1 << 40
STACK = 100 * SPACING


def kernels_in(assembly: str) -> dict[str, list[str]]:
    """Each kernel's labels and instructions in Intel's syntax, which spells out every width."""
    text = ""
    for name, body in re.findall(r"^kernel\.(\w+):(.*?)^\.Lfunc_end", assembly, re.M | re.S):
        lines = [line for line in body.splitlines() if re.match(r"\t\w|\.LBB", line)]
        text += "\n".join([f"kernel.{name}:", *lines, ""]).replace(".LBB", f"label.{name}.")
    command = ["llvm-mc-22", "--triple=x86_64", "--output-asm-variant=1"]
    text = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    _, *parts = re.split(r"^kernel\.(\w+):", text, flags=re.M)
    return {
        name: [code for line in body.splitlines() if (code := line.split("#")[0].strip())]
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


def register_named(name: str) -> tuple[str, int] | None:
    """The whole register that `name` is a part of, and the part's bits."""
    if match := re.fullmatch(r"(r\d+|k\d)([dwb]?)", name):
        return match[1], 8 * LETTERS[match[2] or "q"]
    if match := re.fullmatch(r"([re]?)([abcd]x|[sd]i|[sb]p)", name):
        return f"r{match[2]}", {"r": 64, "e": 32, "": 16}[match[1]]
    if match := re.fullmatch(r"([abcd])l|([sd]i|bp)l", name):
        return f"r{match[2] or match[1] + 'x'}", 8
    return None


class Footprint:
    """Runs task 0. `reads` and `writes` then hold each buffer's offsets.

    A value that depends on data is None, and an address or a branch that needs one is an error.
    """

    def __init__(self, code: list[str], element_sizes: Sequence[int]) -> None:
        self.element_sizes = element_sizes
        self.reads: dict[int, set[int]] = collections.defaultdict(set)
        self.writes: dict[int, set[int]] = collections.defaultdict(set)
        self.registers: dict[str, int | None] = {"rdi": 0, "rdx": 0, "rsp": STACK}
        self.spills: dict[int, int | None] = {}
        self.compared: tuple[int | None, int | None, int] = (None, None, 64)
        position = 0
        while code[position] != "ret":
            mnemonic, _, rest = code[position].partition("\t")
            position += 1
            if mnemonic == "jmp" or (mnemonic[0] == "j" and self.holds(mnemonic[1:])):
                position = code.index(f"{rest}:")
            elif rest and mnemonic[0] != "j":
                self.touch(mnemonic, rest)
                self.compute(mnemonic, rest.split(", "))

    def holds(self, condition: str) -> bool:
        left, right, bits = self.compared
        bias = 1 << (bits - 1) if condition[0] in "lg" else 0
        return RELATIONS[condition]((left + bias) % (1 << bits), (right + bias) % (1 << bits))

    def address(self, formula: str) -> int:
        total = 0
        for sign, scale, term in re.findall(r"(-?) ?(?:(\d)\*)?(\w+)", formula):
            total += int(f"{sign}{scale or 1}") * self.value(term)
        return total % (1 << 64)

    def value(self, operand: str) -> int | None:
        if register := register_named(operand):
            whole = self.registers.get(register[0])
            return None if whole is None else whole % (1 << register[1])
        if memory := MEMORY.fullmatch(operand):
            address = SPACING if "rip" in operand else self.address(memory[2])
            return (
                (address // 8 + 1) * SPACING if address < SPACING // 2 else self.spills.get(address)
            )
        return int(operand) if re.fullmatch(r"-?\d+", operand) else None

    def compute(self, mnemonic: str, operands: list[str]) -> None:
        target, bits = register_named(operands[0]) or (None, 64)
        if mnemonic[0] == "k":
            mnemonic, bits = mnemonic[:-1], 8 * LETTERS[mnemonic[-1]]
        if mnemonic in ("inc", "dec"):
            mnemonic, operands = "add", [operands[0], "1" if mnemonic == "inc" else "-1"]
        values = [self.value(operand) for operand in operands]
        result = None
        if mnemonic in ("cmp", "test"):
            is_sign_test = mnemonic == "test" and operands[0] == operands[1]
            self.compared = (*values, bits) if mnemonic == "cmp" else (None, None, bits)
            self.compared = (values[0], 0, bits) if is_sign_test else self.compared
            return
        if mnemonic in ("mov", "movabs", "movzx", "kmov"):
            result = values[1]
        elif mnemonic == "lea" and "rip" not in operands[1]:
            result = self.address(operands[1])
        elif mnemonic.startswith("cmov") and None not in self.compared:
            result = values[self.holds(mnemonic[4:])]
        elif mnemonic in ("xor", "kxnor") and operands[-1] == operands[-2]:
            result = 0 if mnemonic == "xor" else -1
        elif mnemonic in ARITHMETIC:
            result = None if None in values[-2:] else ARITHMETIC[mnemonic](*values[-2:])
            self.compared = self.compared if mnemonic[0] == "k" else (result, 0, bits)
        if "[rsp" in operands[0]:
            self.spills[self.address(MEMORY.search(operands[0])[2])] = result
        elif target and mnemonic != "push":
            self.registers[target] = None if result is None else result % (1 << bits)

    def touch(self, mnemonic: str, operands: str) -> None:
        memory = MEMORY.search(operands)
        if not memory or "rip" in operands:
            return
        buffer, start = divmod(self.address(memory[2]) - SPACING // 2, SPACING)
        if not 0 <= buffer < len(self.element_sizes):
            return
        offsets = range(WIDTHS[memory[1]])
        if mask := re.search(r"\{(k\d)\}", operands):
            # These instructions name the size of a lane in memory.
            lane = self.element_sizes[buffer]
            if match := re.fullmatch(r"vmovdq[au](\d+)", mnemonic):
                lane = int(match[1]) // 8
            elif match := re.fullmatch(r"vpmov(?:[sz]x(\w)\w|(?:s|us)?\w(\w))", mnemonic):
                lane = LETTERS[match[1] or match[2]]
            # A mask that depends on data could have any lane set.
            lanes = -1 if self.value(mask[1]) is None else self.value(mask[1])
            offsets = [offset for offset in offsets if lanes >> (offset // lane) & 1]
        is_write = memory.start() == 0 and not mnemonic.startswith(("cmp", "test"))
        touched = self.writes if is_write else self.reads
        touched[buffer].update(start - SPACING // 2 + offset for offset in offsets)
