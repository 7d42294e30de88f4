"""What the library adds to an image that makes some calls, with what it takes from libc."""

import subprocess
from dataclasses import dataclass

from board import built

TOKENS = ["set_port", "create", "session_open", "prompt_tokens", "generate", "step"]
TEXT = [*TOKENS, "prompt_chat", "prompt_text"]
SNAPSHOTS = [*TEXT, "session_save", "session_load"]
STORE = [*SNAPSHOTS, "store_open", "session_close", "parking_step"]
SCHEMAS = [*TEXT, "constrain"]
TOOLS = [*TEXT, "set_tools", "write_tools_prompt", "write_tool_result"]
VISION = [*TEXT, "enable_images", "watch", "prompt_question"]


@dataclass(frozen=True)
class Footprint:
    flash: int
    static_ram: int
    symbols: str


def footprint(calls, folder):
    image = folder / "footprint.elf"
    link = ["arm-none-eabi-gcc", "-mcpu=cortex-m55", "-mfloat-abi=hard", "-nostartfiles"]
    roots = [f"-Wl,--require-defined=thimble_{call}" for call in calls]
    library = built("cortex-m55/lib/libthimble.a")
    subprocess.run(
        [*link, "-Wl,--gc-sections,--entry=thimble_create", *roots, library, "-o", image],
        check=True,
    )
    sizes = subprocess.check_output(["arm-none-eabi-size", image], text=True).splitlines()[1]
    code, data, zeros = map(int, sizes.split()[:3])
    symbols = subprocess.check_output(["arm-none-eabi-nm", "--demangle", image], text=True)
    return Footprint(code + data, data + zeros, symbols)
