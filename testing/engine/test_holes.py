"""A compilation's holes in the heap are set aside, and given back for the next one."""

import random

import pytest

from torchshim._engine.backends.cpu import holes

library = holes._library()
pytestmark = pytest.mark.skipif(library is None, reason="the allocator is not glibc's, or the user has tuned it")


def free_bytes():
    usage = library.mallinfo2()
    return usage.fordblks - usage.keepcost


def test_small_holes_are_taken_until_the_next_compilation():
    holes.unplug()
    draw = random.Random(0)
    sizes = [draw.randrange(4_000, 40_000) for _ in range(10_000)]
    blocks = [library.malloc(size) for size in sizes]
    for block in blocks[::2]:
        library.free(block)
    before = free_bytes()
    holes.plug()
    plugged = free_bytes()
    holes.unplug()
    again = free_bytes()
    for block in blocks[1::2]:
        library.free(block)
    assert min(before, again) - plugged > 0.8 * sum(sizes[::2])
