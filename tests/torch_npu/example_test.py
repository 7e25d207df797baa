import subprocess
import sys

import printing


def test_the_readmes_script_learns_and_prints_no_warning():
    run = subprocess.run([sys.executable, "examples/train.py"], capture_output=True, text=True)
    assert (run.returncode, printing.before_exit(run.stderr)) == (0, "")
    share, rest = run.stdout.split("%")
    assert int(share) >= 95
    assert rest.startswith(" right on Ascend950")
