// GNU time gives the peak of the largest process, which may be a Helm. Each Node notes its own here.
process.on('exit', () =>
  require('node:fs').appendFileSync(
    process.env.BENCH_MEMORY_FILE,
    `${process.resourceUsage().maxRSS} ${process.argv[1]}\n`,
  ),
)
