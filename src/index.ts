/// <reference types="node" preserve="true" />

export type { StepContext } from './upgrade/context.ts'
export { defineUpgrade, type Step, type Upgrade } from './upgrade/define.ts'
