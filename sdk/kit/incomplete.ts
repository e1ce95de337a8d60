import { rejected } from '../index.js'

/** The rejection for an `incomplete` write that no later change will make good. */
export const incompleteRow = (): Error =>
  rejected(
    'The row lacks a generated, large or newly added column, and was gone from the source before that could be read. Leave the column out of the mapping, or park the row.',
  )
