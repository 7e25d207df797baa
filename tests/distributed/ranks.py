"""Where this process stands among those that torchrun started."""

import os

RANK = int(os.environ["RANK"])
SIZE = int(os.environ["WORLD_SIZE"])
RANKS = range(SIZE)
LAST = SIZE - 1
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
