"""Tiny language models with random weights, as onnxruntime-genai's own builder writes them. Needs no network."""

import tokenizers
import torch
import transformers
from onnxruntime_genai.models import builder

_SIZES = {
    "vocab_size": 80,  # the builder takes any layer of this width for the last one
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_PECULIAR = {
    "phi": {"num_key_value_heads": 4, "partial_rotary_factor": 1.0},
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_multiple_of": 32},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 8},
}


def checkpoint(family, folder, context):
    torch.manual_seed(0)
    sizes = _SIZES | _PECULIAR.get(family, {})
    config = transformers.AutoConfig.for_model(family, max_position_embeddings=context, **sizes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({f"w{n}": n for n in range(_SIZES["vocab_size"])}, unk_token="w0")
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    return folder


def build(source, folder, precision, provider, *options):
    arguments = ("", str(source), str(folder), precision, provider, str(folder / "cache"))
    builder.create_model(*arguments, **builder.parse_extra_options(*arguments, ["hf_token=false", *options]))
    return folder / "model.onnx"
