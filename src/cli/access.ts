import { text } from 'node:stream/consumers'
import { type Command, Option } from 'commander'
import { type Force, type MintedToken, type NewToken, ROLES, type UserRole } from '../index.js'
import { hubOf } from './admin.js'
import { collect, command, parseNumber } from './command.js'
import { forceOption, forcing } from './force.js'
import { print, table } from './output.js'

interface CreateOptions {
  readonly scope?: NewToken['permissionScopes']
  readonly pipeline?: string[]
  readonly collection?: string[]
  readonly expiresInDays?: number
  readonly owner?: string
  readonly json?: boolean
}

export function addAccessCommands(program: Command): void {
  command(program, 'console', 'print a link that signs in to the console once', 'courier console --user ada')
    .option('--user <name>', 'who it signs in (default: admin)')
    .action(async ({ user }: { user?: string }, self) => console.log(await hubOf(self).users.signInLink(user)))
  addTokens(
    command(
      program,
      'token',
      'manage bearer tokens for senders and for the admin API',
      'courier token create devices --pipeline intake',
    ),
  )
  addUsers(
    command(program, 'user', 'manage the users who sign in and own tokens', 'courier user add ada --role MANAGER'),
  )
}

/** The secret alone goes to standard output, so that a script can take it. */
function showMinted(minted: MintedToken, json: boolean | undefined): void {
  if (json) console.log(JSON.stringify(minted, null, 2))
  else if (minted.outputFile) console.log(`Wrote ${minted.id} to ${minted.outputFile}.`)
  else {
    console.error(`Made ${minted.id}. It is shown only this once:`)
    console.log(minted.token)
  }
}

function addTokens(token: Command): void {
  command(token, 'create <name>', 'make a token', 'courier token create devices --pipeline intake --expires-in-days 90')
    .option(
      '--scope <scope>',
      'gluesync.https_agent to send rows (the default), gluesync.api for the admin API, or gluesync.api_read to read it; may be given more than once',
      collect,
    )
    .option('--pipeline <name>', 'limit it to PIPELINE or PIPELINE/AGENT; may be given more than once', collect)
    .option(
      '--collection <name>',
      'limit it to this collection, and add it to that allowlist; may be given more than once',
      collect,
    )
    .option('--expires-in-days <days>', 'how long it works (default: for ever)', parseNumber)
    .option('--owner <user>', 'the user whose role limits it (default: admin)')
    .option('--json', 'print JSON')
    .action(async (name: string, { scope, pipeline, collection, expiresInDays, owner, json }: CreateOptions, self) => {
      const scopes = pipeline
        ?.map((text) => text.split('/'))
        .map(([pipelineId = '', agentId]) => ({ pipelineId, agentId }))
      const request = { name, owner, expiresInDays, permissionScopes: scope, scopes, collections: collection }
      showMinted(await hubOf(self).tokens.create(request), json)
    })

  command(token, 'list', 'list tokens, without their secrets', 'courier token list')
    .option('--json', 'print JSON')
    .action(async ({ json }: { json?: boolean }, self) => {
      const tokens = await hubOf(self).tokens.list()
      const rows = tokens.map(({ id, name, owner, state, permissionScopes, scopes, expiresAt }) => {
        const reach = scopes.map(({ pipelineId, agentId }) => (agentId ? `${pipelineId}/${agentId}` : pipelineId))
        return [id, name, owner, state, permissionScopes.join(','), reach.join(',') || 'all', expiresAt ?? 'never']
      })
      print(tokens, json, () => table(['ID', 'NAME', 'OWNER', 'STATE', 'SCOPES', 'PIPELINES', 'EXPIRES'], rows))
    })

  command(token, 'revoke <id>', 'make a token stop working', 'courier token revoke tok_0123456789abcdef')
    .addOption(forceOption("revoke it even if it is the CLI's own token"))
    .action(async (id: string, options: { force?: Force }, self) => {
      await forcing(options.force, (force) => hubOf(self).tokens.revoke(id, { force }))
      console.log(`Revoked ${id}.`)
    })

  command(
    token,
    'rotate <id>',
    'replace a token; the old one works for a while longer',
    'courier token rotate tok_0123456789abcdef',
  )
    .option('--overlap-hours <hours>', 'how long the old one still works', parseNumber, 24)
    .option('--json', 'print JSON')
    .action(async (id: string, { overlapHours, json }: { overlapHours: number; json?: boolean }, self) => {
      showMinted(await hubOf(self).tokens.rotate(id, { overlapHours }), json)
    })
}

const PASSWORD_STDIN = ['--password-stdin', 'read a password for the console from standard input'] as const

async function passwordOf({ passwordStdin }: { passwordStdin?: boolean }): Promise<string | undefined> {
  return passwordStdin ? (await text(process.stdin)).replace(/[\r\n]+$/, '') : undefined
}

function addUsers(user: Command): void {
  command(user, 'add <name>', 'add a user', 'courier user add ada --role MANAGER')
    .addOption(new Option('--role <role>', `one of ${ROLES.join(', ')}`).default('VIEWER'))
    .option(...PASSWORD_STDIN)
    .action(async (name: string, options: { role: UserRole; passwordStdin?: boolean }, self) => {
      await hubOf(self).users.add({ name, role: options.role, password: await passwordOf(options) })
      console.log(`Added ${name} as ${options.role.toUpperCase()}.`)
    })

  command(
    user,
    'reset-password <name>',
    'give a user a new password, and end their sessions',
    'courier user reset-password ada',
  )
    .option(...PASSWORD_STDIN)
    .action(async (name: string, options: { passwordStdin?: boolean }, self) => {
      const password = await hubOf(self).users.resetPassword(name, await passwordOf(options))
      if (options.passwordStdin) return console.log(`${name} has the new password.`)
      console.error(`The new password of ${name} is shown only this once:`)
      console.log(password)
    })

  command(user, 'list', 'list users', 'courier user list')
    .option('--json', 'print JSON')
    .action(async ({ json }: { json?: boolean }, self) => {
      const users = await hubOf(self).users.list()
      print(users, json, () =>
        table(
          ['NAME', 'ROLE', 'ADDED'],
          users.map(({ name, role, createdAt }) => [name, role, createdAt]),
        ),
      )
    })

  command(
    user,
    'set-role <name> <role>',
    `change a user's role: ${ROLES.join(', ')}`,
    'courier user set-role ada VIEWER',
  ).action(async (name: string, role: UserRole, _options, self) => {
    await hubOf(self).users.setRole(name, role)
    console.log(`${name} is now ${role.toUpperCase()}.`)
  })

  command(user, 'remove <name>', 'remove a user, and revoke their tokens', 'courier user remove ada').action(
    async (name: string, _options, self) => {
      await hubOf(self).users.remove(name)
      console.log(`Removed ${name}.`)
    },
  )
}
