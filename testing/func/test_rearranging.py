"""`rearrange`, and looking into a mapped call."""

import pytest

from testing.oracle import agree, agree_with_gradients, fail_alike


@pytest.mark.parametrize("pattern, lengths", [
    ("b h w c -> b c h w", {}), ("b h w c -> (b h) (c w)", {}), ("b (h p) (w q) c -> b h w (c p q)", {"p": 2, "q": 3}),
    ("b ... c -> c ... b", {}), ("b ... -> (...) 1 b ()", {}), ("b h w c ... -> ... (b h w c)", {"b": 2})])
def test_patterns(pattern, lengths):
    agree_with_gradients(lambda torch, x: (torch.func.rearrange(x, pattern, **lengths),
                                           torch.func.rearrange(list(x), pattern, **lengths)), (2, 4, 6, 3))


def test_an_axis_of_one_is_dropped():
    agree_with_gradients(lambda torch, x: torch.func.rearrange(x, "a 1 () b -> b a"), (2, 1, 1, 3))


@pytest.mark.parametrize("pattern, lengths", [
    ("a b", {}), ("a b -> a", {}), ("a a -> a a", {}), ("a b c -> a b c", {}), ("((a)) b -> a b", {}),
    ("a 2 -> a 2", {}), ("(...) b -> ... b", {}), ("a b -> b a", {"c": 1})])
def test_bad_patterns(pattern, lengths):
    fail_alike(lambda torch: torch.func.rearrange(torch.ones(4, 6), pattern, **lengths))


def test_unwrapping_shows_all_examples():
    def program(torch):
        seen = []

        def look(x):
            seen.append(torch.func.debug_unwrap(x * 2))
            return x

        torch.vmap(torch.vmap(look))(torch.randn(2, 3, 4))
        return seen, torch.func.debug_unwrap(torch.ones(2))

    agree(program)
