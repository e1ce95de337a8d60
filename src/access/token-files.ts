/** The tokens that a source declares in the configuration, and the files that they are written to. */

import { existsSync } from 'node:fs'
import { readFile, stat } from 'node:fs/promises'
import type { Fault, Logger } from '../../sdk/index.js'
import { errorMessage } from '../../sdk/kit/index.js'
import { INBOUND_SCOPE, type Token, type TokenRequest, tokenState } from '../config/access-model.js'
import { ConfigError } from '../config/document.js'
import type { DeclaredToken } from '../config/schema.js'
import type { PipelineSpec } from '../config/setup.js'
import { whyUnwritable, writePrivateFile } from '../store/files.js'
import { type Access, mintToken } from './access.js'
import { joinedAllowlists } from './allowlists.js'

function declaredRequest(pipeline: PipelineSpec, declared: DeclaredToken): TokenRequest {
  const { name, expiresInDays, collections } = declared
  const scopes = [{ pipelineId: pipeline.name, agentId: pipeline.source.name }]
  return { name, expiresInDays, collections, scopes, permissionScopes: [INBOUND_SCOPE] }
}

/** The stored token that a declaration stands for, whatever its state. */
export function findDeclared(access: Access, pipeline: string, name: string): Token | undefined {
  return [...access.tokens.values()].find(
    (token) => token.outputFile && !token.rotatedTo && token.name === name && token.scopes[0]?.pipelineId === pipeline,
  )
}

const cannotWrite = (name: string, file: string, reason: string): string =>
  `The token "${name}" can't be written to ${file}. ${reason.replace(/\.?$/, '.')} Fix that, or change its "outputFile".`

/** Says why a token's file can't be written, if that shows without writing it. */
export async function tokenFileError(name: string, file: string): Promise<string | undefined> {
  const reason = await whyUnwritable(file)
  return reason && cannotWrite(name, file, reason)
}

/** For `courier check`, which reads no store. It takes a token whose file exists to have been made already. */
export async function tokenFileErrors(pipelines: readonly PipelineSpec[]): Promise<Fault[]> {
  const errors: Fault[] = []
  for (const { source } of pipelines) {
    for (const { name, outputFile } of source.tokens) {
      const isMade = (await stat(outputFile).catch(() => undefined))?.isFile()
      const message = isMade ? undefined : await tokenFileError(name, outputFile)
      if (message) errors.push({ path: [...source.path, 'tokens'], message })
    }
  }
  return errors
}

export function writeTokenFile(path: string, secret: string, { id, name, scopes }: Token): Promise<void> {
  return writePrivateFile(path, `${JSON.stringify({ token: secret, tokenId: id, name, ...scopes[0] }, null, 2)}\n`)
}

/**
 * Makes each declared token once. The file comes first: a crash in between then makes the token again, where
 * the other order would leave one that nobody has.
 */
export async function createDeclaredTokens(
  access: Access,
  pipelines: readonly PipelineSpec[],
  log: Logger,
): Promise<void> {
  for (const pipeline of pipelines) {
    for (const declared of pipeline.source.tokens) {
      if (findDeclared(access, pipeline.name, declared.name)) continue
      const { token, secret } = mintToken(declaredRequest(pipeline, declared), access.defaultOwner)
      if (existsSync(declared.outputFile))
        log.warn(
          `${declared.outputFile} is being overwritten with a new token, since this hub doesn't know the one in it.`,
        )
      await writeTokenFile(declared.outputFile, secret, token).catch((error) => {
        throw new ConfigError([cannotWrite(declared.name, declared.outputFile, errorMessage(error))])
      })
      await access.save({ tokens: [{ ...token, outputFile: declared.outputFile }] })
    }
  }
}

/**
 * Brings declared tokens in line with the configuration, and revokes those that have left it. In a cluster a token's file
 * is only on the node that made it.
 */
export async function updateDeclaredTokens(
  access: Access,
  pipelines: readonly PipelineSpec[],
  log: Logger,
  expectsFiles: boolean,
): Promise<void> {
  const changed: Token[] = []
  for (const token of access.tokens.values()) {
    if (!token.outputFile) continue
    const pipeline = pipelines.find(({ name }) => name === token.scopes[0]?.pipelineId)
    const declared = pipeline?.source.tokens.find(({ name }) => name === token.name)
    if (!pipeline || !declared) {
      changed.push({ ...token, outputFile: undefined, revokedAt: token.revokedAt ?? new Date().toISOString() })
      continue
    }
    const { outputFile, expiresInDays } = declared
    const expiresAt =
      expiresInDays === token.expiresInDays || token.rotatedTo
        ? token.expiresAt
        : expiresInDays === undefined
          ? undefined
          : new Date(Date.parse(token.createdAt) + expiresInDays * 86_400_000).toISOString()
    const joins = joinedAllowlists(pipeline, declared.collections, [...access.tokens.values()], token)
    const updated = { ...token, ...declaredRequest(pipeline, declared), outputFile, expiresAt, joins }
    if (JSON.stringify(updated) !== JSON.stringify(token)) changed.push(updated)
    // After a restore, the file may hold a successor that this store has never had.
    const inFile = !expectsFiles || (await readFile(outputFile, 'utf8').catch(() => '')).includes(token.id)
    const state = inFile ? tokenState(updated) : `not in ${outputFile}`
    if (state !== 'active' && !token.rotatedTo) {
      log.warn(`The token "${token.name}" is ${state}. For a new one: courier token rotate ${token.id}`)
    }
  }
  if (changed.length > 0) await access.save({ tokens: changed })
}
