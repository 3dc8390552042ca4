"""Prints the daemon's pins, timing and memory layout as a header for the firmware and the overlay."""

from enum import IntEnum

from noctule_node.pru import memory, pins, timing


def definitions() -> dict[str, object]:
    found: dict[str, object] = {}
    for name, value in (vars(memory) | vars(timing)).items():
        if name.isupper() and isinstance(value, int):
            found[name] = hex(value)
        elif isinstance(value, type) and issubclass(value, IntEnum):
            found |= {f"{name.removeprefix('Sampler').upper()}_{member.name}": hex(member) for member in value}
    found |= {f"PIN_{name}": pin.bit for name, pin in pins.PINS.items()}
    found["PAD_SETTINGS"] = " ".join(f"{pin.pad:#x} {pin.setting:#x}" for pin in pins.PINS.values())
    found["RING_NODE"] = f"{memory.RING_NAME}@{memory.RING_ADDRESS:x}"
    return found


if __name__ == "__main__":
    for name, value in definitions().items():
        print(f"#define {name} {value}")
