"""Reading a value, and moving one between devices."""

from __future__ import annotations

from typing import Any

import numpy as np

from torchshim._engine.backends import registry
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.values import META, Borrowed, Value, as_host, is_index_sized, on_host, spec_of
from torchshim._engine.runtime.journal import journal_of
from torchshim._engine.runtime.recorder import is_on_host, lock, settle, thread_state

_MOVE = "a move between devices"


def vouch_for(value: Value, reason: str) -> None:
    """Make a value concrete, and sure: no check that it depends on is still unheard."""
    settle(value, reason)
    if not is_on_host(value):
        with lock:
            journal_of(registry.backend_of(value.spec.device)).vouch_for(value)
            settle(value, reason)  # another thread may have heard of a failure


def to_host(value: Value, reason: str = "a value was read") -> np.ndarray:
    """The contents of a value. The caller must not write to them."""
    graph = value.graph
    if graph is not None:
        thread_state.loop.note_read(graph.__class__ is Graph and graph.is_tiny())
        settle(value, reason)
    elif thread_state.loop.allowance:
        thread_state.loop.note_read(True)
    if on_host(value.spec.device):
        return np.asarray(value.data)
    if value.spec.device == META:
        raise NotImplementedError("a meta tensor has no values to read. Give a module memory with to_empty().")
    vouch_for(value, reason)
    return registry.accelerator(value.spec.device).download(value.data)


def to_jax(value: Value, reason: str = "a value was read") -> Any:
    """The contents of a value as a JAX array on its device. The engine will not donate it while it is held."""
    vouch_for(value, reason)
    return registry.backend_of(value.spec.device).to_jax(value.data)


def transfer(value: Value, device: str) -> Value:
    """The same contents on another device."""
    spec = spec_of(value.spec.shape, value.spec.dtype, device)
    if device == META:
        return Value(spec)
    if thread_state.capture and thread_state.capture.is_traced(value):
        return thread_state.capture.moved(value, device)
    if on_host(device) or value.spec.device == META:
        return Value(spec, to_host(value, _MOVE))
    vouch_for(value, _MOVE)
    array = registry.backend_of(value.spec.device).exact(value.data)
    if is_on_host(value):
        array = np.array(array) if value.__class__ is Borrowed else as_host(array)
        if is_index_sized(spec) or not spec.shape:  # it goes with the launch that reads it
            return Value(spec, array)
    return Value(spec, registry.accelerator(device).upload(array))
