// Hetzner and Kubernetes agree on the syntax of a label. A valid key or value is also safe in a selector string.

const NAME = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;
const DNS_SUBDOMAIN = /^[a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*$/;

export function isLabelValue(text: string): boolean {
  return text === "" || NAME.test(text);
}

/** A name, after an optional DNS name and a slash. */
export function isLabelKey(text: string): boolean {
  const slash = text.indexOf("/");
  const prefixIsValid = slash < 0 || (slash <= 253 && DNS_SUBDOMAIN.test(text.slice(0, slash)));
  return prefixIsValid && NAME.test(text.slice(slash + 1));
}
