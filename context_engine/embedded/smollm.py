"""SmolLM2 and SmolLM3, from their publisher's weights to a GGUF file that Ollama loads.

Ollama can import SmolLM2's weights itself, but picks the wrong pre-tokenizer for them: prompts grow
by a quarter, and replies hold words like "don' t".
"""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from context_engine.embedded.downloads import Model

WEIGHTS = "model.gguf"
DIGEST = "model.sha256"
STOPS = ["<|im_start|>", "<|im_end|>"]
# SmolLM2's. It never mentions .Tools, so Ollama reports that the model has none.
TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n"
)
# SmolLM3's, in the words it was trained on. The empty thought keeps it from thinking, and earlier
# replies have one too, so that Ollama's cache holds. Ollama takes the first text under .ToolCalls
# for the mark of a call.
_REPLY = "<|im_start|>assistant\n<think>\n\n</think>\n"
_OPENING = '{{ if and (eq $i 0) (eq .Role "system") }}'
_TOOL_TEMPLATE = (
    "<|im_start|>system\n## Metadata\n\nKnowledge Cutoff Date: June 2025\n"
    "Reasoning Mode: /no_think\n\n## Custom Instructions\n\n"
    "{{ range $i, $_ := .Messages }}" + _OPENING + "{{ .Content }}\n\n{{ end }}{{ end }}"
    "{{ if .Tools }}### Tools\n\nYou may call one or more functions to assist with the user "
    "query.\nYou are provided with function signatures within <tools></tools> XML tags:\n\n"
    "<tools>\n{{ range .Tools }}{{ json . }}\n{{ end }}</tools>\n\nFor each function call, return "
    "a json object with function name and arguments within <tool_call></tool_call> XML tags:\n"
    '<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>\n\n'
    "{{ end }}<|im_end|>\n"
    "{{ range $i, $_ := .Messages }}" + _OPENING + '{{ else if eq .Role "assistant" }}'
    f"{_REPLY}"
    "{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>\n"
    '{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}\n'
    "</tool_call>{{ end }}{{ end }}<|im_end|>\n"
    # Given a result without these tags, it only calls the tool again.
    '{{ else if eq .Role "tool" }}<|im_start|>user\n'
    "<tool_response>\n{{ .Content }}\n</tool_response><|im_end|>\n"
    "{{ else }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}{{ end }}"
    f"{_REPLY}"
)
_PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "llama-bpe"}  # by architecture
_ROWS_AT_ONCE = 4096


def find(name: str) -> Model | None:
    """The size meant by `smollm2:360m`, `SmolLM2-360M` or `360m`; None for any other name."""
    written = re.sub(r"[:\s_-]+", "-", name.lower()).removeprefix("annie-")
    return next((m for size, m in SIZES.items() if written in (size, m.name.lower())), None)


def template(model: Model) -> str:
    return _TOOL_TEMPLATE if model == SIZES["3b"] else TEMPLATE


def convert(source: Path, target: Path) -> None:
    """Write the weights as Q8_0, holding one tensor in memory at a time."""
    import gguf
    import numpy as np

    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target / WEIGHTS, config["model_type"])
    _describe_model(writer, config)
    _describe_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_bytes()))

    tensors = list(_tensors(source))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    kinds = {1: gguf.GGMLQuantizationType.F32, 2: gguf.GGMLQuantizationType.Q8_0}
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

    for name, shape, _, _ in tensors:
        kind = kinds[len(shape)]
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        renamed = str(names.get_name(name, try_suffixes=[".weight"]))
        writer.add_tensor_info(renamed, shape, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, shape, path, offset in tensors:
        halves = np.fromfile(path, "<u2", math.prod(shape), offset=offset).reshape(shape)
        if count := heads.get(name.split(".")[-2]):
            # GGUF rotates neighbouring rows together; these weights pair each head's two halves.
            halves = halves.reshape(count, 2, -1, shape[1]).swapaxes(1, 2).reshape(shape)
        parts = [
            gguf.quantize((rows.astype(np.uint32) << 16).view(np.float32), kinds[len(shape)])
            for rows in np.array_split(halves, math.ceil(shape[0] / _ROWS_AT_ONCE))
        ]
        writer.write_tensor_data(np.concatenate(parts))
    writer.close()
    with (target / WEIGHTS).open("rb") as file:
        (target / DIGEST).write_text(hashlib.file_digest(file, "sha256").hexdigest())


def _tensors(source: Path) -> Iterator[tuple[str, list[int], Path, int]]:
    """The name, shape, file and offset of each tensor."""
    # The safetensors library cannot hand BF16 to NumPy; the format is a length, JSON, then bytes.
    for path in sorted(source.glob("*.safetensors")):
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start = file.tell()
        header.pop("__metadata__", None)
        for name, tensor in header.items():
            yield name, tensor["shape"], path, start + tensor["data_offsets"][0]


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
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in vocabulary.items()}
    for added in tokenizer["added_tokens"]:
        # Ollama drops control tokens from a reply, and has to see `<tool_call>`.
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    texts, kinds = zip(*(tokens[number] for number in range(len(tokens))), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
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
SIZES["3b"] = Model(
    "SmolLM3-3B",
    "HuggingFaceTB/SmolLM3-3B",
    ("config.json", "tokenizer.json", *(f"model-0000{n}-of-00002.safetensors" for n in (1, 2))),
    6167,
    convert,
)
