"""FullyShardedDataParallel, against one process on the joined batch and against PyTorch's."""

import functools

import pytest

import torchshim
from testing.distributed.ranks.inputs import RANK, SIZE, normal
from testing.distributed.ranks.sharded_models import (
    adamw, classes, fsdp, language_model, loss_of, mesh_of, one_process, train)
from testing.oracle import agree, assert_same, fail_alike, pytorch, submodule
from torchshim.distributed.fsdp import (
    BackwardPrefetch, CPUOffload, FullOptimStateDictConfig, FullStateDictConfig, FullyShardedDataParallel,
    OptimStateDictConfig, OptimStateKeyType, ShardedOptimStateDictConfig, ShardedStateDictConfig, ShardingStrategy,
    StateDictConfig, StateDictSettings, StateDictType)
from torchshim.distributed.tensor import DTensor

pytestmark = pytest.mark.filterwarnings("ignore:.*NO_SHARD", "ignore:.*has both parameters with requires_grad")
thorough = functools.partial(pytest.param, marks=pytest.mark.thorough)


def policies(torch):
    """The module with the wrapping policies, on either side."""
    return submodule(torch, "distributed.fsdp.wrap")


def wrap(torch, model=None, strategy="FULL_SHARD", **options):
    """The model with a wrapper for each block."""
    options.setdefault("auto_wrap_policy", policies(torch).ModuleWrapPolicy([classes(torch)[0]]))
    return fsdp(torch).FullyShardedDataParallel(
        model or language_model(torch), sharding_strategy=fsdp(torch).ShardingStrategy[strategy],
        device_id=torch.device("cpu"), use_orig_params=True, **options)


def from_different_seeds(torch, strategy, **options):
    """PyTorch refuses `sync_module_states` on the CPU, so its ranks all start from the first one's seed."""
    ours = torch is torchshim
    return wrap(torch, language_model(torch, RANK * ours), strategy, sync_module_states=ours, **options)


def trains_as_one_process(program, **reference):
    """Both sides' sharded training equals PyTorch's unsharded one."""
    ours = program(torchshim)
    assert_same(ours, one_process(**reference))
    assert_same(ours, program(pytorch))


@pytest.mark.ranks(2)
@pytest.mark.parametrize("strategy", ["FULL_SHARD", thorough("SHARD_GRAD_OP"), thorough("NO_SHARD")])
def test_ten_steps_from_different_seeds_with_no_sync_equal_one_process(strategy):
    def program(torch):
        model = from_different_seeds(torch, strategy)
        return train(torch, model, holding_back=model.no_sync)

    trains_as_one_process(program, accumulating=True)


@pytest.mark.ranks(4)
@pytest.mark.thorough
@pytest.mark.parametrize("strategy", ["HYBRID_SHARD", "_HYBRID_SHARD_ZERO2"])
def test_hybrid_strategies_equal_one_process(strategy):
    def program(torch):
        groups = tuple(mesh_of(torch, 2, 2).get_all_groups()[::-1])
        return train(torch, from_different_seeds(torch, strategy, process_group=groups))

    trains_as_one_process(program)
    for options in ({"device_mesh": mesh_of(torchshim, 2, 2)}, {}):
        assert_same(train(torchshim, wrap(torchshim, None, strategy, **options), 2), one_process(2))


@pytest.mark.ranks(2)
@pytest.mark.thorough
def test_recompute_offload_and_options_that_only_tune():
    model = wrap(torchshim, cpu_offload=CPUOffload(True), backward_prefetch=BackwardPrefetch.BACKWARD_POST,
                 forward_prefetch=True, limit_all_gathers=False)
    submodule(torchshim, "distributed.algorithms._checkpoint.checkpoint_wrapper").apply_activation_checkpointing(
        model, check_fn=lambda module: isinstance(module, classes(torchshim)[0]))
    assert_same(train(torchshim, model), one_process())


@pytest.mark.ranks(2)
@pytest.mark.thorough
@pytest.mark.parametrize("policy", [
    lambda library, block: functools.partial(library.size_based_auto_wrap_policy, min_num_params=67),
    lambda library, block: functools.partial(library.transformer_auto_wrap_policy, transformer_layer_cls={block}),
    lambda library, block: functools.partial(library.lambda_auto_wrap_policy, lambda_fn=lambda it: hasattr(it, "eps")),
    lambda library, block: library.CustomPolicy(lambda item: isinstance(item, block) and {"forward_prefetch": True}),
    lambda library, block: library.always_wrap_policy], ids=["size", "class", "lambda", "custom", "always"])
def test_policies_choose_the_same_modules(policy):
    def program(torch):
        model = language_model(torch)
        model.head = torch.nn.Linear(6, 7)
        model = wrap(torch, model, auto_wrap_policy=policy(policies(torch), classes(torch)[0]))
        return [name for name, _ in model.named_parameters()], len(model.fsdp_modules(model)), list(model.state_dict())

    agree(program)


