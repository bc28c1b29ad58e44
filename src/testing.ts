export { type ClusterOptions, startCluster, type TestCluster } from './sandbox/cluster.ts'
