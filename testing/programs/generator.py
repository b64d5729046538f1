"""Drawing a program from a seed. Each line is tried on PyTorch, which gives the shapes and refuses bad lines."""

import math
import random
import string

import torch as pytorch

from testing.programs import vocabulary
from testing.programs.program import Line, Program, names_for

SIZES = (2, 2, 2, 3, 4, 4, 5, 7, 8, 8, 9, 16, 17, 32, 33, 64, 96, 128, 512, 768, 1024)
# XLA vectorises, splits among threads and calls libraries only from some size on.
ELEMENTS = (1 << 7, 1 << 12, 1 << 15, 1 << 15, 1 << 17, 1 << 17, 1 << 19, 1 << 21)
MAX_RANK = 8


class Draft:
    """A program that is being written, with the tensors that PyTorch has made of it so far."""

    weights, rounds = vocabulary.WEIGHTS, ((),)

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.limit, self.differentiated = self.rng.choice(ELEMENTS), self.rng.random() < 0.4
        self.lines, self.tensors, self.read = [], {}, set()
        self.rounded = set()  # the addresses of the storages whose bits are not fixed

    def address(self, name):
        """What a tensor has in common with its views."""
        return self.tensors[name].untyped_storage().data_ptr()

    def execute(self, source):
        """Run a statement, and return the names as it leaves them."""
        names = {**names_for(pytorch, self.rounds[0]), **self.tensors}
        exec(source, names)  # pylint: disable=exec-used
        return names

    def define(self, expression, exact=True):
        """Add a line that names a new tensor."""
        name = f"v{len(self.tensors)}"
        tensor = self.execute(f"{name} = {expression}")[name]
        if not 0 < tensor.numel() <= 2 * self.limit or tensor.dim() > MAX_RANK:
            raise ValueError("the result is empty or too large")
        self.tensors[name] = tensor
        self.lines.append(Line(f"{name} = {expression}", exact))
        if not exact:
            self.rounded.add(self.address(name))
        return name

    def array(self, shape, template):
        """The source of an array of random numbers."""
        return template.format(rng=f"np.random.default_rng({self.rng.randrange(1000)})", shape=tuple(shape))

    def input(self, shape, template=None, suffix=""):
        """Add a tensor of random numbers."""
        array = self.array(shape, template or self.rng.choice(vocabulary.INPUTS))
        taped = self.differentiated and "integers" not in array and self.rng.random() < 0.8
        return self.define(f"torch.tensor({array}){suffix}{'.requires_grad_()' * taped}")

    def grown(self, shape):
        """A shape with most of its dimensions of one element made longer, within the limit."""
        shape = list(shape)
        for dim in self.rng.sample(range(len(shape)), len(shape)):
            room = self.limit // (math.prod(shape) << min(shape.count(1) - 1, 4)) if shape[dim] == 1 else 0
            fitting = [size for size in SIZES if size <= room]
            if fitting:
                shape[dim] = self.rng.choice(fitting[-3:] if shape.count(1) <= 2 else fitting[:12])
        return shape

    def thinned(self, shape):
        """A shape that broadcasts to this one."""
        return [1 if self.rng.random() < 0.2 else size for size in shape]

    def partner(self, x):
        """A tensor that broadcasts with `x`: an earlier one, or a new one that is long where `x` is not."""
        shape = self.tensors[x].shape

        def fits(other):
            sizes = list(zip(reversed(shape), reversed(other.shape)))
            return all(a == b or 1 in (a, b) for a, b in sizes) and math.prod(
                pytorch.broadcast_shapes(shape, other.shape)) <= 2 * self.limit

        if self.rng.random() < 0.5:
            return self.rng.choice([name for name, other in self.tensors.items() if fits(other)])
        return self.input(self.thinned(self.grown(shape))[self.rng.choice([0, 0, 0, 1]):])

    def definite(self, batch, size):
        """A batch of well-conditioned positive definite matrices."""
        root = self.input((batch, size, size), vocabulary.INPUTS[0])
        self.read.add(root)
        return self.define(f"{root} @ {root}.mT / {size} + 2 * torch.eye({size})", exact=False)

    def crossed(self):
        """Two large inputs, each with one element along a dimension where the other has several."""
        if self.limit < ELEMENTS[-2]:
            raise ValueError("the program is a small one")
        rows, terms, width = (self.rng.choice(sizes) for sizes in ([2, 3, 4, 8], [2, 3, 4, 8, 9], [33, 64, 96, 768]))
        length = self.rng.randint(self.limit, 2 * self.limit) // (rows * terms * width)
        shapes = self.rng.sample([(1, terms, length, width), (rows, terms, 1, width)], 2)
        return [self.input(shape, vocabulary.INPUTS[0]) for shape in shapes]

    def operands(self, family, fields):
        """The tensors for a template. Recent ones are preferred, so that chains form."""
        if family is vocabulary.CROSSINGS:
            return dict(zip("xy", self.crossed()))
        if family is vocabulary.FACTORISATIONS:
            size = self.rng.choice([4, 16, 32])
            return {field: self.definite(min(128, max(1, self.limit // size ** 2)), size) for field in "xy"}
        x = list(self.tensors)[-min(len(self.tensors), 1 + int(self.rng.expovariate(0.7)))]
        tensor, found = self.tensors[x], {"x": x}
        if "y" in fields:
            found["y"] = self.partner(x)
        if "twin" in fields:  # where it is a second input, the compiler cannot see that the two are equal
            made = next(line for line in self.lines if line.source.startswith(f"{x} ="))
            found["twin"] = (self.define(made.source.partition(" = ")[2]) if "np.random" in made.source
                             else self.define(f"{x}.flip(0).flip(0)", self.address(x) not in self.rounded))
        if "matrix" in fields:
            width = self.rng.choice([size for size in SIZES if size <= max(2, tensor.shape[-1])])
            found["matrix"] = self.input((tensor.shape[-1], width), vocabulary.INPUTS[0], f".to({tensor.dtype})")
        return found

    def arguments(self, shape):
        """Everything but the tensors that a template may ask for."""
        rng, rank = self.rng, len(shape)
        dim = rng.randrange(rank) if rank else 0
        size = shape[dim] if rank else 1
        return {"c": rng.choice(vocabulary.NUMBERS), "d": dim, "e": rng.randrange(rank or 1), "at": ":, " * dim,
                "size": size, "index": rng.randrange(size), "rows": rng.sample(range(size), min(size, 3)),
                "dims": sorted({dim, *rng.sample(range(rank), min(rank, rng.randint(0, 2)))}),
                "order": rng.sample(range(rank), rank), "keep": rng.random() < 0.5}

    def step(self):
        """Add one entry of the vocabulary, and the inputs that it needs."""
        family = self.rng.choices(list(self.weights), list(self.weights.values()))[0]
        entry = self.rng.choice(family)
        operands = self.operands(family, {field for _, field, _, _ in string.Formatter().parse(entry)})
        for template in entry.split(" >> "):
            x = operands["x"]
            source = template.lstrip("~").format(**operands, **self.arguments(self.tensors[x].shape))
            exact = template[0] != "~" and self.rounded.isdisjoint(map(self.address, operands.values()))
            if template in vocabulary.WRITES:
                self.write(x, Line(source, exact))
            else:
                result = self.define(source, exact)
                self.read.update(operands.values())
                operands["x"] = result

    def write(self, target, line):
        """Add a line that writes to a tensor. One of that tensor's aliases then counts as unread."""
        if overlaps_itself(self.tensors[target]):
            raise ValueError("the outcome of the write is not defined")
        self.execute(line.source)
        self.lines.append(line)
        if not line.exact:
            self.rounded.add(self.address(target))
        aliases = [name for name in self.tensors if self.address(name) == self.address(target)]
        self.read.discard(self.rng.choice(aliases))

    def backward(self):
        """Add a backward pass from the last tensor on the tape, and return the gradients that it fills."""
        taped = [name for name, tensor in self.tensors.items() if tensor.grad_fn is not None]
        if not taped:
            return []
        last = taped[-1]
        weights = f"torch.tensor(np.random.default_rng(0).standard_normal({last}.shape)).to({last}.dtype)"
        source = self.rng.choice([f"{last}.backward({weights})", f"{last}.sum().backward()",
                                  f"{last}.square().mean().backward()"])
        try:
            self.execute(source)
        except RuntimeError:  # a write has changed what the pass needs
            return []
        self.lines.append(Line(source, exact=False))
        return [f"{name}.grad" for name, tensor in self.tensors.items() if tensor.is_leaf and tensor.grad is not None]

    def first_shape(self):
        """The shape of the first input."""
        return self.thinned(self.grown([1] * self.rng.randint(1, MAX_RANK)))

    def program(self):
        """Write the whole program."""
        self.input(self.first_shape())
        steps = self.rng.randint(2, 9)
        while steps:
            lines, tensors, read = list(self.lines), dict(self.tensors), set(self.read)
            try:
                self.step()
                steps -= 1
            except (RuntimeError, IndexError, ValueError, TypeError):
                self.lines, self.tensors, self.read = lines, tensors, read
                self.rounded &= set(map(self.address, tensors))  # a freed address may be used again
        gradients = self.backward()
        return Program(tuple(self.lines), (*(name for name in self.tensors if name not in self.read), *gradients),
                       self.rounds)


def overlaps_itself(tensor):
    """Whether two elements of a tensor may lie at one address."""
    reach = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape)):
        if size > 1 and stride < reach:
            return True
        reach += (size - 1) * stride
    return False


def generate(seed):
    """The program of a seed."""
    return Draft(seed).program()
