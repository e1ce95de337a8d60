import { describe, expect, test } from 'vitest'
import { lacks, until } from '../../support/basics.js'
import { openPage, signIn } from '../../support/browser.js'
import { startMirror } from '../../support/mirror.js'
import { PAIRS } from '../../support/pairs.js'

const TABLE = 'CREATE TABLE t (id integer NOT NULL PRIMARY KEY)'

describe.skipIf(lacks('the console for diverged entities', 'chromium'))('in a browser', { timeout: 90_000 }, () => {
  test('differences are shown as they come, and can be accepted, verified, pruned and copied over', async () => {
    const source = `${TABLE}; INSERT INTO t VALUES (1)`
    const mirror = await startMirror(PAIRS[0], undefined, { source, existing: TABLE })
    const page = await openPage()
    await signIn(page, mirror.hub)
    await page.getByRole('heading', { name: 'p', exact: true }).click()
    for (const [cause, change] of [
      ['ADD COLUMN "note"', () => mirror.source.run('ALTER TABLE t ADD COLUMN note text')],
      [
        'the table is gone',
        () => mirror.target.run('DROP TABLE t').then(() => mirror.source.run('INSERT INTO t (id) VALUES (2)')),
      ],
    ]) {
      await change()
      const notice = page.getByRole('alert').filter({ hasText: cause })
      await notice.waitFor()
      const accept = notice.getByRole('button').last()
      await accept.click()
      await page.getByRole('dialog').filter({ hasText: cause }).getByRole('button').last().click()
      await mirror.reaches('streaming')
      await notice.waitFor({ state: 'detached' })
    }
    await mirror.target.run('INSERT INTO t (id) VALUES (8), (9)')
    const entity = (await mirror.hub.entities()).map(({ source, target }) => `${source} → ${target}`)[0]
    expect(await page.confirms(`Verify: ${entity}`, 'Verify')).toContain('Nothing is written')
    await page.sees('2 only in the target')
    expect(await page.confirms('Delete the extra rows', 'Delete')).toContain('Delete 2 rows from')
    await page.sees('(2 deleted)')
    await mirror.target.run('DELETE FROM t')
    expect(await page.confirms(`Copy again: ${entity}`, 'Copy again')).toContain(entity)
    await until(async () => (await mirror.target.rows('SELECT id FROM t')).length === 2)
    expect(page.errors).toEqual([])
  })
})
