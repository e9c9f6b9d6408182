// Pipecat's own client, as an application would use it. The default media manager would load a
// script from another site, so each transport gets the one that needs no network.

import { PipecatClient } from "@pipecat-ai/client-js";
import * as rtc from "@pipecat-ai/small-webrtc-transport";
import * as ws from "@pipecat-ai/websocket-transport";

const TRANSPORTS = {
  websocket: () => [
    new ws.WebSocketTransport({ mediaManager: new ws.WavMediaManager(512, 16000) }),
    { wsUrl: `ws://${location.host}/ws?greet=false` },
  ],
  webrtc: () => [
    new rtc.SmallWebRTCTransport({ mediaManager: new rtc.WavMediaManager(), iceServers: [] }),
    { webrtcRequestParams: { endpoint: "/api/offer", requestData: { greet: false } } },
  ],
};

/** Keep the loudest sample that a track has carried. */
function listen(track, seen) {
  const stream = new MediaStream([track]);
  Object.assign(new Audio(), { srcObject: stream }).play(); // a track that nothing plays is silent
  const analyser = new AnalyserNode(new AudioContext(), { fftSize: 8192 });
  analyser.context.createMediaStreamSource(stream).connect(analyser);
  const samples = new Float32Array(analyser.fftSize);
  setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    seen.peak = Math.max(seen.peak, ...samples);
  }, 100);
}

window.call = async (kind) => {
  const seen = (window.seen = { heard: "", spoken: "", peak: 0, errors: [], session: null });
  const [transport, where] = TRANSPORTS[kind]();
  window.client = new PipecatClient({
    transport,
    enableMic: true,
    callbacks: {
      onUserTranscript: ({ text }) => (seen.heard += ` ${text}`),
      onBotTtsText: ({ text }) => (seen.spoken += ` ${text}`),
      onServerMessage: (data) => data.type === "session" && (seen.session = data.id),
      onError: (error) => seen.errors.push(error),
      onTrackStarted: (track, who) => track.kind === "audio" && !who?.local && listen(track, seen),
    },
  });
  if (kind === "websocket") {
    const play = ws.WavMediaManager.prototype.bufferBotAudio;
    ws.WavMediaManager.prototype.bufferBotAudio = function (samples, ...rest) {
      seen.peak = Math.max(seen.peak, Math.max(...samples) / 32768);
      return play.call(this, samples, ...rest);
    };
  }
  await client.connect(where);
};
