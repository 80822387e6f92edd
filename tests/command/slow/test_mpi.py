"""Open MPI jobs on the CPU device."""

from sandbox import EngineSandbox

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", "4"]
JOB = """
from mpi4py import MPI
last = work.last_value(512 if MPI.COMM_WORLD.rank % 2 else 1024)
values = MPI.COMM_WORLD.gather(last)
if values:
    print(*values)
"""


class Mpi(EngineSandbox):
    def check_merged(self, pattern):
        self.assertEqual(self.out, "1.0 nan 1.0 nan\n", self.err)
        reports = list(self.root.glob(pattern))
        self.assertEqual(len(reports), 4)
        self.assertEqual(self.gpucheck("report", "--fail-on=warning", "--json=all.json", *reports), 1)
        self.assertRegex(self.out, r"warning\[uninit-download\] at \S*device_work.cpp:\d+, 2 times on ranks 1, 3\n")
        self.assertEqual(len(self.saved("all.json")["findings"]), 1)
        self.assertEqual(self.saved("all.json")["coverage"]["ranks"], [0, 1, 2, 3])

    def test_gpucheck_outside(self):
        self.assertEqual(self.gpucheck("--json=r.%q{OMPI_COMM_WORLD_RANK}.json", *MPIRUN, *self.program(JOB)), 0)
        self.assertIn("2 times on ranks 1, 3\n", self.err)
        self.check_merged("r.[0-3].json")

    def test_gpucheck_inside(self):
        self.assertEqual(self.execute(*MPIRUN, self.command, "--json=r.%p.json", *self.program(JOB)), 0)
        self.check_merged("r.*.json")

    def test_an_aborted_job_keeps_its_finding(self):
        job = (
            "from mpi4py import MPI\nif MPI.COMM_WORLD.rank == 2:\n    work.accumulate()\n    MPI.COMM_WORLD.Abort(3)\n"
        )
        program = self.program(job + "MPI.COMM_WORLD.Barrier()")
        self.assertEqual(self.execute(*MPIRUN, self.command, "--json=r.%q{PMIX_RANK}.json", *program), 3)
        self.assertEqual(self.gpucheck("report", *self.root.glob("r.*.json")), 1)
        self.assertIn("on rank 2\n", self.out)
