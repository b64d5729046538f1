"""The names that `torch.multiprocessing` takes over from Python."""

import pytest

from testing.oracle import agree, submodule

NAMES = """Array AuthenticationError Barrier BoundedSemaphore BufferTooShort Condition JoinableQueue Lock Manager Pipe
    ProcessError Queue RLock RawArray RawValue Semaphore SimpleQueue TimeoutError Value allow_connection_pickling
    cpu_count current_process freeze_support get_all_start_methods get_logger get_start_method log_to_stderr
    parent_process set_executable set_forkserver_preload set_start_method""".split()


@pytest.mark.parametrize("name", NAMES)
def test_name_is_the_same_object_as_in_pytorch(name):
    agree(lambda torch: getattr(submodule(torch, "multiprocessing"), name))
