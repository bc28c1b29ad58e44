/** Words as a command that can be pasted into a POSIX shell. shipstep itself never runs one through a shell. */
export function commandLine(words: string[]): string {
  return words
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`))
    .join(' ')
}
