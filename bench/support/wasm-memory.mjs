// Import this before polly-native, which gives no access to its WebAssembly instances.
const memories = [];

WebAssembly.Instance = class extends WebAssembly.Instance {
  constructor(...args) {
    super(...args);
    memories.push(this.exports.memory);
  }
};

/** WebAssembly's memory never shrinks, so this is also its peak. */
export const wasmBytes = () => memories.reduce((bytes, { buffer }) => bytes + buffer.byteLength, 0);
