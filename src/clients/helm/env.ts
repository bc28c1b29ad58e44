/** Helm's heap is small, and by default it spends a tenth of its CPU on keeping it so. A `GOGC` of the user's wins. */
export function helmEnv(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return { GOGC: '300', ...env }
}
