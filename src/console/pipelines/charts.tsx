import type { JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { Chart, type Point } from '../parts/chart.js'
import { number } from '../parts/notices.js'
import type { PipelineStatus } from '../types.js'
import { duration, lagOf, total } from './summary.js'

/** A Unix time in seconds, the rows delivered by then, and the lag. */
type Sample = readonly [at: number, delivered: number, lag: number | null]

const KEPT_SECONDS = 3600
/** Older samples are thinned to one in each step. */
const RECENT_SECONDS = 120
const STEP_SECONDS = 10
/** A browser runs a hidden tab's timers once a minute. After a longer pause the page was closed, and the chart has a gap. */
const GAP_SECONDS = 90

function withSample(samples: readonly Sample[], added: Sample): Sample[] {
  const [now] = added
  const stepOf = (sample: Sample | undefined): number => Math.floor((sample?.[0] ?? 0) / STEP_SECONDS)
  const kept = samples.filter((sample, index) => {
    const age = now - sample[0]
    return age > 0.5 && age < KEPT_SECONDS && (age < RECENT_SECONDS || stepOf(sample) !== stepOf(samples[index - 1]))
  })
  return [...kept, added]
}

const storageKey = (pipeline: string): string => `courier-charts/${pipeline}`

/** A later pipeline of the same name must not inherit a deleted one's charts. */
export function forgetCharts(pipeline: string): void {
  try {
    localStorage.removeItem(storageKey(pipeline))
  } catch {}
}

/** A browser may refuse storage, and the charts then start empty. */
function useSamples({ name, entities }: PipelineStatus): readonly Sample[] {
  const key = storageKey(name)
  const [samples, setSamples] = useState<readonly Sample[]>(() => {
    try {
      return JSON.parse(localStorage.getItem(key) ?? '[]')
    } catch {
      return []
    }
  })
  useEffect(() => {
    const delivered = total(entities, ({ counts }) => counts.delivered)
    const all = withSample(samples, [Date.now() / 1000, delivered, lagOf(entities) ?? null])
    setSamples(all)
    try {
      localStorage.setItem(key, JSON.stringify(all))
    } catch {}
  }, [entities])
  return samples
}

/** Draws the last hour of a pipeline, as far as this browser has seen it. */
export function Charts({ pipeline }: { pipeline: PipelineStatus }): JSX.Element {
  const samples = useSamples(pipeline)
  const [rates, lags]: [Point[], Point[]] = [[], []]
  for (const [index, [at, delivered, lag]] of samples.entries()) {
    const [earlier, deliveredEarlier] = samples[index - 1] ?? [0, 0]
    const follows = at - earlier < GAP_SECONDS
    rates.push([at, follows ? Math.max(0, delivered - deliveredEarlier) / (at - earlier) : null])
    lags.push([at, follows ? lag : null])
  }
  return (
    <div class="cards two">
      <Chart title="Rows a second" now={number(Math.round(rates.at(-1)?.[1] ?? 0))} points={rates} />
      <Chart title="Lag in seconds" now={duration(lagOf(pipeline.entities))} points={lags} />
    </div>
  )
}
