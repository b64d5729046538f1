"""peft, and trl's trainers."""

import datasets
import peft
import torch
import trl

from testing.libraries.cases import text

TARGETS = {"target_modules": ["q_proj", "v_proj", "down_proj"]}
METHODS = {
    "lora": lambda: peft.LoraConfig(r=2, **TARGETS), "dora": lambda: peft.LoraConfig(r=2, use_dora=True, **TARGETS),
    "ia3": lambda: peft.IA3Config(feedforward_modules=["down_proj"], **TARGETS),
    "loha": lambda: peft.LoHaConfig(r=2, **TARGETS), "lokr": lambda: peft.LoKrConfig(r=2, **TARGETS),
    "oft": lambda: peft.OFTConfig(r=0, oft_block_size=4, **TARGETS),
    "prefix": lambda: peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
    "prompt": lambda: peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)}


def adapt(folder, method):
    """Train an adapter, save it, load it into a fresh model, and merge it where that can be done."""
    model, tokens = peft.get_peft_model(text.llama(), METHODS[method]()), torch.randint(3, 18, (2, 6))
    optimizer, losses = torch.optim.SGD([item for item in model.parameters() if item.requires_grad], 0.3), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(model(input_ids=tokens, labels=tokens).loss)
        losses[-1].backward()
        optimizer.step()
    model.save_pretrained(path := f"{folder}/{torch.__version__}", save_embedding_layers=False)
    torch.manual_seed(0)
    loaded = peft.PeftModel.from_pretrained(text.llama(), path)
    loaded = loaded if loaded.active_peft_config.is_prompt_learning else loaded.merge_and_unload()
    return (losses, model.get_nb_trainable_parameters(), loaded(input_ids=tokens).logits,
            loaded.generate(input_ids=tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=3))


def supervised(folder, lora=False, **options):
    data = datasets.Dataset.from_dict({"text": text.sentences(16, 0)})
    return text.trained(trl.SFTTrainer(
        text.llama(), trl.SFTConfig(folder, **text.TRAINING, **options), train_dataset=data,
        processing_class=text.tokenizer(), peft_config=METHODS["lora"]() if lora else None))


def preferences(folder, **options):
    data = datasets.Dataset.from_dict({name: text.sentences(16, name) for name in ("prompt", "chosen", "rejected")})
    return text.trained(trl.DPOTrainer(text.llama(), text.llama(), trl.DPOConfig(folder, **text.TRAINING, **options),
                                       train_dataset=data, processing_class=text.tokenizer()))
