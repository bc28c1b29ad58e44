/// <reference types="node" preserve="true" />

export { ApiError } from './clients/kube/api-error.ts'
export type { LiveObject, Manifest } from './objects/object.ts'
export { defineUpgrade, type Remedy, type Step, type Upgrade } from './plan/modules/define.ts'
export type { ArgoCd, KindRef, Kube, ObjectRef, StepContext, Wait } from './plan/modules/step-context.ts'
