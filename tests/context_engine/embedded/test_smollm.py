"""Converting SmolLM3, on tiny random weights that are laid out like the real ones."""

import json
from string import ascii_letters, digits, punctuation

import gguf
import numpy as np
import pytest

from context_engine.embedded import smollm
from context_engine.embedded.ollama import chat_model

MODEL = smollm.SIZES["3b"]
WIDTH = 64
PLAIN = [*ascii_letters, *digits, *punctuation, "Ġ", "Ċ", "hi"]
ADDED = {"<|im_start|>": True, "<|im_end|>": True, "<think>": False, "<tool_call>": False}
CONFIG = {
    "model_type": "smollm3",
    "vocab_size": len(PLAIN) + len(ADDED),
    "max_position_embeddings": 2048,
    "num_hidden_layers": 1,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-6,
    "rope_theta": 5e6,
    "bos_token_id": len(PLAIN),
    "eos_token_id": len(PLAIN) + 1,
}
LAYER = {
    "input_layernorm": [WIDTH],
    "post_attention_layernorm": [WIDTH],
    **{f"self_attn.{kind}_proj": [WIDTH, WIDTH] for kind in "qo"},
    **{f"self_attn.{kind}_proj": [WIDTH // 2, WIDTH] for kind in "kv"},
    **{f"mlp.{kind}_proj": [WIDTH, WIDTH] for kind in ("gate", "up", "down")},
}
SHARDS = [
    {"embed_tokens": [CONFIG["vocab_size"], WIDTH], "norm": [WIDTH]},
    {f"layers.0.{name}": shape for name, shape in LAYER.items()},
]


@pytest.fixture
def weights(tmp_path, configure, home, monkeypatch):
    """The values that were converted, into a cache of the test's own."""
    random, weights = np.random.default_rng(0), {}
    for file, shapes in zip(MODEL.files[2:], SHARDS, strict=True):
        header, data = {"__metadata__": {"format": "pt"}}, b""
        for name, shape in shapes.items():
            weights[name] = random.uniform(-1, 1, shape).astype(np.float32)
            halves = (weights[name].view(np.uint32) >> 16).astype("<u2").tobytes()
            span = [len(data), len(data := data + halves)]
            header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": span}
        text = json.dumps(header).encode()
        (tmp_path / file).write_bytes(len(text).to_bytes(8, "little") + text + data)
    added = [
        {"id": number, "content": text, "special": ADDED[text]}
        for number, text in enumerate(ADDED, len(PLAIN))
    ]
    model = {"vocab": {text: n for n, text in enumerate(PLAIN)}, "merges": [["h", "i"]]}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model, "added_tokens": added}))
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))

    monkeypatch.setattr(smollm, "_ROWS_AT_ONCE", 24)
    folder = MODEL.folder(configure(ANNIE_CACHE=home / "cache").cache)
    folder.mkdir(parents=True)
    MODEL.convert(tmp_path, folder)
    return weights


def test_both_files_are_converted_and_added_tokens_follow_the_vocabulary(weights, configure):
    reader = gguf.GGUFReader(MODEL.folder(configure().cache) / smollm.WEIGHTS)
    facts = {name: field.contents() for name, field in reader.fields.items()}
    assert (facts["general.architecture"], facts["tokenizer.ggml.pre"]) == ("smollm3", "llama-bpe")
    assert facts["tokenizer.ggml.tokens"] == [*PLAIN, *ADDED]
    kinds = [gguf.TokenType(kind).name for kind in facts["tokenizer.ggml.token_type"][-5:]]
    assert kinds == ["NORMAL", "CONTROL", "CONTROL", "USER_DEFINED", "USER_DEFINED"]

    read = {one.name: gguf.dequantize(one.data, one.tensor_type) for one in reader.tensors}
    assert len(read) == len(weights)
    paired = [row for first in range(16) for row in (first, first + 16)]
    for name, values in {
        "token_embd": weights["embed_tokens"],
        "output_norm": weights["norm"],
        "blk.0.attn_v": weights["layers.0.self_attn.v_proj"],
        "blk.0.attn_k": weights["layers.0.self_attn.k_proj"][paired],
    }.items():
        assert read[f"{name}.weight"] == pytest.approx(values, abs=0.01)


async def test_ollama_runs_it_with_tools_and_no_thinking(real_ollama, configure, home, request):
    (home / "cache").mkdir()
    (home / "cache/programs").symlink_to(configure().cache / "programs")
    request.getfixturevalue("weights")
    call = {"function": {"name": "dim", "arguments": {"level": 4}}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Dim it."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "Dimmed."},
    ]
    tools = [{"type": "function", "function": {"name": "dim", "description": "Dims a lamp"}}]
    chat = {"messages": messages, "tools": tools, "stream": False, "options": {"num_predict": 1}}
    async with chat_model(configure(ANNIE_OLLAMA_MODEL="3b")) as model, model.client() as client:
        assert (model.name, model.tools) == ("annie-smollm3:3b", True)
        assert (await client.chat(model.name, **chat)).done
        asked = chat | {"model": model.name, "_debug_render_only": True}
        rendered = (await client._client.post("/api/chat", json=asked)).json()
    system, talk = rendered["_debug_info"]["rendered_template"].split("<|im_end|>\n", 1)
    assert all(words in system for words in ("/no_think", "Be brief.", '"Dims a lamp"'))
    reply = "<|im_start|>assistant\n<think>\n\n</think>\n"
    assert talk == (
        f"<|im_start|>user\nDim it.<|im_end|>\n{reply}"
        '<tool_call>\n{"name": "dim", "arguments": {"level":4}}\n</tool_call><|im_end|>\n'
        f"<|im_start|>user\n<tool_response>\nDimmed.\n</tool_response><|im_end|>\n{reply}"
    )
