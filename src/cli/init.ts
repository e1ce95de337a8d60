import { mkdir, writeFile } from 'node:fs/promises'
import { dirname } from 'node:path'
import type { Command } from 'commander'
import { command, configFileOf } from './command.js'

const STARTER = `# yaml-language-server: $schema=./node_modules/courier-agent/dist/courier.schema.json
pipelines:
  - name: intake
    source:
      plugin: courier
      config:
        inboundPort: 8090
        courier:
          collections:
            - name: shop
              endpoints:
                - name: orders # takes POST /shop/orders/{id}
                  httpVerb: POST
                  path: /orders/{id}
                  bindings:
                    - { name: id, location: PATH, type: NUMBER }
                    - { name: total, type: NUMBER }
                    - { name: customer.email, required: false }
          tokens:
            - { name: shop-client, outputFile: ./shop-token.json }
    targets:
      - name: db
        plugin: sqlite
        config: { path: ./shop.db }
        entities:
          - source: shop.orders
            target: main.orders
            columns: { id: id, total: total, email: customer.email } # target column: source column
`

export function addInit(program: Command): void {
  command(program, 'init', 'write a working HTTP to SQLite configuration', 'courier init').action(
    async (_options, self) => {
      const file = configFileOf(self)
      await mkdir(dirname(file), { recursive: true })
      await writeFile(file, STARTER, { flag: 'wx' }).catch((error) => {
        throw error.code === 'EEXIST' ? new Error(`${file} exists, and was left as it is.`) : error
      })
      console.log(`Wrote ${file}. Next: courier run${file === 'courier.yaml' ? '' : ` -c ${file}`}`)
    },
  )
}
