"""Mem0 without a language model. It runs under a Python of its own, and imports nothing of Annie's.

The first line of standard input sets it up; each later one is a search, answered on one line.
"""

import json
import os
import shutil
import sys
import time
from functools import partialmethod
from pathlib import Path

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def open_memory(folder: Path, model: str, stop_words: list[str]):
    os.environ.update(MEM0_TELEMETRY="False", HF_HUB_OFFLINE="1", MEM0_DIR=str(folder))
    import en_core_web_sm  # noqa: F401 (without it Mem0 would try a download, then skip its lemmas)
    import fastembed
    from mem0 import Memory

    (folder / "english.txt").write_text("\n".join(stop_words))
    for kind, path in ((fastembed.TextEmbedding, model), (fastembed.SparseTextEmbedding, folder)):
        kind.__init__ = partialmethod(kind.__init__, specific_model_path=str(path))
    # If this fails inside Mem0, it only logs a warning and searches without BM25.
    fastembed.SparseTextEmbedding("Qdrant/bm25")
    store = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": 384}
    return lambda user: Memory.from_config(
        {
            "embedder": {
                "provider": "fastembed",
                "config": {"model": MODEL, "embedding_dims": 384},
            },
            "vector_store": {"provider": "qdrant", "config": store | {"path": str(folder / user)}},
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
            "history_db_path": str(folder / f"{user}.db"),
        }
    )


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    setup = json.loads(input())
    folder = Path(setup["folder"])
    if not (kept := (folder / "ready").exists()):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    new_memory = open_memory(folder, setup["model"], setup["stop_words"])
    # A store for each user, which is Mem0's best case: its local store scans every row.
    memories = {user: new_memory(user) for user in setup["turns"]}
    for user, turns in setup["turns"].items():
        for id, text in [] if kept else turns:
            message = {"role": "user", "content": text}
            memories[user].add([message], user_id=user, metadata={"turn": id}, infer=False)
    (folder / "ready").touch()
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        user, question, limit = json.loads(line)
        started = time.perf_counter()
        found = memories[user].search(question, filters={"user_id": user}, top_k=limit)
        seconds = time.perf_counter() - started
        ids = [result["metadata"]["turn"] for result in found["results"]]
        print(json.dumps([ids, seconds]), file=replies, flush=True)
    for memory in memories.values():
        memory.vector_store.client.close()


if __name__ == "__main__":
    main()
