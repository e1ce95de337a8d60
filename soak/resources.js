/** Whether the processes that are never killed stay the same size. */

/**
 * How much each measure may grow from the middle third of a run to the last. The first third is for warming up. Pools and
 * backlogs swell and shrink with the faults, while a leak also raises the low values, so each third counts by its lower quartile.
 */
const MEASURES = {
  heap: { label: 'Live heap without code (MB)', allowance: 4, kind: 'memory' },
  resident: { label: 'Resident memory (MB)', allowance: 48, kind: 'memory' },
  descriptors: { label: 'Open descriptors', allowance: 16, kind: 'descriptors' },
}
/** A shorter run is still compiling code and opening connections in its last third, so it is allowed more. */
const WARM_MS = 180_000
const COLD_FACTOR = 3

function thirds(samples, measure) {
  return [0, 1, 2].map((third) => {
    const part = samples.slice(Math.floor((third * samples.length) / 3), Math.ceil(((third + 1) * samples.length) / 3))
    return part.map((sample) => sample[measure]).sort((a, b) => a - b)[part.length >> 2]
  })
}

/** Reports growth, and returns a table row for each measure: its lower quartile in each third of the run. */
export function checkResources({ name, samples }, report, elapsedMs) {
  return Object.entries(MEASURES).map(([measure, { label, allowance, kind }]) => {
    const quartiles = thirds(samples, measure)
    const shown = quartiles.map((value) => Number(value?.toFixed(measure === 'heap' ? 1 : 0)))
    if (quartiles[2] - quartiles[1] > allowance * (elapsedMs < WARM_MS ? COLD_FACTOR : 1))
      report(kind, `${label} grew from ${shown[1]} to ${shown[2]}.`)
    return [name, label, ...shown]
  })
}
