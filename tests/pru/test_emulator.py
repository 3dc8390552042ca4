"""Tests of the emulator itself: the core against the GNU simulator, and each timing rule of the converter model."""

import random
import subprocess

import pytest

from noctule_node.pru import timing
from tests.pru.bench import COMMITTED
from tests.pru.emulator.converter import CONVST, FS, RESET, SCLK, BrokenRule, Converter
from tests.pru.emulator.core import Core, load_elf, mnemonic
from tests.pru.toolchain import PROJECT, tools

DATA_BYTES = 1024  # r29 points at the middle; the registers are left at the start
EDGY = [0, 1, 31, 32, 0xFF, 0x100, 0xFFFF, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF]


def program(seed: int) -> str:
    draw = random.Random(seed)

    def register() -> str:
        return f"r{draw.randrange(28)}" + draw.choice(["", "", "", ".b0", ".b1", ".b2", ".b3", ".w0", ".w1", ".w2"])

    def operand(limit: int = 256) -> str:
        return draw.choice([register(), str(draw.randrange(limit))])

    def arithmetic(*names: str) -> str:
        name = draw.choice(names or ["add", "sub", "and", "or", "xor", "lsl", "lsr", "set", "clr"])
        return f"{name} {register()}, {register()}, {operand(32 if name in ('lsl', 'lsr', 'set', 'clr') else 256)}"

    def piece(label: str) -> list[str]:
        skipped, same, count = [arithmetic(), f"{label}:"], register(), draw.randrange(1, 40)
        comparison = f"{draw.choice(['qbgt', 'qblt', 'qble', 'qbeq', 'qbne'])} {label}, {same}"
        burst = f"&r{draw.randrange(14)}.b{draw.randrange(4)}, r29"
        return draw.choice(
            [
                [arithmetic(), arithmetic()],
                [arithmetic("add"), arithmetic("lsl", "xor", "set"), arithmetic("adc"), arithmetic("adc")],
                [f"ldi32 r{draw.randrange(28)}, {draw.choice([*EDGY, draw.getrandbits(32), draw.getrandbits(32)])}"],
                [f"ldi {register()}, {draw.getrandbits(16)}", f"mov {register()}, {register()}"],
                [f"{comparison}, {draw.choice([same, operand(), operand()])}", *skipped],
                [f"{draw.choice(['qbbs', 'qbbc'])} {label}, {register()}, {operand(32)}", *skipped],
                [f"{draw.choice(['lbbo', 'sbbo'])} {burst}, {draw.choice([count, 'r3.b1'])}, {draw.randrange(1, 53)}"],
                [
                    f"ldi r28, {count}",
                    f"{label}:",
                    *[arithmetic()] * (count % 2),
                    "sub r28, r28, 1",
                    f"qbne {label}, r28, 0",
                ],
                [f"jal r28.w0, {label}_sub", f"jmp {label}", f"{label}_sub:", arithmetic(), "jmp r28.w0", *skipped],
            ]
        )

    lines = [".global main", "main:", *(f"ldi32 r{number}, {draw.getrandbits(32)}" for number in range(29))]
    lines.append(f"ldi r29, {DATA_BYTES // 2}")
    for number in range(400):
        lines += piece(f"piece{number}")
        if number % 4 == 0:  # so that a wrong result cannot be overwritten unseen
            lines += [f"sbbo &r{draw.randrange(28)}, r29, 0, 4", "lbbo &r28, r29, 0, 4", "xor r27, r27, r28"]
    lines += ["ldi r29, 0", "sbbo &r0, r29, 0, 116"]
    # To the simulator, `halt` is a system call: write the data to standard output, then exit.
    lines += [
        "ldi r1, 5",
        "ldi r14, 1",
        "ldi r15, 0",
        f"ldi r16, {DATA_BYTES}",
        "halt",
        "ldi r1, 1",
        "ldi r14, 0",
        "halt",
    ]
    return "\n".join(lines) + "\n"


class PlainMemory:
    def __init__(self) -> None:
        self.data = bytearray(DATA_BYTES)

    def cost(self, address, size, is_load):
        return 1

    def load(self, address, size, cycle):
        return self.data[address : address + size]

    def store(self, address, data, cycle):
        self.data[address : address + len(data)] = data


@pytest.mark.system
@pytest.mark.parametrize("seeds", [range(25), range(25, 50)], ids=str)
def test_the_core_agrees_with_the_gnu_simulator_on_results_and_instruction_counts(seeds, tmp_path):
    in_use = {mnemonic(word) for image in COMMITTED for word in load_elf(image)[0]}

    def run(tool: str, *arguments: object) -> bytes:
        command = [tools() / f"pru-elf-{tool}", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout

    for seed in seeds:
        (tmp_path / "a.s").write_text(program(seed))
        run("as", "-o", "a.o", "a.s")
        run("ld", "--no-relax", "--nmagic", "-T", PROJECT / "pru/firmware.ld", "-o", "a.elf", "a.o")
        expected = run("run", "--trace-memory", "--trace-file=trace", "a.elf")
        plain = PlainMemory()
        core = Core((tmp_path / "a.elf").read_bytes(), plain, 0, [0] * 31)
        core.run(until=10**6)
        assert core.halted and plain.data == expected, f"program {seed}"
        assert core.cycle == (tmp_path / "trace").read_text().count("read of insn") - 3  # it stops at the first halt
        assert in_use <= {mnemonic(word) for word in core.words}


REST = FS | SCLK
AWAKE = timing.POWER_UP_CYCLES + 200
WAKING = [(0, REST), (AWAKE - 200, REST | RESET), (AWAKE - 100, REST)]
CONVERTED = [*WAKING, (AWAKE, REST | CONVST), (AWAKE + 256, REST)]
READING = [*CONVERTED, (AWAKE + 260, SCLK)]


def clocks(count: int, period: int) -> list[tuple[int, int]]:
    return [(AWAKE + 270 + bit * period + half * period // 2, half * SCLK) for bit in range(count) for half in (0, 1)]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ([(0, REST), (100, REST | RESET)], "power-up"),
        ([*WAKING[:2], (AWAKE - 191, REST)], "of RESET"),
        ([(0, REST), (AWAKE, REST | CONVST)], "no RESET"),
        ([*WAKING, (AWAKE - 50, REST | CONVST)], "RESET to CONVST"),
        ([*CONVERTED[:-1], (AWAKE + 255, REST)], "powers"),
        ([*CONVERTED[:-1], (AWAKE + 255, SCLK | CONVST)], "before BUSY"),
        ([*CONVERTED[:-1], (AWAKE + 400, REST), (AWAKE + 403, REST | CONVST)], "low CONVST"),
        ([*CONVERTED, (AWAKE + 311, REST | CONVST)], "acquisition"),
        ([*READING, (AWAKE + 400, SCLK | CONVST)], "during a read"),
        ([*READING, (AWAKE + 400, REST), (AWAKE + 407, REST | CONVST)], "end of a read"),
        ([*READING, *clocks(2, 5)], "SCLK's period"),
        ([*READING, *clocks(2, 2001)], "too slow"),
        ([*READING, *clocks(33, 12)], "more than 32"),
        ([*READING, *clocks(1, 12)], "while it changes"),
        (READING, "while it changes"),
    ],
)
def test_the_converter_fails_on_each_broken_rule(changes, complaint):
    converter = Converter(lambda _: [0] * 6)
    for cycle, r30 in changes:
        converter.drive(r30, cycle)
    with pytest.raises(BrokenRule, match=complaint):
        converter.sense(changes[-1][0] + converter.latency_cycles + 2)
