import os
import resource


def with_room_for(file_bytes):
    """Arguments for subprocess.run, under which no file can grow past this size."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes)),
        "env": os.environ | {"LLVM_PROFILE_FILE": os.devnull},  # Coverage would not fit either.
    }
