// The microphone, which follows the headset when one is plugged in or pulled out.

import { UNREACHABLE } from "../api.js";

const RATE = 16000;
const REFUSALS = {
  NotAllowedError: "The microphone is blocked. Allow it in this site’s settings, or type instead.",
  NotFoundError: "No microphone was found. Connect one, or type instead.",
  NotReadableError: "Another program is using the microphone. Close it, or type instead.",
};

export const NEEDS_HTTPS =
  "The microphone needs HTTPS. Open this page at an https:// address or on localhost, or type instead.";

export async function microphones() {
  const devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  return devices.filter(({ kind, label }) => kind === "audioinput" && label);
}

export class Microphone {
  #stream;
  #context;
  #enabled = true;
  #attempt = 0;

  /** `onAudio(samples, rate)` gets every 20 ms; `onLost()` is told when the device goes away. */
  constructor(onAudio, onLost) {
    Object.assign(this, { onAudio, onLost });
  }

  /** Open a device, or the default one if that is missing. Resolves to false if it was closed
   * meanwhile. After an error, which is fit to show, no device is held. */
  async open(deviceId) {
    if (!isSecureContext) throw new Error(NEEDS_HTTPS);
    this.close();
    const attempt = this.#attempt;
    const ask = (device) =>
      navigator.mediaDevices.getUserMedia({
        audio: { echoCancellation: true, noiseSuppression: true, channelCount: 1, ...device },
      });
    const stream = await (deviceId ? ask({ deviceId: { exact: deviceId } }) : Promise.reject())
      .catch(() => ask())
      .catch((error) => {
        throw new Error(REFUSALS[error.name] ?? `The microphone failed: ${error.message}`);
      });
    if (attempt !== this.#attempt) {
      stream.getTracks().forEach((track) => track.stop());
      return false;
    }
    this.#stream = stream;
    this.enabled = this.#enabled;
    stream.getAudioTracks()[0].onended = this.onLost;
    await this.#capture(stream).catch((error) => {
      if (attempt !== this.#attempt) return;
      this.close();
      // The worklet's file comes from the server.
      throw new Error(error.name === "AbortError" ? UNREACHABLE : `The microphone failed: ${error.message}`);
    });
    return attempt === this.#attempt;
  }

  async #capture(stream) {
    let source;
    try {
      source = (this.#context = new AudioContext({ sampleRate: RATE })).createMediaStreamSource(stream);
    } catch {
      // Some browsers can't resample a microphone. The server takes any rate.
      this.#context?.close();
      source = (this.#context = new AudioContext()).createMediaStreamSource(stream);
    }
    const { context } = source;
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const node = new AudioWorkletNode(context, "capture");
    node.port.onmessage = ({ data }) => this.onAudio(data, context.sampleRate);
    source.connect(node).connect(context.destination); // silent, but an unheard node may not run
  }

  /** Disabled, it gives silence, which the server needs in order to end a turn. */
  set enabled(enabled) {
    this.#enabled = enabled;
    for (const track of this.#stream?.getTracks() ?? []) track.enabled = enabled;
  }

  wake() {
    this.#context?.resume();
  }

  close() {
    this.#attempt++;
    this.#stream?.getTracks().forEach((track) => track.stop());
    this.#context?.close();
    this.#stream = this.#context = undefined;
  }
}
