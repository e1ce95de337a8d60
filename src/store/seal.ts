import { createCipheriv, createDecipheriv, createHmac, randomBytes, scrypt } from 'node:crypto'
import { promisify } from 'node:util'

/** Encrypts what holds secrets before it is stored. */
export interface Sealer {
  seal(value: unknown): string
  /** Throws under any other key. */
  unseal<T>(sealed: string): T
  /** Tells two values apart, but can't be used to test a guess at a secret in them. */
  digest(value: unknown): string
}

const NONCE_BYTES = 12
const TAG_BYTES = 16

/** AES-256-GCM. The key is stretched with scrypt, since a person may have chosen it. */
export async function createSealer(masterKey: string, salt: string): Promise<Sealer> {
  const key = (await promisify(scrypt)(masterKey, salt, 32)) as Buffer
  return {
    seal(value) {
      const nonce = randomBytes(NONCE_BYTES)
      const cipher = createCipheriv('aes-256-gcm', key, nonce)
      const body = Buffer.concat([cipher.update(JSON.stringify(value)), cipher.final()])
      return Buffer.concat([nonce, cipher.getAuthTag(), body]).toString('base64')
    },

    digest: (value) => createHmac('sha256', key).update(JSON.stringify(value)).digest('base64url'),

    unseal(sealed) {
      const bytes = Buffer.from(sealed, 'base64')
      const decipher = createDecipheriv('aes-256-gcm', key, bytes.subarray(0, NONCE_BYTES))
      decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES))
      const body = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()])
      return JSON.parse(body.toString())
    },
  }
}
