import { native } from './load.js';

/** The other side of `src/binding/hot.rs`: a handle, the time, and then the numbers of the call and its answer. */
export const operands: Float64Array = new Float64Array(64);

export const HANDLE = 0;
export const NOW = 1;
export const NUMBERS = 2;

export const hot: ReturnType<typeof native.createHotCalls> = native.createHotCalls(operands);
