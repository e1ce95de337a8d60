/**
 * The 32-bit FNV-1a hash of a text's UTF-16 units. It runs for each row, where the hashes of node:crypto would cost ten times as
 * much. The history's stored Bloom filters depend on its values.
 */
export function fnv1a(text: string): number {
  let hash = 0x811c9dc5
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193)
  return hash
}
