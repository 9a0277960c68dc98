/** A list for a message, such as "a, b and 3 more". */
export function firstFew(names: readonly string[], most: number): string {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}
