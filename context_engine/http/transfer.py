"""Import and export for the page."""

import asyncio
import os
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from context_engine.errors import AnnieError
from context_engine.http.dependencies import AppEngine, Asking
from context_engine.store.history import Transcript
from context_engine.transfer.exporting import export_zip
from context_engine.transfer.importing import import_paths
from context_engine.transfer.redating import redate
from context_engine.transfer.report import Report

MAX_UPLOAD_BYTES = 20 * 2**30

_BYTES = {"schema": {"type": "string", "format": "binary"}}

router = APIRouter(prefix="/api")


@router.post(
    "/import",
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/octet-stream": _BYTES}}
    },
)
async def import_file(
    engine: AppEngine,
    asker: Asking,
    request: Request,
    name: Annotated[str, Query(max_length=500)] = "upload",
    me: Annotated[str | None, Query(max_length=500)] = None,
    encoding: Annotated[str | None, Query(max_length=50)] = None,
    modified: Annotated[int | None, Query(ge=0, le=2**32)] = None,
) -> Report:
    """Import the file or zip that is the request's body. `me` names the speaker who is the user.

    `modified`, in seconds since 1970, dates a conversation that has no date of its own.
    """
    too_large = HTTPException(413, f"Over {MAX_UPLOAD_BYTES >> 30} GB; use `annie import`.")
    if int(request.headers.get("content-length") or 0) > MAX_UPLOAD_BYTES:
        raise too_large
    try:
        # In the home, because the usual place for temporary files may be held in memory; and
        # without a name, so that a crash leaves no copy behind.
        with tempfile.TemporaryFile(dir=engine.settings.home) as file:
            async for chunk in request.stream():
                if file.tell() + len(chunk) > MAX_UPLOAD_BYTES:
                    raise too_large
                await asyncio.to_thread(file.write, chunk)
            await asyncio.to_thread(file.seek, 0)
            if modified:
                os.utime(file.fileno(), (modified, modified))
            paths = {Path(f"/dev/fd/{file.fileno()}"): name}
            return await import_paths(engine, asker, paths, me=me, encoding=encoding)
    except ClientDisconnect:
        raise HTTPException(400, "The upload was cut off, and nothing was imported.") from None
    except OSError as error:
        raise AnnieError(f"Cannot hold the upload in ANNIE_HOME: {error.strerror}.") from None


class NewDate(BaseModel, extra="forbid"):
    started_at: datetime


@router.patch("/sessions/{id}")
async def correct_date(engine: AppEngine, asker: Asking, id: str, new: NewDate) -> Transcript:
    """Move an imported session to its true start. A time with no zone is the user's."""
    await redate(engine, asker, id, new.started_at)
    return await engine.show(asker, id)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/zip": _BYTES}}},
)
async def export(engine: AppEngine, asker: Asking) -> StreamingResponse:
    """All of the user's data, as a zip that an import restores."""
    await engine.ingest(asker.user)  # so that an outage is an error, not a broken download
    name = f"annie-{asker.user}-{asker.now():%Y-%m-%d}.zip"
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return StreamingResponse(
        export_zip(engine, asker.user), media_type="application/zip", headers=headers
    )
