/** The part of Go's templates that ClusterClasses commonly use: fields, if, else, range, quote and toJson. */
import { valueAt } from "../../api/json.ts";
import { isRecord } from "../../lib/json.ts";

type Piece = string | { action: string; body: Piece[]; otherwise: Piece[] };

export const MOST_ACTIONS = 100;
export const LONGEST_RENDERED = 65_536;

class Unsupported extends Error {}

/** Undefined for a template that uses anything else, or a value that only Cluster API knows. */
export function renderTemplate(template: string, variables: Record<string, unknown>): string | undefined {
  if (template.split("{{", MOST_ACTIONS + 2).length > MOST_ACTIONS + 1) return undefined;
  const tokens = template.split(/\{\{(.*?)\}\}/s);
  const trimmed = tokens.map((token, index) => {
    if (index % 2 === 1) return { action: token.replaceAll(/^-\s|\s-$/g, "").trim() };
    const text = /\s-$/.test(tokens[index - 1] ?? "") ? token.trimStart() : token;
    return /^-\s/.test(tokens[index + 1] ?? "") ? text.trimEnd() : text;
  });
  try {
    return render(parse(trimmed.values(), false).body, variables);
  } catch (error) {
    if (error instanceof Unsupported) return undefined;
    throw error;
  }
}

function parse(tokens: Iterator<string | { action: string }>, isBlock: boolean): { body: Piece[]; otherwise: Piece[] } {
  const parts = { body: [] as Piece[], otherwise: [] as Piece[] };
  let pieces = parts.body;
  for (let next = tokens.next(); !next.done; next = tokens.next()) {
    const token = next.value;
    if (typeof token === "string") pieces.push(token);
    else if (isBlock && token.action === "end") return parts;
    else if (isBlock && token.action === "else") pieces = parts.otherwise;
    else if (/^(if|range) /.test(token.action)) pieces.push({ ...token, ...parse(tokens, true) });
    else if (/^(else|end|with)\b/.test(token.action)) throw new Unsupported();
    else pieces.push({ ...token, body: [], otherwise: [] });
  }
  if (isBlock) throw new Unsupported();
  return parts;
}

function render(pieces: readonly Piece[], dot: unknown): string {
  const text = pieces.map((piece) => (typeof piece === "string" ? piece : run(piece, dot))).join("");
  if (text.length > LONGEST_RENDERED) throw new Unsupported();
  return text;
}

function run({ action, body, otherwise }: Exclude<Piece, string>, dot: unknown): string {
  const [, keyword, path = "", filter] =
    /^(?:(if|range|quote|toJson) +)?(\.[\w.]*)(?: *\| *(quote|toJson))?$/.exec(action) ?? [];
  const value = valueAt(dot, path.split(".").filter(Boolean));
  if (!path || (path.startsWith(".builtin") && typeof value !== "string")) throw new Unsupported();
  if (keyword === "if" || keyword === "range") {
    const isSet = Array.isArray(value) || isRecord(value) ? Object.keys(value).length > 0 : Boolean(value);
    if (!isSet || keyword === "if") return render(isSet ? body : otherwise, dot);
    if (!Array.isArray(value)) throw new Unsupported();
    return value.map((item) => render(body, item)).join("");
  }
  if ((keyword ?? filter) === "toJson") return JSON.stringify(value ?? null);
  if (typeof value !== "string" && typeof value !== "number" && typeof value !== "boolean") throw new Unsupported();
  return (keyword ?? filter) === "quote" ? JSON.stringify(String(value)) : String(value);
}
