/** Every id has nine digits, so that rows and log lines each have one size. */
export const FIRST_ID = 100_000_000

export const BINDINGS = [
  { name: 'id', type: 'NUMBER', precision: 18, scale: 0 },
  { name: 'customer', type: 'STRING' },
  { name: 'sku', type: 'STRING' },
  { name: 'quantity', type: 'NUMBER', precision: 9, scale: 0 },
  { name: 'total', type: 'NUMBER' },
  { name: 'currency', type: 'STRING' },
  { name: 'paid', type: 'BOOLEAN' },
  { name: 'placed', type: 'TIMESTAMP' },
  { name: 'note', type: 'STRING' },
]

export const COLUMNS =
  'id bigint, customer text, sku text, quantity int, total numeric, currency text, paid boolean, placed timestamptz, note text'

const scatter = (id, factor) => (Math.imul(id, factor) >>> 0).toString(16).padStart(8, '0')

/** 200 bytes as JSON. Parts of it vary, or it would compress as no real row does. */
export const rowOf = (id) => ({
  id,
  customer: `${scatter(id, 0x9e3779b1)}@example.com`,
  sku: `SKU-${scatter(id, 0x85ebca6b)}`,
  quantity: 1 + (id % 9),
  total: 100.25 + (id % 900),
  currency: 'EUR',
  paid: true,
  placed: '2030-01-02T03:04:05Z',
  note: `Leave at the red door ${scatter(id, 0xc2b2ae35)}`,
})

/** `count` rows from `start` on, with ids that repeat after `keys`. */
export const rowsFrom = (start, count, keys = FIRST_ID) =>
  Array.from({ length: count }, (_, index) => rowOf(FIRST_ID + ((start + index) % keys)))
