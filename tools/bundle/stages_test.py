"""Usage: stages_test.py MOCK_CASES. The bundle's run.sh, over mock programs."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

SOURCES = Path(__file__).parent
MOCK_CASES = Path(sys.argv.pop(1)).resolve()

# Notes its tool, drops its options, and runs the rest.
SANITIZER = """
while [[ $1 == --* ]]; do [[ $1 != --tool ]] || echo "$2" >>"$MOCK_FOLDER/tools"; shift 2; done
"$@"
"""


class StagesTest(unittest.TestCase):
    def setUp(self):
        self.root = Path(
            self.enterContext(tempfile.TemporaryDirectory(dir=os.getenv("TEST_TMPDIR")))
        )
        self.bundle = self.root / "bundle"
        self.write("bundle/commit", "abc")
        for name in ("run.sh", "jobs.py", "processes.py", "stages.py"):
            shutil.copy(SOURCES / name, self.bundle)
        self.script("packed/bin/find_device", "echo 'device: mock'")
        self.write("packed/python/opzero.py", "")
        self.write("bundle/gpu_check.py", "import opzero")
        self.write("bundle/bench/compare.py", "")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def script(self, name, text):
        self.write(name, f"#!/bin/bash\n{text}\n").chmod(0o755)

    def program(self, name, suite="Suite", **actions):
        self.script(f"packed/bin/{name}_cuda", f'exec -a "$0" {MOCK_CASES} "$@"')
        with (self.root / f"{name}_cuda.cases").open("a") as cases:
            cases.writelines(f"{suite} {case} {action}\n" for case, action in actions.items())

    def run_bundle(self, *options, status=0):
        with tarfile.open(self.bundle / "programs.tar.xz", "w:xz", preset=0) as archive:
            archive.add(self.root / "packed", ".")
        # So that this machine's own sanitizer is not found.
        for tool in ("bash", "dirname", "realpath"):
            self.script(f"path/{tool}", f'exec {shutil.which(tool)} "$@"')
        variables = {
            "PATH": str(self.root / "path"),
            "OPZERO_PEER_PYTHON": sys.executable,
            "CUDA_HOME": str(self.root / "toolkit"),
            "PYTHONPATH": str(self.root / "packages"),
            "MOCK_FOLDER": str(self.root),
        }
        self.write("journal", "")
        command = [self.bundle / "run.sh", "--processes", "1", *options]
        result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout

    def started(self):
        """The process of each case, in the order in which they started."""
        lines = [line.split() for line in (self.root / "journal").read_text().splitlines()]
        self.assertEqual(len(lines), len(dict(lines)), "a case ran twice")
        return dict(lines)

    def test_the_runtime_and_the_libraries_go_first(self):
        for name in (
            "attention",
            "conformance",
            "fused_ops",
            "operators",
            "products",
            "stress",
            "windows",
        ):
            self.program(name, **{name: "pass"})
        self.program("operators", "SortTest", sort="pass", DISABLED_long="fault")
        self.program("stress", "FaultDeathTest", simulated="fault")
        self.run_bundle("--stages", "cases")
        order = "conformance products fused_ops sort attention operators windows stress"
        self.assertEqual(list(self.started()), order.split())

    def test_cases_are_shared_but_the_runtime_runs_alone(self):
        self.program("conformance", **{f"alone{i}": "pass" for i in range(20)})
        self.program("products", **{f"shared{i}": "pass" for i in range(20)})
        report = self.run_bundle("--stages", "cases", "--processes", "16")
        processes = list(self.started().values())
        self.assertEqual((len(set(processes[:20])), len(set(processes[20:]))), (1, 3))
        self.assertIn("products: 20 passed", report)

    def test_the_rest_start_again_after_a_fault_a_crash_or_a_hang(self):
        self.program(
            "products", a="fault", b="pass", c="crash", d="skip", e="hang", f="exit", g="pass"
        )
        self.program("windows", h="pass")
        report = self.run_bundle("--stages", "cases", "--hang", "3", status=1)
        self.assertEqual("".join(self.started()), "abcdefgh")
        self.assertIn("products: 4 failed, 2 passed, 1 skipped", report)
        for line in (
            "a failed",
            "c ended by signal 9",
            "e printed nothing",
            "f ended with status 0",
        ):
            self.assertIn(f"products/Suite.{line}", report)
        self.assertIn("the device is lost", report)

    def test_a_stage_that_runs_out_of_time_fails_and_leaves_no_process(self):
        self.program("products", a="pass", b="hang", c="pass")
        self.program("windows", d="pass")
        report = self.run_bundle("--stages", "cases", "--limit", "3", status=1)
        self.assertIn("products: 2 out of time, 1 passed\nwindows: 1 out of time", report)
        self.assertFalse(Path("/proc", self.started()["b"]).exists())

    def test_a_program_that_cannot_start_fails(self):
        self.program("products", a="pass")
        self.script("packed/bin/windows_cuda", "exit 127")
        self.assertIn("windows did not list", self.run_bundle("--stages", "cases", status=1))
        self.script("packed/bin/windows_cuda", "[[ $1 == *list* ]] && printf 'A.\\n  b\\n  c\\n'")
        self.assertIn("windows: 2 failed", self.run_bundle("--stages", "cases", status=1))

    def test_cases_can_be_chosen(self):
        self.program("products", a="pass", b="fault")
        self.program("windows", c="pass", d="skip")
        self.assertNotIn("## python", self.run_bundle("--cases", "*.a", "windows/*"))
        self.assertEqual("".join(self.started()), "acd")
        for pattern in ("nothing", "*.d"):
            self.assertIn("no case passed", self.run_bundle("--cases", pattern, status=1))

    def test_the_report_the_logs_and_the_kernels_are_kept(self):
        self.program("products", a="pass")
        self.write("bundle/gpu_check.py", "import os; os.makedirs(os.environ['OPZERO_CACHE_DIR'])")
        out = self.root / "out"
        self.run_bundle("--out", out)
        report = self.run_bundle("--out", out, "--stages", "benchmarks")
        self.assertEqual((out / "report.txt").read_text(), report)
        self.assertIn("[       OK ] Suite.a", (out / "logs/cases/001-products.log").read_text())
        self.assertTrue((out / "kernels").is_dir())

    def test_the_sanitizer_sees_every_program_and_starts_no_idle_process(self):
        self.script("toolkit/bin/compute-sanitizer", SANITIZER)
        self.program("operators", ManyBlocksAndThreads="pass", other="fault")
        self.program("attention", RowsAroundATile="pass")
        self.program("products", another="fault")
        report = self.run_bundle("--stages", "sanitizer", "--processes", "16")
        tools = sorted((self.root / "tools").read_text().split())
        self.assertEqual(tools, ["memcheck"] * 2 + ["racecheck"] * 2)
        self.assertIn("racecheck-attention: 1 passed", report)
        # A race fails no case.
        self.script("toolkit/bin/compute-sanitizer", SANITIZER + "[[ $1 == */find_device ]]")
        report = self.run_bundle("--stages", "sanitizer", status=1)
        self.assertIn("racecheck-attention ended with status 1", report)

    def test_a_sanitizer_that_is_missing_or_refuses_the_device_is_skipped(self):
        self.program("operators", ManyBlocksAndThreads="pass")
        self.assertIn("passed: cases, python, benchmarks; skipped: sanitizer", self.run_bundle())
        self.script(
            "toolkit/bin/compute-sanitizer", "echo '==== Error: Device not supported.'; exit 1"
        )
        self.assertIn("sanitizer skipped", self.run_bundle("--stages", "sanitizer", status=3))
        self.script("toolkit/bin/compute-sanitizer", "echo '==== Invalid read'; exit 1")
        self.assertIn("sanitizer failed", self.run_bundle("--stages", "sanitizer", status=1))

    def test_the_python_check_passes_fails_or_is_skipped(self):
        for code, status, verdict in ((0, 0, "passed"), (77, 3, "skipped"), (2, 1, "failed")):
            self.write("bundle/gpu_check.py", f"import opzero; raise SystemExit({code})")
            self.assertIn(f"python {verdict}", self.run_bundle("--stages", "python", status=status))

    def test_the_models_need_transformers_and_may_run_out_of_time(self):
        script = "bundle/bench/compiled_models.py"
        self.write(script, "import opzero, sys; print(*sys.argv[-2:])")
        self.assertIn("need the transformers", self.run_bundle("--stages", "models", status=3))
        self.write("packages/transformers.py", "")
        self.assertIn("opzero Inductor\nmodels passed", self.run_bundle("--stages", "models"))
        self.program("products", a="pass")
        self.assertIn("--sides opzero\nmodels passed", self.run_bundle())
        self.write(script, "raise SystemExit(1)")
        self.assertIn("models failed", self.run_bundle("--stages", "models", status=1))
        self.write(script, "import time; print('| first |'); time.sleep(60)")
        report = self.run_bundle("--stages", "models", "--limit", "2", status=3)
        self.assertIn("| first |\nout of time\nmodels skipped", report)

    def test_the_rows_run_when_they_are_named(self):
        self.program("products", a="pass")
        self.write("bundle/rows/opinfo.py", "import opzero, sys; sys.exit(sys.argv[1])")
        self.assertNotIn("## rows", self.run_bundle())
        self.assertIn("cuda\nrows failed", self.run_bundle("--stages", "rows", status=1))

    def test_pytorch_gets_its_own_libraries(self):
        for folder in ("toolkit/lib64", "packages/nvidia/cu13/lib"):
            self.write(f"{folder}/libcublasLt.so.13", "")
        self.script("packed/bin/find_device", 'echo "programs: $LD_LIBRARY_PATH"')
        self.write(
            "bundle/bench/compare.py", "import os; print('torch:', os.environ['LD_LIBRARY_PATH'])"
        )
        report = self.run_bundle("--stages", "benchmarks")
        self.assertIn(f"programs: {self.root}/toolkit/lib64\n", report)
        self.assertIn(f"torch: {self.root}/packages/nvidia/cu13/lib\n", report)

    def test_without_a_device_nothing_runs(self):
        self.program("products", a="pass")
        self.script("packed/bin/find_device", "exit 1")
        self.run_bundle(status=3)
        self.assertEqual(self.started(), {})


if __name__ == "__main__":
    unittest.main()
