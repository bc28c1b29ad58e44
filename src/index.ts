/// <reference types="node" preserve="true" />

export { defineUpgrade, type Step, type Upgrade } from './modules/define.ts'
export type { StepContext } from './modules/step-context.ts'
