"""One line of `annie doctor`."""

from pydantic import BaseModel


class Check(BaseModel, frozen=True):
    name: str
    ok: bool
    detail: str
    remedy: str = ""
