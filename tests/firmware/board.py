"""How to start an image on QEMU's mps3-an547."""

import struct
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HANDOFF_ADDRESS = 0x60000000
TIMEOUT_SECONDS = 900


def built(name):
    path = ROOT / "build" / name
    assert path.exists(), f"{path} is not built; run tools/test.sh firmware"
    return path


def boot(image, folder, *options, text="", status=0):
    """The board's flash is two files in the folder."""
    qemu = ["qemu-system-arm", "-M", "mps3-an547", "-display", "none", "-semihosting"]
    done = subprocess.run(
        [*qemu, "-kernel", image, *options],
        cwd=folder,
        input=text.encode(),
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    return done


def handoff(
    folder, model, budget=0, threads=1, tasks=0, reply_tokens=0, kernels="helium", schema=""
):
    """QEMU's options to load a model behind the struct in handoff.h."""
    data = model.read_bytes()
    texts = kernels.encode(), schema.encode()
    head = struct.pack("<5I44s256s", len(data), budget, threads, tasks, reply_tokens, *texts)
    (folder / "handoff.bin").write_bytes(head + data)
    return ["-device", f"loader,file=handoff.bin,addr={HANDOFF_ADDRESS},force-raw=on"]


def run_workload(folder, model, text, status=0, **settings):
    """What workload.c found. Under -icount, the board's clock counts an instruction as 1 ns."""
    options = [*handoff(folder, model, **settings), "-icount", "shift=0"]
    image = built("cortex-m55/tests/firmware/workload.elf")
    done = boot(image, folder, *options, text=text, status=status)
    pairs = [(key, int(number)) for key, number in map(str.split, done.stdout.splitlines())]
    tokens = [number for key, number in pairs if key == "token"]
    return dict(pairs) | {"tokens": tokens, "log": done.stderr}
