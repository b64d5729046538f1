"""The relay for a job's control messages."""

import threading
import time

from torchshim.distributed._control.hub import LEFT, POST, READY, Hub
from torchshim.distributed._control.sockets import Connection


class SlowHub(Hub):
    """Dawdles between telling one rank that all have joined and telling the next."""

    def _tell(self, ranks, *message):
        for rank in list(ranks):
            super()._tell([rank], *message)
            time.sleep(0.3 * (message[0] == READY))


def test_a_quick_ranks_message_does_not_overtake_the_start_signal():
    hub, heard = SlowHub("127.0.0.1", 2), {}

    def take_part(rank):
        connection = Connection.to("127.0.0.1", hub.port, 60)
        connection.send([hub.token.encode(), b"%d" % rank])
        first = connection.receive()[0]
        connection.send([POST, b"%d" % (1 - rank), b"hello"])
        heard[rank] = [first, connection.receive()[0]]
        both_done.wait(60)
        connection.send([LEFT])
        connection.close()

    both_done = threading.Barrier(2)
    threads = [threading.Thread(target=take_part, args=(rank,), daemon=True) for rank in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert heard == {0: [READY, POST], 1: [READY, POST]}
