"""`torch.testing.FileCheck`."""

import itertools

import pytest

from testing.oracle import agree

TEXTS = ["a\nb", "a b\nb", "b a", "a\n\nb", "a a", "aaa b", "a x a b", "b\na x", "a b x a", ""]
CHECKS = [("check", "a"), ("check", "b"), ("check_not", "x"), ("check_next", "b"), ("check_same", "b"),
          ("check_dag", "a"), ("check_dag", "b"), ("check_count", "a", 2), ("check_count", "a", 1, True)]


def passes(checker, *texts):
    try:
        checker.run(*texts)
    except RuntimeError:
        return False
    return True


@pytest.mark.parametrize("first", CHECKS, ids=str)
def test_every_three_checks_agree(first):
    def program(torch):
        verdicts = {}
        for rest in itertools.product([*CHECKS[1:7:2], ("check_regex", "a+ ?b")], CHECKS):
            checker = torch.testing.FileCheck()
            for name, *arguments in (first, *rest[::-1]):
                getattr(checker, name)(*arguments)
            verdicts[rest] = [text for text in TEXTS if passes(checker, text)]
        return verdicts

    agree(program)


@pytest.mark.parametrize("conditions", ["# CHECK: a\n# CHECK-NEXT: b", "# CHECK-COUNT-2: a\n# CHECK-NOT: b",
                                        "# CHECK-COUNT-EXACTLY-1: a", "no condition"])
def test_conditions_in_a_text(conditions):
    agree(lambda torch: [passes(torch.FileCheck(), conditions, text) for text in TEXTS])
