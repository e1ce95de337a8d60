import { type ConsolePlugin, findPlugin, type SavedDefinitions } from '../plugin.js'
import type { AgentRole } from '../types.js'
import type { AgentDraft, PipelineDraft } from './model.js'

/** Has each agent's plugin save its definitions, and then runs `create`. If any step fails, the earlier ones are undone. */
export async function withDefinitionsSaved<Result>(
  pipeline: PipelineDraft,
  plugins: readonly ConsolePlugin[],
  create: (pipeline: PipelineDraft) => Promise<Result>,
): Promise<Result> {
  const done: SavedDefinitions[] = []
  async function saved<Agent extends AgentDraft>(agent: Agent, role: AgentRole): Promise<Agent> {
    const result = await findPlugin(plugins, agent.plugin)?.saveDefinitions?.(agent.config ?? {}, role, pipeline.name)
    if (!result) return agent
    done.push(result)
    return { ...agent, config: result.config }
  }
  try {
    const source = await saved(pipeline.source, 'source')
    const targets = []
    for (const target of pipeline.targets ?? []) targets.push(await saved(target, 'target'))
    return await create({ ...pipeline, source, targets })
  } catch (error) {
    // The user needs the first error. An undo fails if the pipeline was created after all, and only its response was lost.
    await Promise.allSettled(done.map(({ undo }) => undo()))
    throw error
  }
}
