// Pipecat's protobuf frames, as far as a call uses them.

const FRAME = { audio: 2, message: 4, interruption: 5 };
const AUDIO = { samples: 3, rate: 4, channels: 5 };
const MESSAGE_DATA = 1;
const [VARINT, BYTES] = [0, 2];

function varint(value) {
  const bytes = [];
  for (; value > 127; value >>>= 7) bytes.push((value & 127) | 128);
  return [...bytes, value];
}

/** Encode `{field number: integer or bytes}`. */
function encode(fields) {
  const parts = Object.entries(fields).flatMap(([field, value]) =>
    typeof value === "number"
      ? [[field * 8 + VARINT, ...varint(value)]]
      : [[field * 8 + BYTES, ...varint(value.length)], value],
  );
  const bytes = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let at = 0;
  for (const part of parts) {
    bytes.set(part, at);
    at += part.length;
  }
  return bytes;
}

function decode(bytes) {
  const fields = {};
  let at = 0;
  const integer = () => {
    let value = 0;
    for (let scale = 1, more = true; more; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      more = bytes[at++] > 127;
    }
    return value;
  };
  while (at < bytes.length) {
    const [key, value] = [integer(), integer()];
    fields[key >> 3] = (key & 7) === BYTES ? bytes.slice(at, (at += value)) : value;
  }
  return fields;
}

export const audioFrame = (samples, rate) =>
  encode({
    [FRAME.audio]: encode({
      [AUDIO.samples]: new Uint8Array(samples.buffer),
      [AUDIO.rate]: rate,
      [AUDIO.channels]: 1,
    }),
  });

export const messageFrame = (message) =>
  encode({
    [FRAME.message]: encode({ [MESSAGE_DATA]: new TextEncoder().encode(JSON.stringify(message)) }),
  });

/** A frame as `{type, data}`: an RTVI message, "audio" or "interruption". Others give null. */
export function readFrame(buffer) {
  const frame = decode(new Uint8Array(buffer));
  if (frame[FRAME.message]) {
    return JSON.parse(new TextDecoder().decode(decode(frame[FRAME.message])[MESSAGE_DATA]));
  }
  if (frame[FRAME.audio]) {
    const { [AUDIO.samples]: bytes, [AUDIO.rate]: rate } = decode(frame[FRAME.audio]);
    return bytes ? { type: "audio", data: { samples: new Int16Array(bytes.buffer), rate } } : null;
  }
  return frame[FRAME.interruption] ? { type: "interruption" } : null;
}
