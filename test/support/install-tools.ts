import { findTools } from '../../src/testing/tools.ts'

export async function setup() {
  await findTools()
}
