"""How to build an awkward program for each target, and how to run it."""

import dataclasses
from pathlib import Path

RUNTIME = Path(__file__).absolute().parent / "runtime"
_EVERYWHERE = (
    "-g",
    "-ffunction-sections -fdata-sections -Wl,--gc-sections",
    "-ftrivial-auto-var-init=pattern",
    "-fno-inline",
    "-fno-optimize-sibling-calls",
)
_MACHINES = (
    *_EVERYWHERE,
    "-fomit-frame-pointer",
    "-fno-omit-frame-pointer",
    "-fstack-protector-strong",
    "-fstack-protector-all",
)
_HOSTED = (*_MACHINES, "-fno-asynchronous-unwind-tables", "-fPIC")
_PROBED = (
    *_HOSTED,
    "-fstack-clash-protection",
    "-fzero-call-used-regs=used-gpr",
    "-fzero-call-used-regs=all-gpr",
    "-mharden-sls=all",
)
_QEMU = "-nographic -monitor none -serial none -semihosting -kernel"


@dataclasses.dataclass(frozen=True)
class Target:
    triple: str
    # Each is split at its spaces.
    flags: str
    optional_flags: tuple[str, ...]
    runner: str = ""
    # For a board, its linker script.
    script: str = ""
    # Adds %1 to %0, and a register that it may also claim to overwrite.
    addition: str = ""
    spare_register: str = ""
    has_exceptions: bool = False
    has_musttail: bool = False

    @property
    def is_wasm(self) -> bool:
        return self.triple.startswith("wasm")


def _cortex_m(triple: str, cpu: str, *optional: str) -> Target:
    return Target(
        triple,
        f"-mcpu={cpu} -ffreestanding -nostdlib",
        (*_MACHINES, "-fomit-frame-pointer", "-funwind-tables", *optional),
        f"qemu-system-arm -M mps2-an385 {_QEMU}",
        "cortex_m.ld",
        "adds %0, %0, %1",
        "r4",
    )


# The five that are run by default.
MAIN_TARGETS = {
    "x86-64": Target(
        "x86_64-linux-gnu",
        "-rdynamic",
        (
            *_PROBED,
            *("-mno-red-zone", "-fcf-protection", "-mretpoline", "-mstackrealign"),
            *("-fno-plt", "-fno-pie -no-pie", "-fPIC"),
        ),
        addition="addl %1, %0",
        spare_register="r11",
        has_exceptions=True,
        has_musttail=True,
    ),
    "aarch64": Target(
        "aarch64-linux-gnu",
        "-static",
        (*_PROBED, "-mbranch-protection=standard", "-fomit-frame-pointer"),
        "qemu-aarch64",
        addition="add %w0, %w0, %w1",
        spare_register="x16",
        has_exceptions=True,
        has_musttail=True,
    ),
    "thumb1": _cortex_m("thumbv6m-none-eabi", "cortex-m0"),
    "thumb2": _cortex_m("thumbv7m-none-eabi", "cortex-m3", "-mexecute-only"),
    "rv32": Target(
        "riscv32-none-elf",
        "-march=rv32imac_zicsr -mcmodel=medany -ffreestanding -nostdlib",
        (*_MACHINES, "-mno-relax", "-funwind-tables"),
        f"qemu-system-riscv32 -M virt -m 8M -bios none {_QEMU}",
        "rv32.ld",
        "add %0, %0, %1",
        "t0",
    ),
}
TARGETS = MAIN_TARGETS | {
    "rv64": Target(
        "riscv64-linux-gnu",
        "-static",
        _HOSTED,
        "qemu-riscv64",
        addition="addw %0, %0, %1",
        spare_register="t1",
    ),
    "arm": Target(
        "armv7a-linux-gnueabihf",
        "-static",
        (*_HOSTED, "-mthumb", "-mthumb"),
        "qemu-arm",
        addition="add %0, %0, %1",
        spare_register="r12",
    ),
    "i386": Target(
        "i686-linux-gnu",
        "-static",
        (*_HOSTED, "-fstack-clash-protection", "-fcf-protection"),
        "qemu-i386",
        addition="addl %1, %0",
        spare_register="ecx",
    ),
    "wasm": Target(
        "wasm32-wasi",
        "--no-wasm-opt",
        _EVERYWHERE,
        f"node --no-warnings {RUNTIME.parent.parent / 'run_wasi.js'}",
    ),
}
