import { defineUpgrade } from 'shipstep'

type Database = { spec: { version: number }; status?: { version: number } }
const database = { apiVersion: 'db.example.com/v1', kind: 'Database', namespace: 'db', name: 'main' }

export default defineUpgrade({
  version: '6.5.0',
  description: 'Take the database to 17, one major version at a time',
  pre: [
    { id: 'new-operator', run: ({ helmfile }) => helmfile.sync('name=db-operator') },
    {
      id: 'step-database',
      when: async ({ kube }) => (await kube.get(database)) !== undefined,
      async run({ kube, waitFor }) {
        const read = () => kube.get<Database>(database)
        const first = await waitFor('the database', read)
        for (let version = first.spec.version; version <= 17; version++) {
          await kube.patch(database, { spec: { version } })
          await waitFor(`version ${version}`, async () => (await read())?.status?.version === version)
        }
      },
    },
  ],
})
