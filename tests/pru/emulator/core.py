"""One PRU core. It knows the instructions that the firmware uses, and refuses all others.

Each straight run of machine code becomes one Python function. A run ends at a branch or a memory access, so that the
subsystem can let the two cores' accesses happen in the order of their cycles.
"""

import struct
from functools import cache
from typing import Protocol

ARITHMETIC = {
    0: ("add", "{a} + {b}"),
    1: ("adc", "{a} + {b} + core.carry"),
    2: ("sub", "{a} - {b}"),
    4: ("lsl", "{a} << ({b} & 31)"),
    5: ("lsr", "{a} >> ({b} & 31)"),
    8: ("and", "{a} & {b}"),
    9: ("or", "{a} | {b}"),
    10: ("xor", "{a} ^ {b}"),
    14: ("clr", "{a} & ~(1 << ({b} & 31))"),
    15: ("set", "{a} | 1 << ({b} & 31)"),
}
# The second operand stands on the left: `qbgt label, a, b` branches if b > a.
COMPARISONS = {1: ("qblt", "<"), 2: ("qbeq", "=="), 3: ("qble", "<="), 4: ("qbgt", ">"), 5: ("qbne", "!=")}
FIELDS = ((0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (8, 16), (16, 16), (0, 32))  # shift and width: b0-3, w0-2, all
INSTRUCTION_RAM_BYTES = 8192


class Fault(AssertionError):
    """The firmware did something that would fail on real hardware."""


class Port(Protocol):
    """The memory and pins that a core can reach."""

    def cost(self, address: int, size: int, is_load: bool) -> int: ...
    def load(self, address: int, size: int, cycle: int) -> bytes: ...
    def store(self, address: int, data: bytes, cycle: int) -> None: ...
    def drive(self, r30: int, cycle: int) -> None: ...
    def sense(self, cycle: int) -> int: ...


def load_elf(image: bytes) -> tuple[tuple[int, ...], int]:
    """Instruction words and entry point, as remoteproc takes them."""
    assert image[:6] == b"\x7fELF\x01\x01" and struct.unpack_from("<H", image, 18) == (144,), "not a PRU's ELF32"
    entry, headers_at = struct.unpack_from("<II", image, 24)
    header_bytes, headers = struct.unpack_from("<HH", image, 42)
    code = bytearray()
    for at in range(headers_at, headers_at + headers * header_bytes, header_bytes):
        kind, offset, _, address, size, _, flags, _ = struct.unpack_from("<8I", image, at)
        if kind == 1 and size:
            assert flags & 1, "a data segment would overwrite what the daemon has put in RAM"
            code = code.ljust(address & 0xFFFFF, b"\0") + image[offset : offset + size]
    assert len(code) <= INSTRUCTION_RAM_BYTES
    return struct.unpack(f"<{len(code) // 4}I", code), (entry & 0xFFFFF) // 4


class Core:
    def __init__(self, image: bytes, port: Port, cycle: int, registers: list[int]) -> None:
        self.words, self.pc = load_elf(image)
        self.port, self.cycle, self.registers = port, cycle, registers
        self.carry: int | None = 0
        self.halted = False
        self.access: tuple[bool, int, int, int] | None = None  # begun, and due to take effect at `cycle`
        self._runs: dict = {}

    def run(self, until: int) -> None:
        runs = self._runs
        while self.cycle <= until and not self.halted:
            if self.access:
                self._complete(*self.access)
            if (run := runs.get(self.pc)) is None:
                run = runs[self.pc] = _compile(self.words, self.pc)
            self.pc = run(self, self.registers, self.cycle, self.port)

    def _complete(self, is_load: bool, address: int, start: int, size: int) -> None:
        self.access = None
        file = bytearray(struct.pack("<30I", *self.registers[:30]))
        if is_load:
            file[start : start + size] = self.port.load(address, size, self.cycle)
            self.registers[:30] = struct.unpack("<30I", file)
        else:
            self.port.store(address, bytes(file[start : start + size]), self.cycle)


def mnemonic(word: int) -> str:
    return _translate(word, 0, 0)[0]


@cache
def _compile(words: tuple[int, ...], first: int):
    lines = _countdown(words, first)
    pc = first
    while not lines or not lines[-1].startswith("return"):
        if pc >= len(words):
            raise Fault("ran past the end of the program")
        lines += _translate(words[pc], pc, pc - first)[1]
        pc += 1
    scope: dict = {}
    exec("def run(core, r, cycle, port):\n    " + "\n    ".join(lines), scope)
    return scope["run"]


def _countdown(words: tuple[int, ...], pc: int) -> list[str]:
    """`sub r, r, 1` with a `qbne` back to it, in one step. The firmware spends most of its cycles there."""
    operand = words[pc] & 0xFF
    if operand >> 5 != 7 or words[pc : pc + 2] != (0x0501_0000 | operand * 0x101, 0x6F00_00FF | operand << 8):
        return []
    register = f"r[{operand & 31}]"
    return [f"core.cycle += 2 * ({register} or 1 << 32)", f"{register} = 0", "core.carry = None", f"return {pc + 2}"]


def _translate(word: int, pc: int, elapsed: int) -> tuple[str, list[str]]:
    """The instruction's name, and its statements if it comes `elapsed` cycles into a run."""
    now = f"cycle + {elapsed}"
    leave = f"core.cycle = {now} + 1"

    def read(operand: int) -> str:
        shift, width = FIELDS[operand >> 5]
        whole = f"port.sense({now})" if operand & 31 == 31 else f"r[{operand & 31}]"
        return whole if width == 32 else f"({whole} >> {shift} & {(1 << width) - 1})"

    def write(value: str) -> list[str]:
        number, (shift, width) = word & 31, FIELDS[word >> 5 & 7]
        if number == 31:
            raise Fault(f"instruction {pc} raises an event")
        mask = (1 << width) - 1
        merged = f"({value}) & {mask}"
        if width < 32:
            merged = f"r[{number}] & {~(mask << shift)} | ({merged}) << {shift}"
        return [f"r[{number}] = {merged}"] + [f"port.drive(r[30], {now})"] * (number == 30)

    def branch(condition: str) -> list[str]:
        offset = ((word >> 25 & 3) << 8 | word & 0xFF) ^ 512
        return [leave, f"return {pc + offset - 512} if {condition} else {pc + 1}"]

    group, operation, is_immediate = word >> 29, word >> 25 & 15, word >> 24 & 1
    a = read(word >> 8 & 0xFF)
    b = str(word >> 16 & 0xFF) if is_immediate else read(word >> 16 & 0xFF)
    if group == 0 and operation in ARITHMETIC:
        name, expression = ARITHMETIC[operation]
        # The carry after a subtraction differs between versions of the GNU simulator, so to use it is an error.
        carry = {"add": "value >> {} & 1", "adc": "value >> {} & 1", "sub": "None"}.get(name)
        sets_carry = [f"core.carry = {carry.format(FIELDS[word >> 5 & 7][1])}"] if carry else []
        return name, [f"value = {expression.format(a=a, b=b)}", *sets_carry, *write("value")]
    if group == 1 and operation in (0, 1):
        link = write(str(pc + 1)) if operation else []
        target = word >> 8 & 0xFFFF if is_immediate else b
        return ("jmp", "jal")[operation], [f"target = {target}", *link, leave, "return target"]
    if group == 1 and operation == 2:
        return "ldi", write(str(word >> 8 & 0xFFFF))
    if group == 1 and operation == 5:
        return "halt", ["core.halted = True", leave, f"return {pc}"]
    if group in (2, 3) and word >> 27 & 7 in COMPARISONS:
        name, comparison = COMPARISONS[word >> 27 & 7]
        return name, branch(f"{b} {comparison} {a}")
    if group == 6 and word >> 27 & 3 in (1, 2):
        is_set = word >> 28 & 1
        return ("qbbc", "qbbs")[is_set], branch(f"{a} >> ({b} & 31) & 1 == {is_set}")
    size = ((word >> 25 & 7) << 4 | (word >> 13 & 7) << 1 | word >> 7 & 1) + 1
    start = 4 * (word & 31) + (word >> 5 & 3)
    if group == 7 and start + size <= 4 * 30:
        is_load = bool(word >> 28 & 1)
        return ("sbbo", "lbbo")[is_load], [
            f"address = r[{word >> 8 & 31}] + {b} & 0xFFFFFFFF",
            f"core.access = {is_load}, address, {start}, {size}",
            f"core.cycle = {now} + port.cost(address, {size}, {is_load})",
            f"return {pc + 1}",
        ]
    raise Fault(f"instruction {pc} is {word:#010x}, which the emulator does not know")
