// Plays Annie's voice without gaps, and stops at once when she is interrupted.

const RATE = 24000; // the voice's own, since resampling chunk by chunk would click
const LEAD_SECONDS = 0.08; // absorbs the network's jitter

export class Speaker {
  #context;
  #playing = new Set();
  #until = 0;

  /** Call this within a click: browsers start no sound otherwise. */
  wake() {
    (this.#context ??= new AudioContext({ sampleRate: RATE })).resume();
  }

  play({ samples, rate }) {
    const context = this.#context;
    if (context?.state !== "running") return;
    const buffer = context.createBuffer(1, samples.length, rate);
    buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(context.destination);
    source.onended = () => this.#playing.delete(source);
    this.#playing.add(source);
    if (this.#until < context.currentTime) this.#until = context.currentTime + LEAD_SECONDS;
    source.start(this.#until);
    this.#until += buffer.duration;
  }

  hush() {
    for (const source of this.#playing) source.stop();
    this.#until = 0;
  }

  /** Short notes, for someone who isn't looking at the screen. */
  tone(...pitches) {
    this.wake();
    const context = this.#context;
    if (context.state !== "running") return; // notes that waited for a click would come too late
    pitches.forEach((frequency, index) => {
      const at = context.currentTime + index * 0.16;
      const note = new OscillatorNode(context, { frequency });
      const volume = new GainNode(context, { gain: 0 });
      volume.gain.setTargetAtTime(0.15, at, 0.01).setTargetAtTime(0, at + 0.1, 0.02);
      note.connect(volume).connect(context.destination);
      note.start(at);
      note.stop(at + 0.25);
    });
  }
}
