/** Reads an OpenAPI file, lists the fields of each operation that writes, and stores the list. It validates nothing. */
import { readFileSync, writeFileSync } from 'node:fs'

const [file, output] = process.argv.slice(2)
const document = JSON.parse(readFileSync(file, 'utf8'))
const resolve = (node) =>
  node.$ref
    ?.split('/')
    .slice(1)
    .reduce((parent, step) => parent[step], document) ?? node

function fieldsOf(node, steps) {
  const { properties, type } = resolve(node)
  if (!properties || steps.length >= 4) return [{ name: steps.join('.'), type }]
  return Object.entries(properties).flatMap(([name, inner]) => fieldsOf(inner, [...steps, name]))
}

const endpoints = Object.entries(document.paths).flatMap(([path, item]) =>
  Object.entries(item)
    .filter(([verb]) => verb !== 'get')
    .map(([verb, { parameters, requestBody }]) => ({
      verb,
      path,
      parameters: parameters.map((parameter) => resolve(parameter).name),
      fields: requestBody ? fieldsOf(requestBody.content['application/json'].schema, []) : [],
    })),
)
writeFileSync(output, JSON.stringify(endpoints), { flush: true })
