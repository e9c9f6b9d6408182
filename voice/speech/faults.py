"""How a fault in speech reaches the rest of the call."""

from pipecat.processors.frame_processor import FrameProcessor

from context_engine.errors import AnnieError, SettingError


async def report(processor: FrameProcessor, error: Exception) -> None:
    """Send an error frame that the user may see. A wrong setting also stops further tries."""
    if isinstance(error, AnnieError):
        message = str(error)
    else:
        # A library's own message may quote what was said.
        message = f"{type(processor).__name__} failed ({type(error).__name__}). Run `annie doctor`."
    await processor.push_error(message, force_treat_as_permanent=isinstance(error, SettingError))
