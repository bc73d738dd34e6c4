export { TestScope, type TestScopeOptions } from './test-scope.js';
