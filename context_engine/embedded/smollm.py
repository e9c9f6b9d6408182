"""SmolLM2, from its publisher's weights to a GGUF file that Ollama loads.

Ollama can import the weights itself, but picks the wrong pre-tokenizer for them: prompts grow by a
quarter, and replies hold words like "don' t".
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from context_engine.embedded.downloads import Model

WEIGHTS = "model.gguf"
DIGEST = "model.sha256"
STOPS = ["<|im_start|>", "<|im_end|>"]
# It never mentions .Tools, so Ollama reports that the model has none.
TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n"
)


def find(name: str) -> Model | None:
    """The size meant by `smollm2:360m`, `SmolLM2-360M` or `360m`; None for any other name."""
    return SIZES.get(re.sub(r"^(annie-)?smollm2[:\s_-]+", "", name.lower()))


def convert(source: Path, target: Path) -> None:
    """Write the weights as Q8_0, holding one tensor in memory at a time."""
    import gguf
    import numpy as np

    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target / WEIGHTS, "llama")
    _describe_model(writer, config)
    _describe_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_bytes()))

    # The safetensors library cannot hand BF16 to NumPy; the format is a length, JSON, then bytes.
    raw = np.memmap(source / "model.safetensors", mode="r")
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    tensors = json.loads(raw[8:start].tobytes())
    tensors.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    kinds = {1: gguf.GGMLQuantizationType.F32, 2: gguf.GGMLQuantizationType.Q8_0}
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

    for name, tensor in tensors.items():
        shape, kind = tensor["shape"], kinds[len(tensor["shape"])]
        size = int(np.prod(gguf.quant_shape_to_byte_shape(shape, kind)))
        renamed = str(names.get_name(name, try_suffixes=[".weight"]))
        writer.add_tensor_info(renamed, shape, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, tensor in tensors.items():
        (first, last), shape = tensor["data_offsets"], tensor["shape"]
        halves = np.asarray(raw[start + first : start + last]).view("<u2")
        values = (halves.astype(np.uint32) << 16).view(np.float32).reshape(shape)
        if count := heads.get(name.split(".")[-2]):
            # GGUF rotates neighbouring rows together; these weights pair each head's two halves.
            values = values.reshape(count, 2, -1, shape[1]).swapaxes(1, 2).reshape(shape)
        writer.write_tensor_data(gguf.quantize(values, kinds[len(shape)]))
    writer.close()
    with (target / WEIGHTS).open("rb") as file:
        (target / DIGEST).write_text(hashlib.file_digest(file, "sha256").hexdigest())


def _describe_model(writer: Any, config: dict[str, Any]) -> None:
    import gguf

    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    import gguf

    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


SIZES = {
    size.lower(): Model(
        f"SmolLM2-{size}",
        f"HuggingFaceTB/SmolLM2-{size}-Instruct",
        ("config.json", "tokenizer.json", "model.safetensors"),
        size_mb,
        convert,
    )
    for size, size_mb in {"135M": 271, "360M": 726, "1.7B": 3425}.items()
}
