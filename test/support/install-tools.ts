import { findTools } from '../../src/sandbox/tools.ts'

export async function setup() {
  await findTools()
}
