// Rewrites the bundler's CommonJS into code that does the same, and that Node loads sooner.

const EXPORT_BY_GETTER =
  /^Object\.defineProperty\(exports, "([\w$]+)", \{\s+enumerable: true,\s+get: function\(\) \{\s+return ([\w$]+);\s+\}\s+\}\);$/gm;

/** A getter would follow a variable that is assigned again, but js/ exports no such variable. */
export function withPlainExports(code) {
  return code.replace(EXPORT_BY_GETTER, 'exports.$1 = $2;');
}

/** One character beyond Latin-1 makes V8 keep a whole file at two bytes for each character. */
export function asAscii(code) {
  return code.replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
