import { rejected } from '../index.js'

/** The rejection for an `incomplete` write whose missing columns no later change will supply. */
export const incompleteRow = (): Error =>
  rejected(
    'The row lacks a generated or large column, and changed again at the source before that could be read. For a large one, give the source table REPLICA IDENTITY FULL. Otherwise leave the column out of the mapping and the filter, or park the row.',
  )
