"""Released module paths whose names now live elsewhere."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

#: Each old path, and where its names are: a whole `module`, or `module:name as old_name`.
MOVED = {
    "context_engine.api": [
        "context_engine.http.app",
        "context_engine.http.dependencies",
        "context_engine.http.dependencies:AppEngine as Memory",
        "context_engine.http.listening",
    ],
    "context_engine.distill.model": ["context_engine.models.asking"],
    "context_engine.dumps": [
        "context_engine.store.dumps",
        "context_engine.memory.backup:dump_daily as dump_daily",
    ],
    "context_engine.forget.spoken": [
        "context_engine.language.forgetting",
        "context_engine.language.forgetting:ForgetRequest as Request",
    ],
    "context_engine.guard": ["context_engine.http.guard"],
    "context_engine.listening": ["context_engine.http.listening"],
    "context_engine.locks": ["transcripts.locks"],
    "context_engine.mcp.importing": ["context_engine.transfer.graph"],
    "context_engine.memory.sealing": ["context_engine.store.sealing"],
    "context_engine.metrics": ["context_engine.http.metrics"],
    "context_engine.people.adoption": ["context_engine.transfer.adoption"],
    "context_engine.people.refusals": ["context_engine.http.refusals"],
    "context_engine.usage": ["context_engine.store.usage"],
    "voice.metrics": ["voice.conversation.metrics"],
}


class _Aliases(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        for entry in MOVED[module.__name__]:
            home, _, renamed = entry.partition(":")
            found = vars(import_module(home))
            name, _, old_name = renamed.partition(" as ")
            public = {key: value for key, value in found.items() if not key.startswith("_")}
            vars(module).update({old_name: found[name]} if renamed else public)


def install() -> None:
    # First, so that a file left behind by an older install cannot stand in for an alias.
    sys.meta_path.insert(0, _Aliases())
