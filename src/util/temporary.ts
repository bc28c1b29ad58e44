import { mkdtempSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { resolve } from 'node:path'
import { errorCode, ShipstepError } from './errors.ts'
import { lazy } from './lazy.ts'

/** A temporary folder that only this user can read. */
export async function makePrivateFolder(purpose: string, parent = tmpdir()): Promise<string> {
  try {
    return mkdtempSync(resolve(parent, `shipstep-${purpose}-`))
  } catch (error) {
    throw new ShipstepError(
      `The temporary folder ${parent} cannot be written (${errorCode(error)})`,
      'Set TMPDIR to a writable folder. In a Pod with a read-only file system, mount an emptyDir there.',
    )
  }
}

export function isInPrivateFolder(purpose: string, path: string): boolean {
  return path.includes(`/shipstep-${purpose}-`)
}

export async function withPrivateFolder<T>(
  purpose: string,
  use: (folder: string) => Promise<T>,
  parent?: string,
): Promise<T> {
  const folder = await makePrivateFolder(purpose, parent)
  try {
    return await use(folder)
  } finally {
    await rm(folder, { recursive: true, force: true })
  }
}

/** Like `withPrivateFolder`, but the folder is made only once it is asked for. */
export async function withLazyFolder<T>(
  purpose: string,
  use: (scratch: () => Promise<string>) => Promise<T>,
): Promise<T> {
  let folder: string | undefined
  const make = async (): Promise<string> => {
    folder = await makePrivateFolder(purpose)
    return folder
  }
  try {
    return await use(lazy(make))
  } finally {
    if (folder) await rm(folder, { recursive: true, force: true })
  }
}
