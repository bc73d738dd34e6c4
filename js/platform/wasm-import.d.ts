/** `imports` in package.json chooses the way in which each runtime accepts a module. */
declare module '#wasm/*' {
  export default function compileWasm(): object;
}
