"""What a script that uses torch_npu has printed."""

import re

# At exit torch_npu frees its logger and then wakes its queues' threads, which read the freed level.
# Depending on the heap, they then print their debugging lines.
AFTER_EXIT = re.compile(r"^[VI]\d{4} .*/NPUQueue\.cpp:\d+\] .*\n", re.MULTILINE)


def before_exit(stderr: str) -> str:
    return AFTER_EXIT.sub("", stderr)
