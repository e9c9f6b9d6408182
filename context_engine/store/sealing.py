"""Encrypting notes, and their copies in tool records, with ANNIE_ENCRYPTION_KEY."""

import base64
import hashlib
import json
import os
import re
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, overload

from context_engine.errors import SettingError
from context_engine.settings import EngineSettings

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM


#: The queries that look for sealed notes spell this too.
MARK = "annie-aes256gcm:"
NONCE_BYTES = 12
_SEALED = re.compile(rf"{MARK}[A-Za-z0-9+/]{{38,}}={{0,2}}")


@cache
def _cipher(secret: str) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    # The salt is fixed because every host must reach the same key from the setting alone.
    return AESGCM(hashlib.scrypt(secret.encode(), salt=b"annie notes", n=2**14, r=8, p=1, dklen=32))


class Seal:
    """AES-256-GCM with a random nonce for each text. With no key, text passes through."""

    def __init__(self, settings: EngineSettings) -> None:
        key = settings.encryption_key
        self._cipher = _cipher(key.get_secret_value()) if key else None

    @property
    def on(self) -> bool:
        return self._cipher is not None

    @overload
    def close(self, text: str) -> str: ...
    @overload
    def close(self, text: None) -> None: ...
    def close(self, text: str | None) -> str | None:
        """The text as it is stored."""
        if text is None:
            return None
        if self._cipher is None:
            if text.startswith(MARK):  # it would pass for sealed, and stop every start
                raise SettingError(f"Error: A note cannot begin with {MARK}")
            return text
        nonce = os.urandom(NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, text.encode(), None)
        return MARK + base64.b64encode(sealed).decode()

    @overload
    def open(self, stored: str) -> str: ...
    @overload
    def open(self, stored: None) -> None: ...
    def open(self, stored: str | None) -> str | None:
        """The text of what was stored. Raises `SettingError` without the key that sealed it."""
        if stored is None or not stored.startswith(MARK):
            return stored
        if self._cipher is None:
            raise SettingError("The notes are encrypted. Set ANNIE_ENCRYPTION_KEY to their key.")
        from cryptography.exceptions import InvalidTag

        try:
            data = base64.b64decode(stored.removeprefix(MARK), validate=True)
            return self._cipher.decrypt(data[:NONCE_BYTES], data[NONCE_BYTES:], None).decode()
        except (InvalidTag, ValueError):
            raise SettingError(
                "ANNIE_ENCRYPTION_KEY is not the key that the notes were encrypted with, or a "
                "note is damaged. Set the right key."
            ) from None

    def close_value(self, value: Any) -> Any:
        """A tool's input or output as it is recorded: `{"sealed": "…"}` if there is a key."""
        return {"sealed": self.close(json.dumps(value, default=str))} if self.on else value

    def open_record(self, record: dict[str, Any]) -> dict[str, Any]:
        """A journal record with its input and output readable. Another key's stay as they are."""
        opened = dict(record)
        for field in ("input", "output"):
            value = record.get(field)
            if isinstance(value, dict) and _SEALED.fullmatch(str(value.get("sealed"))):
                with suppress(SettingError, ValueError):
                    opened[field] = json.loads(self.open(value["sealed"]))
        return opened
