import { once } from 'node:events'
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { request } from 'node:https'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { loadIdentity } from '../../sdk/kit/index.js'
import { startApi } from '../support/api.js'
import { lacks, tempDir } from '../support/basics.js'
import { httpSource, httpTarget, onePipeline, orderEndpoints, orderEntities } from '../support/configs.js'
import { startHub } from '../support/hub.js'
import { openInbound } from '../support/inbound.js'
import { makeAuthority, PASSWORD } from '../support/keystores.js'
import { courier, runHub, writeConfig } from '../support/process.js'

describe.skipIf(lacks('TLS', 'openssl', 'keytool'))('TLS', () => {
  let pki
  beforeAll(() => {
    pki = makeAuthority(mkdtempSync(join(tmpdir(), 'courier-pki-')))
    for (const name of ['rsa', 'ec']) {
      pki.pkcs12(name, `${name}.p12`)
      pki.pkcs12(name, `${name}-legacy.p12`, '-legacy')
      pki.pkcs12(name, `${name}-unicode.p12`, '', 'pässwörd✓')
      pki.convert(`${name}.p12`, 'both.jks', 'JKS')
      pki.convert(`${name}.p12`, 'both.p12', 'PKCS12')
    }
    const encrypted = pki.openssl(`pkcs8 -topk8 -in ec.key -passout pass:${PASSWORD}`)
    writeFileSync(pki.path('encrypted.pem'), encrypted + pki.server.cert)
    pki.truststore('trust.jks', 'JKS')
    pki.truststore('trust.p12', 'PKCS12')
  })
  afterAll(() => rmSync(pki.dir, { recursive: true }))

  /** The name on the certificate, for a client that trusts only the root. */
  async function presentedAt(url) {
    const [response] = await once(request(`${url}/healthz`, { ca: pki.ca, agent: false }).end(), 'response')
    const { subject } = response.socket.getPeerCertificate()
    response.resume()
    return subject.CN
  }

  test.each([
    ...['rsa', 'ec'].flatMap((name) => [
      [`${name}.p12`, name, PASSWORD],
      [`${name}-legacy.p12`, name, PASSWORD],
      [`${name}-unicode.p12`, name, 'pässwörd✓'],
      [`${name}.pem`, name, undefined],
      ['both.jks', name, PASSWORD, name.toUpperCase()],
      ['both.p12', name, PASSWORD, name],
    ]),
    ['encrypted.pem', 'ec', PASSWORD],
  ])('the listener serves %s with the whole chain of %s', async (file, name, password, alias) => {
    const settings = {
      inboundTlsKeystorePath: pki.path(file),
      inboundTlsKeystorePassword: password,
      inboundTlsKeyAlias: alias,
    }
    expect(await presentedAt((await openInbound(orderEndpoints(), { settings })).url)).toBe(name)
  })

  test.each([
    [{ file: 'both.jks' }, /several keys \(.*rsa.*\)/],
    [{ file: 'both.p12', alias: 'dsa' }, /no key with the alias "dsa"/],
    [{ file: 'trust.p12' }, /no private key/],
    ...['rsa.p12', 'both.jks', 'encrypted.pem'].map((file) => [{ file, password: 'wrong' }, /Check the password/]),
  ])('%j is refused with its cause', async ({ file, ...rest }, message) => {
    await expect(loadIdentity({ path: pki.path(file), password: PASSWORD, ...rest })).rejects.toThrow(message)
  })

  test('a connection that has ended no longer counts against the limit', async () => {
    const settings = { inboundTlsKeystorePath: pki.path('ec.pem'), maxConnections: 1 }
    const { url } = await openInbound(orderEndpoints(), { settings })
    for (let round = 0; round < 3; round++) await expect.poll(() => presentedAt(url)).toBe('ec')
  })

  test('listener threads serve the certificate, and the next one after a reload', async () => {
    const config = (file) =>
      onePipeline(httpSource(orderEndpoints(), { serverThreads: 2, inboundTlsKeystorePath: pki.path(file) }), [])
    const { hub } = await startHub(config('rsa.pem'))
    const presented = () => Promise.all(Array.from({ length: 8 }, () => presentedAt(hub.listeners[0].url)))
    expect(new Set(await presented())).toEqual(new Set(['rsa']))
    await hub.reload({ config: config('ec.pem') })
    expect(new Set(await presented())).toEqual(new Set(['ec']))
  })

  test('SIGHUP reads the keystores again, and the CLI reaches an admin port that has TLS', async () => {
    const dir = tempDir()
    const install = (name) => copyFileSync(pki.path(`${name}.pem`), join(dir, 'server.pem'))
    install('rsa')
    const admin = { port: 0, tls: { keystorePath: 'server.pem' } }
    const hub = await runHub(
      writeConfig(dir, onePipeline(httpSource(undefined, { inboundTlsKeystorePath: 'server.pem' }), [], { admin })),
    )
    expect([await presentedAt(hub.url), (await courier(dir, 'status')).code]).toEqual(['rsa', 0])
    install('ec')
    hub.child.kill('SIGHUP')
    await expect.poll(() => hub.stderr).toContain('reloaded')
    expect([await presentedAt(hub.url), (await courier(dir, 'status')).code]).toEqual(['ec', 0])
  })

  test.each(['trust.jks', 'trust.p12', 'root.crt'])(
    'a target calls with mutual TLS, trusting %s',
    async (truststore) => {
      const api = await startApi(undefined, { tls: { ...pki.server, ca: pki.ca, requestCert: true } })
      const withTls = (tls) =>
        onePipeline(httpSource(), [httpTarget(api, orderEntities('crm.orders'), { collection: { tls } })])
      const hub = await startHub(withTls(undefined))
      await hub.send('POST', '/shop/orders/1', {})
      await hub.failing(/certificate/)
      const trust = { truststorePath: pki.path(truststore), truststorePassword: PASSWORD }
      await hub.hub.reload({
        config: withTls({ ...trust, keystorePath: pki.path('rsa.p12'), keystorePassword: PASSWORD }),
      })
      await hub.drained()
      expect(api.calls.map(({ socket }) => socket.getPeerCertificate().subject.CN)).toEqual(['rsa'])
    },
  )
})
