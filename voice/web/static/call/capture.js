// The audio worklet that cuts the microphone's signal into 20 ms of 16-bit samples.

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    chunk = new Int16Array(Math.round(sampleRate / 50));
    filled = 0;

    process([[samples = []]]) {
      for (const sample of samples) {
        this.chunk[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
        if (this.filled === this.chunk.length) {
          this.port.postMessage(this.chunk);
          this.filled = 0;
        }
      }
      return true;
    }
  },
);
