export const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))]
export const median = (values) => quantile(values, 0.5)

/**
 * Measures each contender once to warm it, and then `rounds` times, taking turns and starting each round with
 * another. `measure` answers figures by name. This answers, by figure, each contender's median.
 */
export async function interleave(contenders, rounds, measure) {
  const entries = Object.entries(contenders)
  const samples = []
  for (let round = 0; round <= rounds; round++) {
    for (const place of entries.keys()) {
      const [name, contender] = entries[(place + round) % entries.length]
      const figures = await measure(contender, name)
      if (round > 0) samples.push({ name, figures })
    }
  }
  const medianOf = (figure, own) =>
    median(samples.filter(({ name }) => name === own).map(({ figures }) => figures[figure]))
  return Object.keys(samples[0].figures).map((figure) => ({
    figure,
    values: Object.fromEntries(entries.map(([name]) => [name, medianOf(figure, name)])),
  }))
}

/** Starts contenders one after another, each with the same options. */
export async function startAll(scope, starters, options) {
  const started = {}
  for (const [name, start] of Object.entries(starters)) started[name] = await start(scope, options)
  return started
}
