"""A compilation's holes in the heap are set aside, and given back for the next one."""

import pytest

from testing.processes import run_script
from torchshim._engine.backends.cpu import holes

pytestmark = pytest.mark.skipif(not holes._library(), reason="the allocator is not glibc's, or the user has tuned it")


def test_small_holes_are_taken_until_the_next_compilation(tmp_path):
    """In a process of its own: after an allocation has failed, glibc moves a thread off the main heap."""
    run_script(tmp_path, """
        import random
        from torchshim._engine.backends.cpu import holes

        library = holes._library()

        def free_bytes():
            usage = library.mallinfo2()
            return usage.fordblks - usage.keepcost

        draw = random.Random(0)
        sizes = [draw.randrange(4_000, 40_000) for _ in range(10_000)]
        blocks = [library.malloc(size) for size in sizes]
        for block in blocks[::2]:
            library.free(block)
        before = free_bytes()
        holes.plug()
        plugged = free_bytes()
        holes.unplug()
        assert min(before, free_bytes()) - plugged > 0.8 * sum(sizes[::2])
    """, aliased=False)
