import type { JSX } from 'preact'
import { useEffect, useRef } from 'preact/hooks'
import UPlot from 'uplot'

const HEIGHT = 130
const LEAST_SECONDS = 120

/** A Unix time in seconds, and a value, which is null where it isn't known. */
export type Point = readonly [number, number | null]

/** Draws one figure over time. `now` is its present value, in words. */
export function Chart({ title, now, points }: { title: string; now: string; points: readonly Point[] }): JSX.Element {
  const box = useRef<HTMLDivElement>(null)
  const plot = useRef<UPlot | undefined>(undefined)
  useEffect(() => {
    const element = box.current as HTMLDivElement
    const colour = (name: string) => (): string => getComputedStyle(element).getPropertyValue(name)
    const axis = { stroke: colour('--muted'), grid: { stroke: colour('--line'), width: 1 }, ticks: { show: false } }
    const compact = new Intl.NumberFormat('en', { notation: 'compact' })
    plot.current = new UPlot(
      {
        width: element.clientWidth,
        height: HEIGHT,
        legend: { show: false },
        cursor: { show: false },
        scales: {
          x: {
            range: ({ data }) => [
              Math.min(data[0][0] ?? Infinity, Date.now() / 1000 - LEAST_SECONDS),
              Date.now() / 1000,
            ],
          },
          y: { range: (_plot, _min, max) => [0, Math.max(4, (max ?? 0) * 1.15)] },
        },
        axes: [
          {
            ...axis,
            size: 26,
            space: 90,
            values: (_plot, ticks) => ticks.map((tick) => new Date(tick * 1000).toTimeString().slice(0, 8)),
          },
          { ...axis, size: 44, values: (_plot, ticks) => ticks.map(compact.format) },
        ],
        series: [{}, { stroke: colour('--accent'), fill: colour('--accent-soft'), width: 2, points: { show: false } }],
      },
      [[], []],
      element,
    )
    const resizing = new ResizeObserver(() => plot.current?.setSize({ width: element.clientWidth, height: HEIGHT }))
    resizing.observe(element)
    const scheme = matchMedia('(prefers-color-scheme: dark)')
    scheme.onchange = () => plot.current?.redraw()
    return () => {
      scheme.onchange = null
      resizing.disconnect()
      plot.current?.destroy()
    }
  }, [])
  useEffect(() => plot.current?.setData([points.map(([at]) => at), points.map(([, value]) => value)]), [points])
  return (
    <section class="card chart" aria-label={title}>
      <h2>
        {title} <b>{now}</b>
      </h2>
      <div ref={box} data-points={points.length} />
    </section>
  )
}
