import { defineConfig } from 'tsup'

const libraries = {
  courier: 'plugins/courier/index.ts',
  writer: 'plugins/http-writer/index.ts',
  sqlite: 'plugins/sqlite/index.ts',
  postgres: 'plugins/postgres/index.ts',
  hub: 'src/index.ts',
  sdk: 'sdk/index.ts',
  kit: 'sdk/kit/index.ts',
  sql: 'sdk/sql/index.ts',
  testing: 'sdk/testing/index.ts',
}

export default defineConfig([
  {
    entry: {
      ...libraries,
      cli: 'src/cli/main.ts',
      'listener-thread': 'plugins/courier/source/threads/main.ts',
      'http-thread': 'plugins/http/thread.ts',
    },
    dts: { entry: libraries },
    format: 'esm',
    target: 'node20',
    clean: ['!console.*'],
    removeNodeProtocol: false,
    onSuccess: 'node scripts/write-schema.js',
  },
  {
    entry: { console: 'plugins/console.ts' },
    tsconfig: 'src/console/tsconfig.json',
    format: 'esm',
    platform: 'browser',
    target: 'es2022',
    minify: true,
    banner: { js: '/*! Includes Preact, © Jason Miller, and uPlot, © Leon Sorokin, under the MIT licence. */' },
  },
])
