"""On torchshim alone: the libraries' models in eager mode, and through `as_jax` under `jax.jit`."""

import io

import jax
import numpy as np
import torch
import torchvision

from testing.libraries.cases import image_models, transformers_tiny
from torchshim.interop import as_jax


def _arrays(tree):
    return jax.tree.map(lambda item: item.detach().numpy().copy() if torch.is_tensor(item) else np.asarray(item), tree)


def both_ways(model, call, *inputs):
    """(traced, eager): the outputs, gradients and buffers, where `call(function, *inputs)` gives (loss, outputs)."""
    apply, params, buffers = as_jax(model)

    def loss(params, buffers, *arrays):
        changed = {}

        def function(*args, **kwargs):
            result, changed["buffers"] = apply(params, buffers, *args, **kwargs, key=jax.random.key(0))
            return result

        value, outputs = call(function, *arrays)
        return value, (outputs, changed["buffers"])

    gradients, (outputs, buffers) = jax.jit(jax.grad(loss, has_aux=True))(params, buffers, *_arrays(inputs))
    traced = _arrays({"outputs": outputs, "gradients": gradients, "buffers": buffers})
    value, outputs = call(model, *inputs)
    state = model.state_dict(keep_vars=True)
    buffers = _arrays({name: state[name] for name in buffers})  # before a checkpoint's second run updates them again
    value.backward()
    return traced, _arrays({"outputs": outputs, "buffers": buffers, "gradients": {
        name: 0 * state[name] if state[name].grad is None else state[name].grad for name in params}})


def architecture(task, model_type):
    inputs = transformers_tiny.batch(task)
    flags = {name: inputs.pop(name) for name, item in list(inputs.items()) if not torch.is_tensor(item)}

    def call(function, given):
        result = function(**given, **flags)
        return result.loss, {name: item for name, item in result.items() if hasattr(item, "shape")}

    model = transformers_tiny.build(task, model_type)
    if model_type == "rwkv":  # its first call for inference rescales its weights, which `apply` would refuse
        model(**inputs)
    return both_ways(model, call, inputs)


def _squares(function, *inputs):
    outputs = dict(enumerate(jax.tree.leaves(function(*inputs))))  # in the order of JAX, which sorts a dict
    return sum((item * item).mean() for item in outputs.values()), outputs


def classifier(library, name, size, options, training):
    """Training is in float64, as the statistics of two small images magnify rounding errors."""
    model, draw = image_models.prepared(image_models.build(library, name, options))
    dtype = torch.float64 if training else torch.float32
    with jax.enable_x64(training):
        return both_ways(model.train(training).to(dtype), _squares, draw(2, 3, size, size).to(dtype))


def other_task(name, shapes, options, dtype="float64"):
    """Of a detector, the network up to its heads: what follows them has shapes that depend on values."""
    model, draw = image_models.prepared(torchvision.models.get_model(name, **options))
    if "detection" in type(model).__module__:
        model = torch.nn.Sequential(model.backbone, model.head)
        model[1].register_forward_pre_hook(lambda _, features: [*features[0].values()])
    with jax.enable_x64(dtype == "float64"):
        return both_ways(model.to(getattr(torch, dtype)).train(), _squares,
                         *(draw(*shape).to(getattr(torch, dtype)) for shape in shapes))


def decoded(model_type):
    """The logits of a last token, from a jitted call that is given the cache of an earlier one, and in eager mode."""
    model, ids = transformers_tiny.build("CausalLM", model_type), torch.randint(3, 64, (2, 8))
    apply, params, buffers = as_jax(model)
    step = jax.jit(lambda ids, cache: apply(params, buffers, ids, past_key_values=cache)[0])
    result = step(_arrays(ids[:, -1:]), step(_arrays(ids[:, :-1]), None).past_key_values)
    return type(result).__name__, np.asarray(result.logits), _arrays(model(ids).logits[:, -1:])


def exported(task, model_type):
    """The logits at other sizes from a saved program with a dynamic batch and length, and in eager mode."""
    model, file = transformers_tiny.build(task, model_type), io.BytesIO()
    model.config.use_cache = False
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=32)}
    names, inputs = ("input_ids", "attention_mask"), transformers_tiny.batch(task)
    torch.export.save(torch.export.export(model, (), {name: inputs[name] for name in names},
                                          dynamic_shapes=dict.fromkeys(names, sizes)), file)
    mask, loaded = (torch.arange(19) < torch.tensor([[19], [9], [4]])).long(), io.BytesIO(file.getvalue())
    inputs = dict(zip(names, (torch.randint(3, 64, (3, 19)), mask)))
    with torch.no_grad():
        return _arrays([item(**inputs).logits for item in (torch.export.load(loaded).module(), model)])
