"""Found as `torch` by a child of an aliased process. It replaces itself with torchshim."""

from torchshim._alias import alias

alias()
