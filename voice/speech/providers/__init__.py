"""What ANNIE_STT and ANNIE_TTS can name: a file each, listed in `voice.settings`."""
