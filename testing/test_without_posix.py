"""One process imports, trains and saves on a system that lacks what Windows lacks."""
# pylint: disable=missing-function-docstring

from testing.processes import run_script

# JAX and NumPy have builds of their own for Windows, so they load first.
_WITHOUT_POSIX = """
import ctypes, mmap, multiprocessing.reduction, os, platform, signal, socket, sys
import jax, numpy, scipy.linalg, scipy.special, threadpoolctl

def remove(module, *prefixes):
    for name in [name for name in vars(module) if name.startswith(prefixes)]:
        delattr(module, name)

sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"]))
remove(os, "chown", "fchown", "fork", "getegid", "geteuid", "getgid", "getpgid", "getuid", "killpg", "memfd_create",
       "posix_", "pread", "pwrite", "register_at_fork", "sched_", "setsid", "statvfs", "sysconf", "uname", "WNOHANG")
remove(signal, "SIGALRM", "SIGCHLD", "SIGHUP", "SIGKILL", "SIGPIPE", "SIGQUIT", "SIGURG", "SIGUSR", "alarm",
       "pthread_", "setitimer")
remove(mmap, "MADV_", "MAP_", "PROT_")
remove(socket, "AF_UNIX", "MSG_DONTWAIT", "SCM_RIGHTS", "SO_REUSEPORT")
remove(multiprocessing.reduction, "DupFd")
platform.libc_ver = lambda: ("", "")
ctypes.CDLL.__init__ = lambda self, name, *rest, load=ctypes.CDLL.__init__, **options: load(
    self, os.fspath(name), *rest, **options)  # None, the program itself, is refused
"""

_PROGRAM = """
import importlib, pkgutil
import torchshim as torch
import torchshim.cli, torchshim.distributed, torchshim.multiprocessing, torchshim.nn.parallel
from torchshim.utils.data import DataLoader, TensorDataset

for found in pkgutil.walk_packages(torch.distributed.__path__, "torchshim.distributed."):
    importlib.import_module(found.name)
assert not torch.distributed.is_initialized()

torch.manual_seed(0)
inputs, model = torch.randn(32, 2), torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
loader = DataLoader(TensorDataset(inputs, inputs @ torch.tensor([[2.0], [-3.0]])), batch_size=8, shuffle=True)
path = os.path.join(os.path.dirname(__file__), "model.pt")
for _ in range(10):
    for batch, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(batch), targets).backward()
        optimizer.step()
    torch.save(model.state_dict(), path)
for mapped in (False, True):
    print(torch.load(path, mmap=mapped)["weight"].round(decimals=2).tolist())

# transformers reads the addresses of a model's weights.
address = eval("model.weight.data_ptr()", {"__name__": "transformers", "model": model})
model(inputs)
print(address == model.weight.data_ptr())

try:
    multiprocessing.reduction.ForkingPickler.dumps(inputs)
except NotImplementedError as error:
    print("num_workers=0" in str(error))
"""


def test_one_process_trains_and_saves(tmp_path):
    # The disk cache asks for its folder's owner by `os.name`, which cannot be changed under pathlib.
    done = run_script(tmp_path, _WITHOUT_POSIX + _PROGRAM, aliased=False, TORCHSHIM_CACHE_DIR="",
                      TORCHSHIM_EXECUTOR="compile")
    assert done.stdout.splitlines() == ["[[2.0, -3.0]]", "[[2.0, -3.0]]", "True", "True"]
