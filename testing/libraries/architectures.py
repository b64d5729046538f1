"""The transformers architectures that are compared: for each task, the model types and what they set beside `SMALL`."""

# Each is set on the configurations that have it.
SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "embedding_size", "word_embed_proj_dim", "projection_dim",
                     "pooler_hidden_size", "attention_hidden_size"], 32),
    **dict.fromkeys(["intermediate_size", "ffn_dim", "d_ff", "hidden_dim", "encoder_ffn_dim", "decoder_ffn_dim",
                     "moe_intermediate_size", "shared_expert_intermediate_size", "ffn_hidden_size"], 48),
    **dict.fromkeys(["num_hidden_layers", "num_layers", "num_decoder_layers", "encoder_layers", "decoder_layers",
                     "num_key_value_heads", "num_experts_per_tok"], 2),
    **dict.fromkeys(["num_attention_heads", "encoder_attention_heads", "decoder_attention_heads", "num_experts",
                     "num_local_experts", "sliding_window", "rotary_dim"], 4),
    **dict.fromkeys(["head_dim", "d_kv", "patch_size", "num_mel_bins"], 8),
    "vocab_size": 64, "decoder_vocab_size": 64, "max_position_embeddings": 32, "image_size": 32,
    "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1,
}

_STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
_WAVES = {"conv_dim": [8, 8], "conv_kernel": [10, 3], "conv_stride": [5, 2], "num_conv_pos_embeddings": 8,
          "num_conv_pos_embedding_groups": 2}
_TOWERS = {"text_config": {}, "vision_config": {}}

TASKS = {
    "CausalLM": {
        **dict.fromkeys(["biogpt", "bloom", "codegen", "cohere", "falcon", "gemma", "gemma2", "gemma3_text", "gpt2",
                         "gpt_bigcode", "gpt_neox", "gpt_oss", "gptj", "granite", "llama", "mamba", "mistral",
                         "mixtral", "mpt", "olmo2", "opt", "phi", "phi3", "qwen2", "qwen2_moe", "qwen3", "stablelm",
                         "starcoder2", "xglm"], {}),
        "qwen3_moe": {"num_experts": 4},
        "rwkv": {"use_cache": False},
        "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 4},
        "deepseek_v3": {"n_routed_experts": 4, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 1,
                        "kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8,
                        "v_head_dim": 8, "num_key_value_heads": 4},
        "mamba2": {"num_heads": 8, "n_groups": 2, "state_size": 8, "chunk_size": 4},
        "qwen3_next": {"layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 8,
                       "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 4},
    },
    "MaskedLM": {
        **dict.fromkeys(["albert", "bert", "convbert", "deberta", "distilbert", "electra", "esm", "fnet", "mpnet",
                         "roberta", "roformer", "xlm-roberta"], {}),
        "deberta-v2": {"relative_attention": True, "position_buckets": 4, "pos_att_type": ["p2c", "c2p"]},
        "longformer": {"attention_window": 4},
        "modernbert": {"local_attention": 4},
    },
    "Seq2SeqLM": dict.fromkeys(["bart", "longt5", "m2m_100", "marian", "mbart", "pegasus", "t5", "umt5"], {}),
    "ImageClassification": {
        **dict.fromkeys(["dinov2", "vit"], {}),
        "beit": {"use_relative_position_bias": True},
        "convnext": {**_STAGES, "num_stages": 2},
        "resnet": _STAGES,
        "segformer": {**_STAGES, "num_encoder_blocks": 2, "num_attention_heads": [1, 2]},
        "swin": {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 2},
    },
    "AudioClassification": {"hubert": _WAVES, "wav2vec2": _WAVES},
    "SpeechSeq2Seq": {"whisper": {"max_source_positions": 8, "begin_suppress_tokens": None}},
    "ZeroShotImageClassification": {"clip": _TOWERS, "siglip": _TOWERS},
}
