// Writes the docs' settings tables from the schemas. With --check, it only names the pages that differ.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { configJsonSchema } from 'courier-agent/hub'

const BLOCK = /(<!-- settings: (.+) -->\n)(?:\|.*\n)*/g

/** The schema proper, without the alternatives that let editors take references and shorthands. */
const own = (node) => ({
  ...(node.anyOf?.find((choice) => choice.type !== 'string' || !/env/.test(choice.pattern ?? 'env')) ?? {}),
  ...node,
})

/** A step is a property, or `@name` for that plugin's settings. Lists and maps are entered on the way. */
function descend(node, step) {
  if (step.startsWith('@'))
    return node.allOf.find((rule) => own(rule.if.properties.plugin).const === step.slice(1)).then.properties.config
  const inner = own(node.properties[step])
  return inner.items?.properties || inner.items?.anyOf ? own(inner.items) : inner
}

function tableOf(node) {
  const entries = Object.entries(node.properties).map(([name, setting]) => [name, own(setting)])
  const rows = entries.flatMap(([name, setting]) => {
    if (!setting.description) return []
    const shown = setting.default === undefined || typeof setting.default === 'object' ? '' : `\`${setting.default}\``
    const options = (setting.enum ?? setting.items?.enum)?.map((option) => `\`${option}\``).join(', ')
    const meaning = [setting.description, options && `One of ${options}.`, setting.writeOnly && 'A secret.'].filter(
      Boolean,
    )
    return `| \`${name}\` | ${node.required?.includes(name) ? 'required' : shown} | ${meaning.join(' ')} |\n`
  })
  return `| Key | Default | Meaning |\n|---|---|---|\n${rows.join('')}`
}

const root = await configJsonSchema()
for (const page of readdirSync('docs/reference').map((name) => `docs/reference/${name}`)) {
  const before = readFileSync(page, 'utf8')
  const after = before.replace(
    BLOCK,
    (_, marker, path) => marker + tableOf(path.split(' ').slice(1).reduce(descend, root)),
  )
  if (after === before) continue
  if (process.argv.includes('--check')) console.log(`${page} is out of date. Run: npm run docs`)
  else writeFileSync(page, after)
}
