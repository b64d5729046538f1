"""A rank of PyTorch's own torchrun. It uses that launcher's store, and joins the job."""

import os
import threading
from datetime import timedelta

import torchshim as torch
import torchshim.distributed as dist

RANK = int(os.environ["RANK"])


def use(store):
    """Every operation of a store."""
    store.multi_set(["a", "b"], ["one", b"\xff\0" * 100_000])
    store.append("a", " more")
    threading.Timer(0.05, store.queue_push, ("queue", "late")).start()
    found = [store.queue_pop("queue"), store.queue_len("queue"), store.multi_get(["a", "b"]), store.add("n", -5),
             store.compare_set("a", "other", "two"), store.compare_set("a", "one more", "two"), store.check(["z"]),
             store.delete_key("b"), store.delete_key("b"), sorted(set(store.list_keys()) - {"queue"})]
    for call in (lambda: store.wait(["never"], timedelta(seconds=0.05)), lambda: store.queue_pop("queue", False)):
        try:
            call()
        except dist.DistStoreError as error:
            found.append(type(error))
    return [*found, store.get("a")]


def total():
    """Join the job, and sum over it."""
    dist.init_process_group("gloo")
    dist.all_reduce(found := torch.tensor(RANK + 1))
    dist.destroy_process_group()
    return found.item()


if __name__ == "__main__":
    AGENT = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), is_master=RANK == 0)
    assert use(dist.PrefixStore(str(RANK), AGENT)) == use(dist.HashStore())
    os.environ["TORCHELASTIC_RESTART_COUNT"] = str(RANK)  # as on hosts that were restarted for different reasons
    TOTALS = [total(), total()]
    os.environ.update(TORCHELASTIC_RESTART_COUNT="0", MASTER_PORT="12355")  # as scripts do, where no agent listens
    os.write(1, f"totals {[*TOTALS, total()]}\n".encode())
