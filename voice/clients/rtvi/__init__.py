"""RTVI, over a WebSocket or WebRTC."""