@pytest.mark.ranks(2)
@pytest.mark.thorough
def test_wrapping_by_hand_with_ignored_modules():
    def program(torch):
        model, library = language_model(torch), policies(torch)
        assert library.wrap(model) is model
        with library.enable_wrap(wrapper_cls=fsdp(torch).FullyShardedDataParallel, device_id=torch.device("cpu")):
            model.blocks[1] = library.wrap(model.blocks[1])
            model = library.wrap(model, ignored_modules=[model.blocks[0]])
        loss_of(torch, model).backward()
        return (model.blocks[0].up.weight.grad, model.check_is_root(), model.blocks[1].check_is_root(),
                len(model.fsdp_modules(model, root_only=True)), type(model.module).__name__)

    agree(program)


@pytest.mark.ranks(2)
def test_mixed_precision_leaves_batch_norm_and_saved_buffers_in_float32():
    def program(torch):
        nn, half, seen = torch.nn, torch.bfloat16, []
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))
        model.register_buffer("shift", torch.ones(2))
        for module in model:
            module.register_forward_pre_hook(lambda module, _: seen.append(module.weight.dtype))
        model = wrap(torch, model, auto_wrap_policy=policies(torch).ModuleWrapPolicy([nn.Linear]),
                     mixed_precision=fsdp(torch).MixedPrecision(half, torch.float32, half))
        (output := model(normal(torch, 5, 4).float())).square().mean().backward()
        seen += [model.shift.dtype, model.clip_grad_norm_(1.0, float("inf"))]
        state = dict(model.state_dict())
        if torch is pytorch:  # it documents float32, and gives the dtype of the computation
            state["shift"] = state["shift"].float()
        return seen, output, state

    agree(program, (1.6e-2, 1e-2))


@pytest.mark.ranks(2)
@pytest.mark.parametrize("own_function", [False, thorough(True)])
def test_model_on_meta_gets_its_values_one_wrapper_at_a_time(own_function):
    def program(torch):
        def initialize(module):
            seen.append(model[1].up.weight.is_meta)
            for item in module.to_empty(device="cpu", recurse=False).parameters(False):
                torch.nn.init.normal_(item)

        with torch.device("meta"):
            model, seen = language_model(torch).blocks, []
        return dict(wrap(torch, model, param_init_fn=initialize if own_function else None).state_dict()), seen

    agree(program)


@pytest.mark.ranks(2)
def test_first_rank_loads_and_the_others_start_on_meta():
    with torchshim.device("meta" if RANK else "cpu"):
        model = language_model(torchshim)
    model = wrap(torchshim, model, sync_module_states=True,
                 param_init_fn=lambda module: module.to_empty(device="cpu", recurse=False))
    assert_same(train(torchshim, model, 2), one_process(2))


@pytest.mark.ranks(2)
def test_summon_full_params_and_apply():
    def program(torch):
        model, seen = wrap(torch), []
        summon = functools.partial(model.summon_full_params, model)
        loss_of(torch, model).backward()
        with summon(with_grads=True), torch.no_grad():
            seen += [{name: (item.clone(), item.grad.clone()) for name, item in model.named_parameters()
                      if name != "blocks.0.up.bias"}]  # PyTorch gives this frozen one zeros
            model.head.bias.add_(1)
            model.head.bias.grad.mul_(9)
        with summon(writeback=False), torch.no_grad():
            model.head.bias.zero_()
        with summon(writeback=False, rank0_only=True, offload_to_cpu=False):
            seen.append(None if RANK else model.head.bias.detach().clone())
        with summon(recurse=False):
            seen.append(model.head.weight.detach().clone())
        model.apply(lambda module: hasattr(module, "in_features") and torch.nn.init.normal_(module.weight))
        return seen, model.clip_grad_norm_(1.0), dict(sorted(model.state_dict().items()))

    agree(program)


@pytest.mark.ranks(2)
def test_full_state_dicts_equal_pytorchs():
    def program(torch):
        model, library = wrap(torch), fsdp(torch)
        train(torch, model, 2, optimizer=(optimizer := adamw(torch, model)))
        config = library.FullStateDictConfig(torch is torchshim, True)  # PyTorch crashes on offloading from the CPU
        with model.state_dict_type(model, library.StateDictType.FULL_STATE_DICT, config,
                                   library.FullOptimStateDictConfig(True, True)):
            first = dict(sorted(model.state_dict().items())), model.optim_state_dict(model, optimizer)
        # On the CPU, PyTorch returns the second moments as the first too. The values are compared further down.
        state = model.optim_state_dict(model, optimizer)
        return (first[0] if RANK == 0 else None, list(map(bool, first)), state["param_groups"],
                {name: {key: list(item.shape) for key, item in entries.items()}
                 for name, entries in state["state"].items() if name != "blocks.0.up.bias"})

    agree(program)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("configs", [
    (FullStateDictConfig(), FullOptimStateDictConfig(rank0_only=True)), thorough((None, None)),
    thorough((ShardedStateDictConfig(), ShardedOptimStateDictConfig()))], ids=["first rank", "full", "sharded"])
