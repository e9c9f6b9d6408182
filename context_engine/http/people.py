"""Signing the page in and out, and a person's own settings."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from context_engine.agenda import notify
from context_engine.errors import LimitError, MemoryUnavailableError, SettingError
from context_engine.http.dependencies import AppEngine, Caller
from context_engine.http.guard import COOKIE, WRONG_TOKEN, unauthorised
from context_engine.people import preferences
from context_engine.people.grant import Grant

COOKIE_SECONDS = 400 * 86_400  # the longest that browsers keep one
SECONDS_BETWEEN_TESTS = 3

router = APIRouter(prefix="/api", tags=["people"])


class Me(BaseModel):
    """`signed_in` is false while no token exists, and so none is needed."""

    user: str
    read_only: bool
    signed_in: bool


def _me(grant: Grant) -> Me:
    return Me(user=grant.user, read_only=grant.read_only, signed_in=grant.by != "default")


class SignIn(BaseModel):
    token: Annotated[str, Field(max_length=200)]


@router.get("/me")
async def me(request: Request) -> Me:
    """Who the request acts as."""
    return _me(request.state.grant)


@router.post("/sign-in")
async def sign_in(engine: AppEngine, given: SignIn, request: Request, response: Response) -> Me:
    """Trade a token, or the code of a sign-in link, for a cookie."""
    token = given.token.strip()
    if not engine.people.grant(token):
        request.app.state.refusals.count(request)
        token = await engine.people.redeem(token) or token
        await engine.people.try_refresh()
    if not (grant := engine.people.grant(token)):
        raise unauthorised(WRONG_TOKEN)
    # A proxy may not say that it ended the TLS, but the browser's Origin does.
    secure = request.headers.get("origin", str(request.url)).startswith("https:")
    response.set_cookie(
        COOKIE, token, COOKIE_SECONDS, secure=secure, httponly=True, samesite="strict"
    )
    return _me(grant)


@router.post("/sign-out", status_code=204)
async def sign_out(engine: AppEngine, request: Request, response: Response) -> None:
    """Drop the cookie. A token that a sign-in link made for this browser is revoked."""
    if grant := engine.people.grant(request.cookies.get(COOKIE, "")):
        with suppress(MemoryUnavailableError):  # the browser still has to lose its only copy
            await engine.people.revoke(grant.user, *grant.basis, kind="browser")
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")


class OwnSettings(preferences.Preferences):
    """With the server's values, of which the zone overrules the user's own."""

    server_language: str
    server_timezone: str | None
    server_notify: bool


class NewSettings(BaseModel, extra="forbid"):
    """What is left out stays, and an empty value unsets. `notify` replaces all addresses."""

    language: Annotated[str | None, Field(max_length=20)] = None
    timezone: Annotated[str | None, Field(max_length=64)] = None
    voice: str | None = None
    notify: list[Annotated[str, Field(max_length=2000)]] | None = None


@router.get("/settings")
async def settings(engine: AppEngine, user: Caller) -> OwnSettings:
    """Your language, time zone and voice, and how many addresses your reminders go to."""
    own, addresses = await preferences.read(engine.memory, user)
    return OwnSettings(
        **dict(own),
        server_language=engine.settings.language,
        server_timezone=engine.settings.timezone,
        server_notify=len(addresses) > own.notify,
    )


@router.patch("/settings")
async def change_settings(engine: AppEngine, user: Caller, new: NewSettings) -> OwnSettings:
    """Change your own settings. They hold from your next call on."""
    voice = new.voice or ""
    if "/" in voice or voice.startswith(("~", ".")) or voice.endswith(".onnx"):
        raise SettingError("Give a voice's name. A file can be chosen only on the server itself.")
    given = new.model_dump(exclude={"notify"})
    await preferences.change(engine.memory, user, **given, addresses=new.notify, actor="api")
    return await settings(engine, user)


class Tested(BaseModel):
    """How many addresses were `tried`, how many `took` the test, and why the others did not."""

    tried: int
    took: int
    reasons: list[str]


@router.post("/settings/test")
async def send_test(engine: AppEngine, user: Caller, request: Request) -> Tested:
    """Send a line to each of your addresses."""
    _, addresses = await preferences.read(engine.memory, user)
    if not addresses:
        raise SettingError("There is no address to send a test to. Save one first.")
    tested: dict[str, float] = request.app.state.tested
    if time.monotonic() < tested.get(user, 0):
        raise LimitError("A test has just been sent. Wait a few seconds.")
    tested[user] = time.monotonic() + SECONDS_BETWEEN_TESTS
    text = "This is a test. Your reminders will arrive like this."
    sends = (notify.outcomes(engine.settings, [one], text) for one in addresses)
    reasons = [
        f"Address {number}: {outcomes[0]}"
        for number, outcomes in enumerate(await asyncio.gather(*sends), 1)
        if None not in outcomes
    ]
    return Tested(tried=len(addresses), took=len(addresses) - len(reasons), reasons=reasons)
