/** Fills the named folder of the tool cache, unless that was done before, and resolves to its path. */
export function installOnce(name: string, what: string, fill: (folder: string) => Promise<void>): Promise<string>;