def test_resuming_equals_going_on(configs):
    sharded = isinstance(configs[0], ShardedStateDictConfig)
    models = wrap(torchshim), wrap(torchshim, language_model(torchshim, 1))
    optimizers = [adamw(torchshim, model) for model in models]
    train(torchshim, models[0], 1, optimizer=optimizers[0])
    for model in models:
        model.set_state_dict_type(model, StateDictType(3 if sharded else 1), *configs)
    settings = FullyShardedDataParallel.get_state_dict_type(models[1])
    assert isinstance(settings, StateDictSettings) and isinstance(settings.state_dict_config, StateDictConfig)
    assert isinstance(settings.optim_state_dict_config, OptimStateDictConfig)
    assert isinstance(models[0].state_dict()["head.bias"], DTensor) == sharded
    models[1].load_state_dict(models[0].state_dict())
    saved = torchshim.utils._pytree.tree_map_only(torchshim.Tensor, torchshim.clone,
                                                  FullyShardedDataParallel.optim_state_dict(models[0], optimizers[0]))
    FullyShardedDataParallel.optim_state_dict_to_load(models[1], optimizers[1], saved, load_directly=True)
    torchshim.testing.assert_close(*(train(torchshim, model, 1, optimizer=optimizer)
                                     for model, optimizer in zip(models, optimizers)), rtol=0, atol=0)


@pytest.mark.ranks(2)
def test_optimizer_state_moves_between_plain_and_sharded_models():
    plain, kind = language_model(pytorch), FullyShardedDataParallel
    train(pytorch, plain, 2, range(SIZE), reference := adamw(pytorch, plain))
    model = wrap(torchshim)
    train(torchshim, model, 2, optimizer=(optimizer := adamw(torchshim, model)))
    full = kind.full_optim_state_dict(model, optimizer, rank0_only=False)
    numbered = kind.rekey_optim_state_dict(full, OptimStateKeyType.PARAM_ID, language_model(torchshim))
    assert_same(dict(sorted(numbered["state"].items())), reference.state_dict()["state"])
    named = kind.rekey_optim_state_dict(numbered, OptimStateKeyType.PARAM_NAME, language_model(torchshim))
    for state in (kind.shard_full_optim_state_dict(named, model),
                  kind.scatter_full_optim_state_dict(None if RANK else named, model, optim=optimizer)):
        (other := adamw(torchshim, model)).load_state_dict(state)
        torchshim.testing.assert_close(kind.optim_state_dict(model, other)["state"], full["state"])
    with pytest.raises(ValueError, match="differ in .*head.bias"):
        kind.optim_state_dict_to_load(model, torchshim.optim.AdamW(list(model.parameters())[:-1]), full)


@pytest.mark.ranks(2)
@pytest.mark.thorough
def test_overflow_in_one_ranks_shard_skips_the_step_on_all():
    def program(torch):
        model, scales = wrap(torch), []
        optimizer = adamw(torch, model)
        scaler = submodule(torch, "distributed.fsdp.sharded_grad_scaler").ShardedGradScaler("cpu", growth_interval=2)
        for step in range(4):
            optimizer.zero_grad()
            scaler.scale(loss_of(torch, model, step)).backward()
            if step == 1:
                with model.summon_full_params(model, with_grads=True):
                    model.head.bias.grad[-1] = float("inf")
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        return scales, dict(sorted(model.state_dict().items()))

    agree(program)


@pytest.mark.ranks(2)
def test_misuse():
    def summon(torch):
        with fsdp(torch).FullyShardedDataParallel.summon_full_params(wrap(torch), rank0_only=True):
            pass

    fail_alike(summon, "rank0_only")
    fail_alike(lambda torch: wrap(torch, ignored_modules=[], ignored_states=[]), "not both")
    fail_alike(lambda torch: wrap(torch, None, "HYBRID_SHARD", device_mesh=mesh_of(torch, 2)), "2 dimensions")
    model = wrap(torchshim)
    assert model.sharding_strategy is ShardingStrategy.FULL_SHARD
    with pytest.raises(RuntimeError, match="outermost"):
        model.blocks[0].clip_grad_norm_(1.0)
    with pytest.raises(NotImplementedError, match="LOCAL_STATE_DICT"):
        model.set_state_dict_type(model, StateDictType.LOCAL_STATE_DICT)
    with pytest.raises(RuntimeError, match="no_grad"), model.summon_full_params(model):
        loss_of(torchshim, model)
    with pytest.raises(ValueError, match="not the model's"):
        model.optim_state_dict(model, adamw(torchshim, language_model(torchshim)))


@pytest.mark.ranks(1, 2)
def test_optimizer_may_be_made_before_a_wrapper_that_keeps_the_parameters():
    def program(torch):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
        optimizer, losses = torch.optim.Adam(model.parameters(), 0.1), []
        model = wrap(torch, model, auto_wrap_policy=policies(torch).ModuleWrapPolicy([torch.nn.Linear]))
        for _ in range(3):
            losses.append(model(torch.ones(2, 3) * (RANK + 1)).square().mean())
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
        return losses

    assert_same(program(torchshim), program(pytorch))
