import { Unreadable } from "./problem.ts";
import type { Chunk } from "./yaml.ts";

/** Cuts a file into documents where kubectl does: between JSON objects, or at each line of `---`. */
export function splitDocuments(source: string): Chunk[] {
  const text = source.replaceAll("\r\n", "\n");
  const control = /(?![\t\n\u0085])\p{Cc}/u.exec(text);
  if (control) {
    const line = countLines(text.slice(0, control.index)) + 1;
    if (control[0] === "\r") throw new Unreadable("a line ends in CR alone", "Save it with LF or CRLF", line);
    throw new Unreadable("holds a control character", "Remove it", line);
  }
  return (/^\s*\{/.test(text) ? jsonStream(text) : undefined) ?? yamlStream(text);
}

function countLines(text: string): number {
  return text.split("\n").length - 1;
}

function yamlStream(text: string): Chunk[] {
  const chunks = [{ lines: [] as string[], firstLine: 1 }];
  for (const [index, line] of text.split("\n").entries()) {
    if (!line.startsWith("---")) chunks.at(-1)?.lines.push(line);
    else if (/^---\s*(#|$)/.test(line)) chunks.push({ lines: [], firstLine: index + 2 });
    else throw new Unreadable("kubectl allows only a comment after ---", "Move the rest to the next line", index + 1);
  }
  const last = chunks.at(-1);
  if (last?.lines.at(-1) === "") last.lines.pop();
  return chunks.flatMap(({ lines, firstLine }) =>
    lines.length > 0 ? { text: `${lines.join("\n")}\n`, firstLine } : [],
  );
}

/** Undefined unless the text is nothing but JSON objects. */
function jsonStream(text: string): Chunk[] | undefined {
  const chunks: Chunk[] = [];
  let [depth, start, firstLine, inString] = [0, 0, 1, false];
  for (let index = 0; index < text.length; index += 1) {
    const character = text[index];
    if (inString && character === "\\") index += 1;
    else if (character === '"') inString = !inString;
    else if (!inString && character === "{") depth += 1;
    else if (!inString && character === "}" && (depth -= 1) === 0) {
      const piece = text.slice(start, index + 1);
      if (!isJson(piece)) return undefined;
      // In JSON a tab can only be white space, which YAML does not allow everywhere.
      chunks.push({ text: piece.replaceAll("\t", " "), firstLine });
      firstLine += countLines(piece);
      start = index + 1;
    }
  }
  return text.slice(start).trim() === "" ? chunks : undefined;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
