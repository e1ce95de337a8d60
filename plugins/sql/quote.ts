export const quoteName = (name: string): string => `"${name.replaceAll('"', '""')}"`

export const quoteNames = (names: readonly string[]): string => names.map(quoteName).join(', ')

/** For statements that take no parameters, such as DDL. */
export const quoteText = (text: string): string => `'${text.replaceAll("'", "''")}'`
