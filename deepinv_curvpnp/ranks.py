"""Where a process stands in a torchrun job. It imports no torch, so that the command can ask early."""

import os


def torchrun_rank() -> tuple[int, int]:
    """This process's number, and how many there are. Clusters leave RANK set, so only torchrun's is believed."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
