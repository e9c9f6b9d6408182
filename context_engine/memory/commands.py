"""The memory tool's six commands, as changes to a folder of files. There is no I/O here."""

import re
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from context_engine.errors import NotFoundError, SettingError
from transcripts.text import normalized, storable

ROOT = "/memories"
MAX_PATH_CHARS, MAX_DEPTH = 255, 10
MAX_FILE_CHARS = 100_000

NOTES_DESCRIPTION = "Keep notes on the user between conversations, as files under /memories."
_TEXT = {"type": "string"}
_NEEDS = {
    "view": ["path"],
    "create": ["path", "file_text"],
    "str_replace": ["path", "old_str"],
    "insert": ["path", "insert_line", "insert_text"],
    "delete": ["path"],
    "rename": ["old_path", "new_path"],
}
NOTES_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "command": {"type": "string", "enum": list(_NEEDS)},
        "path": {"type": "string", "description": "Such as /memories/people.md"},
        "file_text": {"type": "string", "description": "For create"},
        "old_str": {"type": "string", "description": "For str_replace, with new_str"},
        "new_str": _TEXT,
        "insert_line": {"type": "integer", "description": "For insert, with insert_text"},
        "insert_text": _TEXT,
        "old_path": {"type": "string", "description": "For rename, with new_path"},
        "new_path": _TEXT,
    },
    "required": ["command"],
}


class Command(BaseModel):
    """The memory tool's input."""

    command: Literal["view", "create", "str_replace", "insert", "delete", "rename"]
    path: str = ROOT
    view_range: tuple[int, int] | None = None
    file_text: str = Field("", max_length=MAX_FILE_CHARS)
    old_str: str = Field("", max_length=MAX_FILE_CHARS)
    new_str: str = Field("", max_length=MAX_FILE_CHARS)
    insert_line: int = 0
    insert_text: str = Field("", max_length=MAX_FILE_CHARS)
    old_path: str = ROOT
    new_path: str = ROOT

    @classmethod
    def read(cls, given: dict[str, Any]) -> "Command":
        fields = {
            name: storable(value) if isinstance(value, str) and "path" not in name else value
            for name, value in given.items()
            if value is not None
        }
        try:
            command = cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise SettingError(f"Error: {first['loc'][0]}: {first['msg']}.") from None
        if missing := [name for name in _NEEDS[command.command] if name not in fields]:
            raise SettingError(f"Error: {command.command} needs {' and '.join(missing)}.")
        for name in {"path", "old_path", "new_path"}.intersection(_NEEDS[command.command]):
            setattr(command, name, normalised(getattr(command, name)))
        return command

    @property
    def target(self) -> str:
        return self.old_path if self.command == "rename" else self.path

    def describe(self) -> str:
        detail = {
            "create": f": {self.file_text}",
            "str_replace": f": “{self.old_str}” becomes “{self.new_str}”",
            "insert": f": {self.insert_text}",
            "rename": f" to {self.new_path}",
        }
        return f"{self.command} {self.target}{detail.get(self.command, '')}"


def normalised(path: str) -> str:
    """The one spelling of a path inside /memories. Anything doubtful is refused, not repaired."""
    if len(path) <= MAX_PATH_CHARS:  # one character can stand for eighteen
        path = normalized("NFKC", path)
    if len(f"/{path.removeprefix('/')}") > MAX_PATH_CHARS or path.count("/") > 2 * MAX_DEPTH:
        raise SettingError(f"Error: A path can have {MAX_PATH_CHARS} characters at most.")
    parts = [name for part in path.split("/") if (name := part.strip()) not in ("", ".")]
    odd = not path.isprintable() or re.search(r"\\|%[0-9a-fA-F]{2}", path)
    if odd or parts[:1] != [ROOT[1:]] or any(not part.strip(". ") for part in parts):
        raise SettingError(f"Error: A path must stay inside {ROOT}, as in {ROOT}/people.md.")
    if len(parts) > MAX_DEPTH:
        raise SettingError(f"Error: A path can be {MAX_DEPTH} levels deep at most.")
    return "/" + "/".join(parts)


def _numbered(lines: list[str], first: int, last: int) -> str:
    return "\n".join(f"{n:>6}\t{lines[n - 1]}" for n in range(first, min(last, len(lines)) + 1))


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


