export { startCluster, type TestCluster } from './cluster.ts'
