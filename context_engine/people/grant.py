"""What a request is allowed. The guard puts it in `request.state.grant`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Grant:
    """Whose memory a request reaches, and whether it may change it."""

    user: str
    read_only: bool = False
    #: A token, nothing because none exists yet, or the credential in the home.
    by: Literal["token", "default", "home"] = "token"
    #: The digests of the tokens that it rests on. It lapses with the last of them.
    basis: frozenset[str] = frozenset()
