"""Signing the page in and out."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from context_engine.errors import MemoryUnavailableError
from context_engine.http.dependencies import AppEngine
from context_engine.http.guard import COOKIE, WRONG_TOKEN, unauthorised
from context_engine.people.grant import Grant

COOKIE_SECONDS = 400 * 86_400  # the longest that browsers keep one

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
