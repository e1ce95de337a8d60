import { expect, test } from 'vitest'
import { pipelineSchema } from '../../../src/config/schema.js'
import { controlOf } from '../../../src/console/forms/controls.js'
import { startHub } from '../../support/hub.js'

/** Each setting under a schema, with the control that the form gives it. */
function controlsIn(schema, path) {
  const control = controlOf(schema)
  const inner = { group: schema.properties, list: { item: schema.items }, map: { value: schema.additionalProperties } }[
    control
  ]
  return [[path, control], ...Object.entries(inner ?? {}).flatMap(([key, own]) => controlsIn(own, `${path}.${key}`))]
}

test('every setting has a control of its own kind, and only free-form constants are edited as a tree', async () => {
  const plugins = (await (await startHub({ admin: { port: 0 } })).admin('GET', '/plugins')).json
  const schemas = plugins.flatMap(({ name, source, target, resources }) => [
    ...[source, target].flatMap((role) => (role ? [[name, role.settings]] : [])),
    ...Object.entries(resources),
  ])
  const all = [['pipeline', pipelineSchema], ...schemas].flatMap(([name, schema]) => controlsIn(schema, name))
  const trees = all.filter(([, control]) => control === 'tree').map(([path]) => path.split('.').slice(-2).join('.'))
  expect(all.length).toBeGreaterThan(300)
  // An agent's `config` is drawn from its plugin's schema, and the rule editor has a text box for `call`.
  expect(new Set(trees)).toEqual(
    new Set(['batch.action', 'batch.fields', 'respond.body', 'source.config', 'item.config', 'value.call']),
  )
})