class Folder:
    """The files that one scope sees. A command's changes collect in `changes`."""

    def __init__(self, heads: list[dict[str, Any]]) -> None:
        self.ids = {row["path"]: row["id"] for row in heads}
        self.sizes: dict[str, int] = {row["path"]: row["chars"] for row in heads}
        self.texts: dict[str, str] = {r["path"]: r["text"] for r in heads if r["text"] is not None}
        self.changes: dict[str, str | None] = {}

    def under(self, path: str) -> list[str]:
        return [name for name in self.sizes if f"{name}/".startswith(f"{path}/")]

    def run(self, command: Command) -> str:
        answer: str = getattr(self, command.command)(command)
        return answer

    def view(self, command: Command) -> str:
        path = command.path
        if path not in self.sizes and (path == ROOT or self.under(path)):
            sizes = {path: 0}
            for name in self.under(path):
                parts = name.removeprefix(path).split("/")
                for entry in {path + "/".join(parts[:depth]) for depth in (1, 2, 3)}:
                    sizes[entry] = sizes.get(entry, 0) + self.sizes[name]
            listing = "\n".join(f"{size}\t{entry}" for entry, size in sorted(sizes.items()))
            return f"Here're the files and directories up to 2 levels deep in {path}:\n{listing}"
        lines = _lines(self._text(path))
        first, last = command.view_range or (1, -1)
        if command.view_range and not (1 <= first <= len(lines) and (last == -1 or last >= first)):
            raise SettingError(f"Error: view_range should be within [1, {len(lines)}].")
        body = _numbered(lines, first, len(lines) if last == -1 else last)
        return f"Here's the content of {path} with line numbers:\n{body}"

    def create(self, command: Command) -> str:
        self._put(command.path, command.file_text)
        return f"File created successfully at: {command.path}"

    def str_replace(self, command: Command) -> str:
        path, old, text = command.path, command.old_str, self._text(command.path)
        if not old or old not in text:
            raise SettingError(f"No replacement was performed: old_str is not in {path} verbatim.")
        start = text.index(old)
        line = text.count("\n", 0, start) + 1
        if (again := text.find(old, start + 1)) >= 0:
            other = text.count("\n", 0, again) + 1
            raise SettingError(
                "No replacement was performed. Multiple occurrences of old_str, "
                f"in lines {line} and {other}. Please ensure it is unique."
            )
        self._put(path, text := text.replace(old, command.new_str))
        around = _numbered(_lines(text), max(1, line - 2), line + command.new_str.count("\n") + 2)
        return f"The memory file has been edited.\n{around}"

    def insert(self, command: Command) -> str:
        lines = _lines(self._text(command.path))
        if not 0 <= command.insert_line <= len(lines):
            raise SettingError(
                f"Error: Invalid `insert_line` parameter: {command.insert_line}. "
                f"It should be within the range of lines of the file: [0, {len(lines)}]"
            )
        lines.insert(command.insert_line, command.insert_text.removesuffix("\n"))
        self._put(command.path, "\n".join(lines) + "\n")
        return f"The file {command.path} has been edited."

    def delete(self, command: Command) -> str:
        self.changes = dict.fromkeys(self._movable(command.path))
        return f"Successfully deleted {command.path}"

    def rename(self, command: Command) -> str:
        old, new = command.old_path, command.new_path
        moving = self._movable(old)
        if new == ROOT or self.under(new):
            raise SettingError(f"Error: The destination {new} already exists")
        if new.startswith(f"{old}/"):
            raise SettingError(f"Error: {old} cannot be moved into itself.")
        for name in moving:
            self._put(normalised(new + name.removeprefix(old)), self.texts[name])
            self.changes[name] = None
        return f"Successfully renamed {old} to {new}"

    def _text(self, path: str) -> str:
        if path in self.sizes:
            return self.texts[path]
        if path == ROOT or self.under(path):
            raise SettingError(f"Error: {path} is a directory.")
        raise NotFoundError(f"The path {path} does not exist. Please provide a valid path.")

    def _movable(self, path: str) -> list[str]:
        if path == ROOT:
            raise SettingError(f"Error: {ROOT} itself cannot be deleted or renamed.")
        if not (found := self.under(path)):
            raise NotFoundError(f"Error: The path {path} does not exist")
        return found

    def _put(self, path: str, text: str) -> None:
        if path == ROOT or set(self.under(path)) - {path}:
            raise SettingError(f"Error: {path} is a directory.")
        if any(path[: slash.start()] in self.sizes for slash in re.finditer("/", path)):
            raise SettingError(f"Error: A directory of {path} is a file.")
        if len(text) > MAX_FILE_CHARS:
            raise SettingError(f"Error: A file can have {MAX_FILE_CHARS:,} characters at most.")
        self.changes[path] = text

    def new_lines(self) -> list[str]:
        """The lines that the changes bring in."""
        old = {line for text in self.texts.values() for line in _lines(text)}
        new = (line for text in self.changes.values() for line in _lines(text or ""))
        return [line for line in new if line.strip() and line not in old]
