import { execFileSync } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

export const PASSWORD = 'store-password'

/** A root, an intermediate, and an RSA and an EC leaf for localhost, made in `dir` by openssl. */
export function makeAuthority(dir) {
  const openssl = (line, ...more) => execFileSync('openssl', [...line.split(' '), ...more], { cwd: dir, stdio: 'pipe' })
  const keytool = (line) => execFileSync('keytool', [...line.split(' '), '-noprompt'], { cwd: dir, stdio: 'pipe' })
  const read = (name) => readFileSync(join(dir, name), 'utf8')
  const EC = 'ec -pkeyopt ec_paramgen_curve:P-256'
  const LEAF = '-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1'
  const certify = (name, key, more = '') =>
    openssl(
      `req -x509 -days 2 -nodes -newkey ${key} -subj /CN=${name} -keyout ${name}.key -out ${name}.crt ${more}`.trim(),
    )
  certify('root', 'rsa:2048')
  certify('middle', EC, '-CA root.crt -CAkey root.key')
  for (const [name, key] of [
    ['rsa', 'rsa:2048'],
    ['ec', EC],
  ]) {
    certify(name, key, `-CA middle.crt -CAkey middle.key ${LEAF}`)
    writeFileSync(
      join(dir, `${name}.pem`),
      (read('middle.crt') + read(`${name}.key`) + read(`${name}.crt`)).replaceAll('\n', '\r\n'),
    )
  }
  const pkcs12 = (name, out, options = '', password = PASSWORD) =>
    openssl(
      `pkcs12 -export -inkey ${name}.key -in ${name}.crt -certfile middle.crt -name ${name} -out ${out} ${options}`.trim(),
      '-passout',
      `pass:${password}`,
    )
  return {
    dir,
    openssl,
    pkcs12,
    ca: read('root.crt'),
    server: { key: read('ec.key'), cert: read('ec.crt') + read('middle.crt') },
    path: (name) => join(dir, name),
    convert: (from, to, type) =>
      keytool(
        `-importkeystore -srckeystore ${from} -srcstorepass ${PASSWORD} -destkeystore ${to} -deststoretype ${type} -deststorepass ${PASSWORD}`,
      ),
    truststore: (out, type) =>
      keytool(`-importcert -file root.crt -alias root -keystore ${out} -storetype ${type} -storepass ${PASSWORD}`),
  }
}
