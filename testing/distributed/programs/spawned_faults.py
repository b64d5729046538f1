"""Prints what `torch.multiprocessing` reports about processes that end in several ways. It also runs on PyTorch."""

import os
import pickle
import sys
import time

import torch.multiprocessing as mp


def work(index, how):
    """Process 1 ends as it is told to, while process 0 is busy."""
    if how == "well":
        return
    if index == 0:
        time.sleep(600)
    if how == "raise":
        raise KeyError("no such sample")
    if how == "exit":
        sys.exit(3)
    os.kill(os.getpid(), 9)


def main():
    """Try each way."""
    for how in ("well", "raise", "exit", "kill"):
        context = mp.start_processes(work, (how,), 2, join=False, start_method="fork")
        assert isinstance(context, mp.ProcessContext) and len(context.pids()) == 2
        try:
            while not context.join():
                pass
            print("result:", how, context.join(0))
        except (mp.ProcessRaisedException, mp.ProcessExitedException) as caught:
            error = pickle.loads(pickle.dumps(caught))
            print("result:", type(error).__name__, error.error_index, "no such sample" in str(error),
                  getattr(error, "exit_code", None), getattr(error, "signal_name", None),
                  any(process.is_alive() for process in context.processes))
    mp.set_sharing_strategy("file_system")
    print("result:", mp.get_sharing_strategy(), sorted(mp.get_all_sharing_strategies()))


if __name__ == "__main__":
    main()
