import { writeFileSync } from 'node:fs'
import { configJsonSchema } from 'courier-agent/hub'

writeFileSync('dist/courier.schema.json', `${JSON.stringify(await configJsonSchema(), null, 2)}\n`)
