"""Drawing a program that runs at several sizes. Its text calls them `n` and `m`."""

import math

import torch as pytorch

from testing.programs import vocabulary
from testing.programs.generator import Draft
from testing.programs.program import names_for

# The first round has sizes that nothing else has, so that a length of an axis tells where it came from.
FIRST_SIZES = ((11, 13), (23, 19), (37, 29), (101, 43), (211, 11))
ELEMENTS = (1 << 9, 1 << 12, 1 << 15, 1 << 17)


class ChangingDraft(Draft):
    """Each step is drawn at the first sizes, and kept if PyTorch also takes it at all the others."""

    weights = vocabulary.CHANGING_WEIGHTS

    def __init__(self, seed):
        super().__init__(seed)
        rng = self.rng
        first, two = rng.choice(FIRST_SIZES), rng.random() < 0.5
        self.axes = first[:1 + two]
        self.limit, self.differentiated = max(rng.choice(ELEMENTS), 4 * math.prod(self.axes)), rng.random() < 0.6
        self.non_finite = rng.random() < 0.3
        self.shape = [*self.axes, *self.thinned(rng.choices([2, 3, 4, 8, 16, 33], k=rng.randint(1 - two, 3 - two)))]
        while math.prod(self.shape) > self.limit:
            self.shape.pop()
        self.rounds = tuple(zip(self.course(first[0]), self.course(first[1])))
        self.rounds += ((min(first) + 1,) * 2,) * two  # the two sizes coincide

    def course(self, first):
        """A size that grows, shrinks, fills a capacity exactly, passes it, and meets a size that is fixed."""
        capacity = 1 << first.bit_length()
        later = [self.rng.randint(4, first), capacity, capacity + self.rng.choice([-1, -1, 1]),
                 self.rng.choice([size for size in (*self.shape, 4) if size >= 3])]
        return first, first + 2 * self.rng.randint(1, 3), *self.rng.sample(later, len(later))

    def first_shape(self):
        return self.rng.sample(self.shape, len(self.shape))

    def spelt(self, size):
        """The source of a length. One that may change is taken from a tensor that has it."""
        if size in self.axes:
            return "nm"[self.axes.index(size)]
        found = [f"{name}.shape[{tensor.shape.index(size)}]" for name, tensor in self.tensors.items()
                 if size in tensor.shape and size > 4]
        return found[0] if found else str(size)

    def array(self, shape, template):
        source = super().array(shape, template.replace("{shape}", f"({''.join(f'{self.spelt(n)}, ' for n in shape)})"))
        if self.non_finite and "integers" not in source and self.rng.random() < 0.6:
            return f"edged({source}, {self.rng.choice(['nan', 'inf', '-inf'])!r})"
        return source

    def arguments(self, shape):
        found = super().arguments(shape)
        size, few = self.spelt(found["size"]), min(found["size"], 3)
        return {**found, "size": size, "rows": self.rng.sample(range(few), few),
                "index": self.rng.choice([self.rng.randrange(few), f"{size} - 1", f"{size} // 2"])}

    def operands(self, family, fields):
        found = super().operands(family, fields)
        x = self.tensors[found["x"]]
        for field in fields & {"taps", "filters"}:
            shape = (4, x.shape[-2], 3) if field == "taps" else (4, 1, 3, 3)
            found[field] = self.input(shape, vocabulary.INPUTS[0], f".to({x.dtype})")
        return found

    def try_everywhere(self):
        """Raise unless the lines so far run at all sizes."""
        for sizes in self.rounds[1:]:
            names = names_for(pytorch, sizes)
            for line in self.lines:
                exec(line.source, names)  # pylint: disable=exec-used
                most = max(8 * self.limit, names["v0"].numel())  # or no step could follow a large first input
                if not all(0 < names[name].numel() <= most for name in self.tensors if name in names):
                    raise ValueError("a result is empty or too large")

    def step(self):
        super().step()
        self.try_everywhere()

    def backward(self):
        gradients = super().backward()
        try:
            self.try_everywhere()
        except RuntimeError:  # at other sizes, a write has changed what the pass needs
            self.lines.pop()
            return []
        return gradients


def generate(seed):
    """The program of a seed."""
    return ChangingDraft(seed).program()
