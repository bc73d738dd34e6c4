import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

test('the types fit those of Express, Fastify and Hono', () => {
  const path = fileURLToPath(new URL('frameworks.types.mts', import.meta.url));
  const options = { strict: true, target: ts.ScriptTarget.ES2023, module: ts.ModuleKind.NodeNext, types: ['node'] };
  const program = ts.createProgram([path], options);
  const problems = program.getSemanticDiagnostics(program.getSourceFile(path));
  expect(ts.formatDiagnostics(problems, ts.createCompilerHost(options))).toBe('');
});
