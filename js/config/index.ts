export { PolicyRegistry, type PolicyRegistryOptions, type ReloadEventArgs } from './registry.js';
export type { PipelineConfig, RegistryConfig } from './types.js';
