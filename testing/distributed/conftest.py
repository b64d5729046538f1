"""Under mpirun only the tests in `ranks` run: the others start jobs of their own."""

from pathlib import Path

from torchshim._ranks.environment import mpi_place

collect_ignore = [path.name for path in Path(__file__).parent.glob("test_*.py")] if mpi_place() else []
