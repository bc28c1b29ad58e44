export { type ClusterOptions, startCluster, type TestCluster } from './commands/sandbox/cluster.ts'
