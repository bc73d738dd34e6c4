// Most of the time that loading takes is Node compiling the code. So in the build for Node, the code that only scopes
// need is a file of its own, which the first scope's constructor loads. No call of a policy ever loads a file.
import { relative, sep } from 'node:path';
import { root } from '../entries.mjs';

/**
 * The rest of the root may use these files only once a scope exists. Keep out any file that must run before a test
 * installs its fake timers.
 */
const SCOPE_SOURCES = [
  /^js\/status\//,
  /^js\/scopes\/(redis\/|memory-access|outages|reader)/,
  /^js\/policies\/rate-limiter\/(redis-|sharded-store|overrides|slot-watch|take-within)/,
  /^js\/policies\/circuit-breaker\/(redis-circuit|quorum-circuit|handover)/,
  /^js\/engine\/readers/,
  /^js\/platform\/(tls|require)\.ts/,
];

export function isForScopes(sourcePath) {
  const path = relative(root, sourcePath).replaceAll(sep, '/');
  return SCOPE_SOURCES.some((pattern) => pattern.test(path));
}

const REQUIRES_ROOT = /^const require_root = require\("\.\/shared-root\.js"\);\n/m;
const REQUIRES_SCOPES = /^(const require_scopes = )?require\("\.\/shared-scopes\.js"\);\n/m;

const LOADER = `let scopeChunk;
const loadScopeChunk = () => scopeChunk ??= require("./shared-scopes.js")(exports, {});
exports.loadScopeChunk = loadScopeChunk;
`;

/**
 * Rewrites a CommonJS chunk, so that the scopes' chunk is loaded at its first use. That chunk is handed the root's
 * exports, since after a test runner has reset its modules, `require` would load a second root with other classes.
 */
export function loadScopesOnDemand(fileName, code) {
  if (fileName === 'shared-scopes.js') {
    // V8 compiles a function in parentheses at once, and so reads its text only one time.
    return `module.exports = (function (require_root, exports) {\n${code.replace(REQUIRES_ROOT, '')}\nreturn exports;\n});\n`;
  }
  if (fileName === 'shared-root.js') {
    return code.replace(REQUIRES_SCOPES, LOADER).replace(/\brequire_scopes\.([\w$]+)/g, '(loadScopeChunk().$1)');
  }
  return code.replace(REQUIRES_SCOPES, (_, declaration) =>
    declaration ? `${declaration}require("./shared-root.js").loadScopeChunk();\n` : '',
  );
}
