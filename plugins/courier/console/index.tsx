import './courier.css'
import type { ConsolePlugin } from '../../../src/console/index.js'
import { CourierPage } from './courier-page.js'
import { COMPANION_SUFFIXES } from './endpoint-edits.js'
import { AGENT_HINTS } from './hints.js'
import { PLUGIN_NAME, type SourceDraft } from './model.js'
import { ServedCollections } from './served-collections.js'
import { FirstRow } from './serving.js'
import { API_STARTER } from './start-api.js'
import { WEBHOOK_STARTER } from './start-webhooks.js'
import { saveCollection } from './unsaved-collection.js'

export const courierConsole: ConsolePlugin = {
  name: PLUGIN_NAME,
  sections: [
    { path: 'inbound', label: 'Inbound', Page: (props) => <CourierPage direction="inbound" {...props} /> },
    { path: 'outbound', label: 'Outbound', Page: (props) => <CourierPage direction="outbound" {...props} /> },
  ],
  starters: [WEBHOOK_STARTER, API_STARTER],
  hints: AGENT_HINTS,
  mainSettings: ['inboundPort'] satisfies (keyof SourceDraft)[],
  hiddenSettings: ['courier', 'inboundCollection'] satisfies (keyof SourceDraft)[],
  SourceFields: ServedCollections,
  SourceDetails: FirstRow,
  companionsOf: ({ schema, name }, all) =>
    all.filter((other) => other.schema === schema && COMPANION_SUFFIXES.some((suffix) => other.name === name + suffix)),
  // Courier's tables come from its definitions, so discovery calls no server.
  discoversWhileTyping: () => true,
  saveDefinitions: saveCollection,
  // A second `courier` block would define the same collections twice, so a copy refers to the original's by name.
  copySettings(config, role) {
    const { courier, ...rest } = config as SourceDraft
    const names = role === 'source' && courier?.collections?.map(({ name }) => name)
    return { ...(names && { inboundCollection: names }), ...rest }
  },
}
