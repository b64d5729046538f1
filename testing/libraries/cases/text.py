"""A tiny language model, its tokenizer and made-up sentences, for the libraries that build on transformers."""

import random

import tokenizers
import transformers

WORDS = ["[PAD]", "[UNK]", "[EOS]", *"the a cat dog bird sees likes follows red green small large and or not".split()]
SIZES = {"vocab_size": len(WORDS), "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1,
         "num_attention_heads": 2, "initializer_range": 0.2, "pad_token_id": 0}
TRAINING = {"max_steps": 3, "per_device_train_batch_size": 4, "learning_rate": 0.1, "optim": "sgd", "logging_steps": 1,
            "save_strategy": "no", "use_cpu": True, "bf16": False, "disable_tqdm": True, "report_to": "none"}


def tokenizer():
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: index for index, word in enumerate(WORDS)}, "[UNK]"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="[PAD]", unk_token="[UNK]",
                                                eos_token="[EOS]", model_max_length=32)


def sentences(count, seed):
    draw = random.Random(seed)
    return [" " + " ".join(draw.choices(WORDS[3:], k=draw.randint(3, 6))) for _ in range(count)]


def llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, eos_token_id=2, bos_token_id=None))


def trained(trainer):
    """Every number that it logs, but for times, and the weights."""
    trainer.train()
    log = [{name: item for name, item in entry.items() if "time" not in name and "second" not in name}
           for entry in trainer.state.log_history]
    return log, trainer.model.state_dict()
