import { mayUse } from '../config/access-model.js'
import { type PipelineStatus, withoutKeys } from '../runtime/status.js'
import type { Call } from './route.js'

/** A pipeline's status as this caller may see it. */
export async function statusFor(
  { runtime, principal }: Pick<Call, 'runtime' | 'principal'>,
  name: string,
): Promise<PipelineStatus> {
  const status = await runtime.pipeline(name).status()
  return mayUse(principal.user.role, 'read') ? status : withoutKeys(status)
}
