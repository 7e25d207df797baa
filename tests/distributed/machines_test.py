"""Two ranks on each of two machines, which are namespaces joined by a veth pair. It needs root."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from launch import TORCHRUN

HERE = Path(__file__).parent
LINK, ADDRESSES, PORT = "cable", ["10.0.0.1", "10.0.0.2"], 29500
RANKS_EACH = 2
RANKS = range(2 * RANKS_EACH)
# Seconds. An error takes a moment more to pass torch_npu's watchdog and end the process.
EXEC_TIMEOUT, LOCAL_DEATH_NOTICED, TO_END, PATIENCE = 20, 10, 5, 600


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class Machine:
    """Has its own network, name and shared memory, which end with its last process."""

    def __init__(self, name, cleanup):
        self.cleanup = cleanup
        mounts = "mount -t sysfs sys /sys && mount -t tmpfs shm /dev/shm"
        set_up = f"hostname {name} && {mounts} && echo && exec cat"
        self.holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--ipc", "--mount", "sh", "-c", set_up],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        cleanup.enter_context(self.holder)
        assert self.holder.stdout.readline(), "namespaces need root"
        self.enter = ["nsenter", f"--target={self.holder.pid}", "-n", "-u", "-i", "-m", "--wd=."]

    def run(self, command):
        return subprocess.check_output(self.enter + command.split(), text=True)

    def start(self, command, settings, **options):
        settings = settings | {"HCCL_SOCKET_IFNAME": LINK, "OPZERO_DEVICES": RANKS_EACH}
        env = os.environ | {name: str(value) for name, value in settings.items()}
        process = subprocess.Popen(self.enter + command, env=env, **options)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.terminate)
        return process

    def bytes_received(self):
        return int(re.search(rf"{LINK}: *(\d+)", self.run("cat /proc/net/dev"))[1])


@pytest.fixture
def machines():
    with ExitStack() as cleanup:
        pair = near, far = Machine("near", cleanup), Machine("far", cleanup)
        near.run(f"ip link add {LINK} type veth peer name {LINK} netns {far.holder.pid}")
        for machine, address in zip(pair, ADDRESSES, strict=True):
            machine.run(f"ip address add {address}/24 dev {LINK}")
            machine.run(f"ip link set {LINK} up")
            machine.run("ip link set lo up")
        wait_until(lambda: all("state UP" in machine.run("ip link") for machine in pair))
        yield pair
        # PyTorch's OpenMP leaves its own file when a process is killed.
        assert [machine.run("ls -A --ignore=__KMP_* /dev/shm") for machine in pair] == ["", ""]


class Rank:
    """Started without torchrun, which would end the survivors before they could notice."""

    def __init__(self, rank, machines, folder):
        self.begun, self.log = folder / f"{rank}.begun", folder / f"{rank}.log"
        settings = {
            "RANK": rank,
            "LOCAL_RANK": rank % RANKS_EACH,
            "WORLD_SIZE": len(RANKS),
            "MASTER_ADDR": ADDRESSES[0],
            "MASTER_PORT": PORT,
            "HCCL_EXEC_TIMEOUT": EXEC_TIMEOUT,
        }
        command = [sys.executable, HERE / "until_it_fails.py", self.begun]
        with self.log.open("w") as log:
            self.process = machines[rank // RANKS_EACH].start(command, settings, stderr=log)

    def has_begun(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.begun.exists()

    def expect_error(self, lost, since, within):
        status = self.process.wait(since + within + TO_END - time.monotonic())
        text = self.log.read_text()
        naming = re.search(rf".*\branks? ({'|'.join(map(str, lost))})\b.*", text)
        assert status != 0 and naming and "a wrong sum" not in text, text
        print(f"{self.log.stem} ended within {time.monotonic() - since:.1f} s: {naming[0]}")


@pytest.fixture
def ranks(machines, tmp_path):
    started = [Rank(rank, machines, tmp_path) for rank in RANKS]
    wait_until(lambda: all(rank.has_begun() for rank in started))
    return started


def test_every_case_passes_over_the_link(machines):
    job = [
        "--nnodes=2",
        f"--nproc-per-node={RANKS_EACH}",
        f"--master-addr={ADDRESSES[0]}",
        f"--master-port={PORT}",
        *["-m", "pytest", "-p", "no:cacheprovider", "-qx"],
        HERE / "training_test.py",
        HERE / "collectives_test.py",
    ]
    launchers = [
        machine.start([*TORCHRUN, f"--node-rank={node}", *job], {})
        for node, machine in enumerate(machines)
    ]
    assert [launcher.wait(PATIENCE) for launcher in launchers] == [0, 0]
    # The large cases alone move more. Less means that the data found another way.
    assert min(machine.bytes_received() for machine in machines) > 16 << 20


# Rank 0 made the root info.
@pytest.mark.parametrize("victim", [0, 3])
def test_the_others_name_a_rank_that_is_killed(ranks, victim):
    ranks[victim].process.kill()
    killed, neighbour = time.monotonic(), victim ^ 1
    ranks[neighbour].expect_error([victim], killed, LOCAL_DEATH_NOTICED)
    for rank in set(RANKS) - {victim, neighbour}:
        ranks[rank].expect_error([victim], killed, EXEC_TIMEOUT)


def test_each_side_of_a_cut_link_names_a_rank_of_the_other(machines, ranks):
    machines[1].run(f"ip link set {LINK} down")
    cut = time.monotonic()
    for rank in RANKS:
        beyond = RANKS[RANKS_EACH:] if rank < RANKS_EACH else RANKS[:RANKS_EACH]
        ranks[rank].expect_error(beyond, cut, EXEC_TIMEOUT)
